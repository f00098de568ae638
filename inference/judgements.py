"""People's judgements: accuracy against baselines, coverage under a known truth, and growth with size.

python -m inference.judgements [baselines | accuracy | coverage | stages | growth] [a case's name]
"""

from functools import partial

import numpy as np
import pandas as pd
from joblib.externals.loky import ProcessPoolExecutor

import sca_bayes as sca
from inference import judgement_baselines as others
from inference.runner import fit, main, milliseconds, over_seeds, peak_gb, run, show, timed
from sca_bayes.backend.likelihood import differentiate
from sca_bayes.posterior.draws import DrawReader

SEEDS = range(3)
SETS = {
    "faces": sca.datasets.load_faces,
    "colour": sca.datasets.load_symbols,
    "size": lambda: sca.datasets.load_symbols("size"),
    "mammals": sca.datasets.load_mammal_ratings,
}
CASES = ("faces", "faces-tenth", "faces-raters", "colour-tenth", "size-raters", "mammals-raters")
DESIGNS = {  # raters, and answers from each
    "20 × 300": (20, 300, "nearer"),
    "400 × 10": (400, 10, "nearer"),
    "100 × 40, odd": (100, 40, "odd"),
}


def split(case, seed):
    """A random fifth is held out, unless the study marked its own. Training has at most 30,000 trials."""
    name, _, variant = case.partition("-")
    judgements, rng = SETS[name](), np.random.default_rng(seed)
    is_test = rng.permutation(count := len(judgements.trials)) < count / 5
    is_test = is_test if judgements.is_test is None else judgements.is_test
    train = rng.permutation(np.flatnonzero(~is_test))[:30_000]
    train = np.sort(train[: len(train) // 10] if variant == "tenth" else train)
    return [judgements.pair_data(rows, raters=variant == "raters") for rows in (train, is_test)]


def of_baselines(name, seed):
    """Each has the best of its settings on the test itself, which favours it."""
    train, test = split(name, seed)
    by_rater = (
        [others.by_cblearn] if train.rater is None else [others.weights_per_rater, others.embedding_per_rater]
    )
    chosen = [others.ridge] if train.kind == "rating" else [*by_rater, others.on_features]
    return {each.__name__: max(each(train, test, seed)) for each in chosen}


def of_default(name, seed):
    train, test = split(name, seed)
    scores = (result := fit(sca.SCA(), train, seed=seed)).score(test)
    return {
        "score": scores.iloc[0],
        **scores[["log_loss", "ceiling"]],
        "reasons": result.components()["active"].sum(),
        "passed": result.diagnose().ok,
        "r_hat": result.diagnose().figures["max_r_hat"],
        "seconds": result.seconds,
    }


def baselines(networks=CASES):
    show("Baselines' accuracy or R²", over_seeds(run(of_baselines, name=networks, seed=SEEDS), "name"))


def accuracy(networks=CASES):
    show("The default's accuracy or R²", over_seeds(run(of_default, name=networks, seed=SEEDS), "name"))


def inside(table, truth):
    return np.mean((table["lower"].to_numpy() <= truth) & (truth <= table["upper"].to_numpy()))


def of_truth(design, seed):
    """A fifth more answers are held out, as are all of those of as many raters again."""
    n_raters, n_answers, kind = DESIGNS[design]
    truth = sca.datasets.make_triplets(40, 2 * n_raters, n_answers * 6 // 5, kind, seed)
    is_new = truth.trials["rater"].to_numpy() > n_raters
    is_test = (truth.trials.groupby("rater").cumcount() >= n_answers).to_numpy()
    result, found = fit(sca.SCA(), truth.pair_data(~is_new & ~is_test), seed=seed), {}
    for name, rows in {"choices": is_test & ~is_new, "new raters' choices": is_test & is_new}.items():
        found[name] = inside(result.predict(truth.pair_data(rows)), truth.true_chances[rows])
    table, relevance = result.raters(), result.relevance()
    column = table["component"].map(relevance.groupby("component")["column"].first())
    true_use = truth.true_use.stack().reindex(pd.MultiIndex.from_arrays([table["rater"], column])).fillna(0)
    return found | {
        "use": inside(table, true_use.to_numpy()),
        "correlation of use": np.corrcoef(table["mean"], true_use)[0, 1],
        "three reasons": sorted(column.unique()) == sorted(truth.true_use) and len(table) == 3 * n_raters,
        "passed": result.diagnose().ok,
    }


def coverage(networks=tuple(DESIGNS)):
    show("Coverage of 90% intervals", over_seeds(run(of_truth, design=networks, seed=SEEDS), "design"))


def gradient_times(name):
    train = split(name, 0)[0]
    likelihood = sca.SCA().program(train, enumerate_latents=False).likelihood
    draws = fit(sca.SCA(), train, sca.infer.MAP(max_iterations=20)).posterior.draws
    params = DrawReader(draws, train.ids, np.arange(len(train.ids)), False)[0]
    calls = {
        "by stages": partial(likelihood.value_and_grad, params),
        "in torch": partial(differentiate, likelihood.in_torch, params, "cpu"),
    }
    return {way: milliseconds(call) for way, call in calls.items()}


def stages(networks=("faces", "faces-raters", "mammals-raters")):
    times = pd.DataFrame({name: gradient_times(name) for name in networks}).T
    show("Likelihood and gradient (ms)", times.assign(ratio=times["in torch"] / times["by stages"]))


def of_size(n_triplets):
    truth = sca.datasets.make_triplets(1000, 1000, n_triplets // 1000 + 10)
    is_test = (truth.trials.groupby("rater").cumcount() < 10).to_numpy()
    data, to_read = timed(truth.pair_data, ~is_test)
    result, test = fit(sca.SCA(), data, sca.infer.SVI(curvature=True)), truth.pair_data(is_test)
    problem = sca.infer.Problem(sca.SCA().program(data, enumerate_latents=False), 0, False, 1)
    times = [timed(problem.log_density, np.full(problem.size, 0.3))[1] for _ in range(6)]
    return {
        "seconds to read": to_read,
        "ms a gradient": 1000 * np.median(times),
        "seconds to fit": result.seconds,
        "peak GB": peak_gb(),
        "log loss": result.score(test)["log_loss"],
        "the truth's": -np.log(truth.true_chances[is_test]).mean(),
        "reasons": result.components()["active"].sum(),
    }


def growth():
    """One after another, each in a process of its own, so that times and memory can be compared."""
    rows = {}
    for size in (50_000, 150_000, 500_000):
        with ProcessPoolExecutor(1) as worker:
            rows[size] = worker.submit(of_size, size).result()
    show("1,000 items and 1,000 raters, by SVI", pd.DataFrame(rows).T.rename_axis("triplets"))


if __name__ == "__main__":
    main(baselines, accuracy, coverage, stages, growth)
