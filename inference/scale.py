"""Large networks: time and memory as they grow, a million items, and the search in `top_links`."""

import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import sca_bayes as sca
from inference import protocols, truths
from inference.runner import ROOT, fit, main, peak_gb, show, timed
from sca_bayes.infer.variational import Approximation, Ascent, Minibatches
from sca_bayes.isolation import isolated
from sca_bayes.plots.style import colour
from sca_bayes.predict import evaluation

FILES = ROOT / "build" / "million"
BASE = {"pairs": 20_000, "features": 50, "components": 8}
PRIORS = {"Diagonal": sca.priors.Diagonal(), "LowRank": sca.priors.LowRank(rank=8)}


def step_cost(prior, pairs, features, components, items=2000, batch=None):
    """Milliseconds for a step of SVI, and the megabytes of arrays at the peak of laying out and stepping."""
    rng = np.random.default_rng(0)
    first = rng.integers(items, size=pairs)
    ends = np.column_stack([first, (first + rng.integers(1, items, pairs)) % items])
    labels = ends.sum(axis=1) % 2  # so that a pair drawn twice has one answer
    data = sca.PairData(rng.standard_normal((items, features), np.float32), ends, labels)
    program = sca.SCA(components, prior, item_effects=True).program(data, enumerate_latents=False)
    density = sca.infer.Problem(program, 0, False, 1).density
    with isolated(0):
        tracemalloc.start()
        q = Approximation(
            np.stack([density.centre, np.log(density.spread / 10)]),
            np.zeros((density.n_items, 2, density.width)),
        )
        ascent = Ascent(density, q, Minibatches(density.likelihood, batch or pairs, rng), rng)
        ascent.step(1e-3)
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        times = [time.perf_counter()]
        for _ in range(50):
            ascent.step(1e-3)
            times.append(time.perf_counter())
    return {"ms": 1000 * np.median(np.diff(times)), "mb": megabytes}


def curves():
    step_cost(PRIORS["LowRank"], **BASE), step_cost(PRIORS["Diagonal"], **BASE)  # loads the kernels
    frame = pd.DataFrame(
        {"prior": name, "grown": grown, "times": times}
        | step_cost(prior, **BASE | {grown: BASE[grown] * times})
        for name, prior in PRIORS.items()
        for grown in BASE
        for times in (1, 2, 5, 10)
    ).set_index(["prior", "grown", "times"])
    relative = frame / frame.groupby(["prior", "grown"]).transform("first")
    show("The cost of ten times as much", relative.xs(10, level="times"))

    figure, panels = plt.subplots(1, 2, figsize=(8.5, 3.2), layout="constrained", sharey=True)
    for ax, cost, title in zip(panels, relative, ["time per step", "memory"]):
        for (name, grown), line in relative[cost].groupby(["prior", "grown"]):
            style = {
                "color": colour(list(BASE).index(grown)),
                "linestyle": "-" if name == "LowRank" else "--",
            }
            ax.plot(line.index.get_level_values("times"), line, marker=".", label=f"{grown}, {name}", **style)
        ax.plot([1, 10], [1, 10], color="0.7", linewidth=1, zorder=0, label="proportional")
        ax.set(title=title, xlabel="size, relative to the base")
    panels[0].set_ylabel("cost, relative to the base")
    panels[1].legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    figure.savefig(ROOT / "docs" / "images" / "scaling.png", dpi=110)


def minibatch():
    sizes = [(100_000, 2_000_000), (1_000_000, 2_000_000), (3_000_000, 2_000_000), (1_000_000, 10_000_000)]
    costs = [
        {"items": items, "pairs": pairs, "ms": step_cost(PRIORS["LowRank"], pairs, 64, 8, items, 8192)["ms"]}
        for items, pairs in sizes
    ]
    show("A step on 8,192 pairs", pd.DataFrame(costs).set_index("items"))


def _generate():
    truth = sca.datasets.make_blocks(1_000_000, 8, 8, n_pairs=10_000_000)
    data = truth.data
    np.savez(
        FILES / "data", x=data.features.astype(np.float32), pairs=data.pairs, y=data.labels, m=truth.metrics
    )
    return {}


def _fit():
    arrays = np.load(FILES / "data.npz")
    result = fit(sca.SCA(8), sca.PairData(arrays["x"], arrays["pairs"], arrays["y"]))
    result.save(FILES / "fit.nc")
    cosines = protocols.matched_cosines(arrays["m"], result.metrics())
    return {"worst_cosine": cosines.min(), "converged": result.converged}


def _predict():
    pairs = np.random.default_rng(0).integers(500_000, size=(1_000_000, 2)) + np.array([0, 500_000])
    return {"rows": len(sca.load(FILES / "fit.nc").predict(pairs))}


def _measured(stage):
    row, seconds = timed(stage)
    return {"stage": stage.__name__[1:], "seconds": seconds, "peak_gb": peak_gb()} | row


def million():
    FILES.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = list(pool.map(_measured, [_generate, _fit, _predict]))
    show("A million items, each stage in a new process", pd.DataFrame(rows).set_index("stage"))


def _fit_links(n_items):
    result = fit(sca.SCA(), sca.PairData.from_links(*truths.neighbourly(n_items)))
    assert result.posterior.terms.uses_graph
    return {"items": n_items, "fit_seconds": result.seconds, "fit_gb": peak_gb()} | {
        "top_links_seconds": timed(result.top_links, 100)[1],
        "peak_gb": peak_gb(),
    }


def graph_terms():
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        show(
            "SCA() on ten links an item",
            pd.DataFrame(pool.map(_fit_links, [10_000, 100_000])).set_index("items"),
        )


def _popular_network(n_items, seed):
    """A fit to three blocks of 6 with item effects, on 60 random pairs an item."""
    rng = np.random.default_rng(seed)
    truth = sca.datasets.make_blocks(n_items, 3, 6, n_pairs=30 * n_items, seed=seed)
    params = sca.Parameters(truth.params.metric, 1.0, 0.3, 0.002, rng.standard_normal(n_items))
    features, pairs = truth.data.features, truth.data.pairs
    return fit(sca.SCA(3), sca.PairData(features, pairs, sca.SCA().simulate(features, pairs, params, seed)))


def _brute_force(result, n_items, count):
    """Every pair under 50 draws, and the best 100,000 of them under all draws."""
    fitted, pairs = result.posterior, np.column_stack(np.triu_indices(n_items, 1))
    pairs = pairs[~np.isin(pairs @ [n_items, 1], fitted.groups.link_keys)]
    rough = evaluation.mean(fitted, fitted.ask(pairs, 0), 50)
    return result.predict(pairs[np.argsort(-rough)[:100_000]]).nlargest(count, "probability")


def search():
    rows = []
    for seed in range(3):
        result = _popular_network(5000, seed)
        exact = list(map(frozenset, _brute_force(result, 5000, 1000)[["source", "target"]].to_numpy()))
        for count in (100, 1000):
            found = set(map(frozenset, result.top_links(count)[["source", "target"]].to_numpy()))
            rows.append({"seed": seed, "n": count, "recall": len(found & set(exact[:count])) / count})
    show("Recall of top_links on 5,000 items", pd.DataFrame(rows).set_index("seed"))


if __name__ == "__main__":
    main(million, graph_terms, curves, minibatch, search)  # a new process inherits the peak of memory so far
