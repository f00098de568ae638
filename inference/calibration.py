"""Whether intervals and chains can be trusted."""

from itertools import combinations

import arviz as az
import numpy as np
import pandas as pd
import pyro.distributions as dist
import torch
from scipy.stats import chisquare

import sca_bayes as sca
from inference import protocols, truths
from inference.runner import SEEDS, fit, main, over_seeds, run, show

RANK_DRAWS = 19
# Items and training pairs. The last is past the reach of the default's chains.
SIZES = {"small": (100, 2000), "medium": (300, 20_000), "large": (600, 130_000), "huge": (1100, 450_000)}
GENERATORS = {"own": truths.generate, "outside": truths.outside}


def on_generated(generator, kind, size, seed, method="auto"):
    truth = GENERATORS[generator](kind, *SIZES[size], seed)
    result = fit(sca.SCA(), truth.train, method, seed)
    effects = result.effects().set_index("name").loc[truth.coefficients.index]
    return {
        "links": protocols.coverage(result.predict(truth.test), truth.means),
        "effects": effects.assign(true=truth.coefficients),
        "new_values": result.score(truth.test).get("coverage", np.nan),
        "converged": result.converged,
        **{name: result.diagnose().figures.get(name, np.nan) for name in ("max_r_hat", "steps")},
        "seconds": result.seconds,
    }


def pooled(fits):
    """Traits stand apart, since few items fix their coefficients only roughly, and the prior shrinks them."""
    effects = pd.concat(fits["effects"].tolist())
    parts = {
        "all": effects,
        **dict(list(effects.groupby(np.where(effects["term"] == "Traits", "traits", "covariates")))),
    }
    return pd.Series(
        {
            **fits[["links", "new_values", "converged", "seconds"]].mean(),
            "links_se": fits["links"].sem(),
            "n": len(effects),
            **{name: protocols.coverage(part, part["true"]) for name, part in parts.items()},
            **{
                f"slope, {name}": np.polyfit(part["true"], part["mean"], 1)[0] for name, part in parts.items()
            },
        }
    )


def defaults():
    for size, count in zip(SIZES, (5, 3, 3, 3)):
        frame = run(on_generated, generator=GENERATORS, kind=["undirected"], size=[size], seed=SEEDS[:count])
        show(
            f"Coverage of SCA()'s 90% intervals: {size}", frame.groupby("generator", sort=False).apply(pooled)
        )


def kinds():
    frame = run(on_generated, generator=["own"], kind=truths.KINDS[1:-1], size=["small"], seed=SEEDS[:3])
    show("The same, on each kind of data", frame.groupby("kind", sort=False).apply(pooled))


def levels():
    frame = run(on_generated, generator=GENERATORS, kind=["ordinal"], size=["small"], seed=SEEDS[:8])
    show("The same, on ordered levels", frame.groupby("generator", sort=False).apply(pooled))


def small_study(method, n_train, seed):
    truth, train, test = protocols.small(seed, n_train)
    result = fit(sca.SCA(3, sca.priors.LowRank(rank=4), sca.priors.OR()), train, method, seed)
    predictions = result.predict(test)
    row = {
        "coverage": protocols.coverage(predictions, truth.probability(test.pairs)),
        "width": (predictions["upper"] - predictions["lower"]).mean(),
    }
    if method != "svi":
        posterior = result.to_arviz(var_names="metric_matrix")
        row["max_r_hat"] = float(az.rhat(posterior)["metric_matrix"].max())
        row["min_ess"] = float(az.ess(posterior)["metric_matrix"].min())
        row["divergences"] = result.diagnose().figures["divergences"]
    return row


def coverage():
    frame = run(small_study, method=["nuts", "langevin", "svi"], n_train=[6000], seed=SEEDS[:5])
    show("90% intervals on the small study; R-hat and ESS are of M", over_seeds(frame, ["method", "n_train"]))


def ranks_of_truth(seed, method="nuts", thinning=10):
    """Draw a truth from the fitted prior, and rank it among thinned draws, by order-free quantities."""
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((25, 2))
    features = (features - features.mean(axis=0)) / features.std(axis=0)  # so encoding changes nothing
    pairs = np.array(list(combinations(range(25), 2)))
    gate = sca.priors.NoisyOR(dist.Beta(4.0, 2.0), dist.Beta(2.0, 20.0))
    model = sca.SCA(2, sca.priors.LowRank(rank=2, scale=8.0), gate, dist.Normal(1.0, 1.0))
    # The prior, written out by hand: each entry's variance is scale / (rank × the summed spread of 4).
    factor, bias = rng.normal(0, 1, (2, 2, 2)), rng.normal(1, 1, 2)
    truth = sca.Parameters(sca.Metric(factor=torch.tensor(factor)), bias, rng.beta(4, 2, 2), rng.beta(2, 20))
    data = sca.PairData(features, pairs, model.simulate(features, pairs, truth, seed))
    count = thinning * RANK_DRAWS
    methods = {"nuts": sca.infer.NUTS(1, count, 150), "langevin": sca.infer.Langevin(1, count)}
    result = fit(model, data, methods[method], seed)

    metrics, thinned = truth.metric.matrices().numpy(), slice(None, None, thinning)
    draws = result.to_arviz(var_names="all").posterior.isel(chain=0, draw=thinned)
    quantities = {
        "summed bias": (draws["bias"].sum("component"), bias.sum()),
        "summed strength": (draws["strength"].sum("component"), truth.strength.sum()),
        "leak": (draws["leak"], truth.leak),
        "summed M[0, 0]": (draws["metric_matrix"][:, :, 0, 0].sum("component"), metrics[:, 0, 0].sum()),
        "summed M[0, 1]": (draws["metric_matrix"][:, :, 0, 1].sum("component"), metrics[:, 0, 1].sum()),
        "link probability": (
            result.link_draws(pairs[:1])[0, thinned, 0],
            sca.datasets.Generated(data, truth).probability(pairs[:1])[0],
        ),
    }
    return {name: int((values < true).sum()) for name, (values, true) in quantities.items()}


def uniformity(ranks):
    counts = ranks.apply(lambda column: np.bincount(column // 4, minlength=5)).T.rename_axis("quantity")
    return counts.assign(p=chisquare(counts, axis=1).pvalue)


def simulation_based():
    for method in ("langevin", "nuts"):
        ranks = run(ranks_of_truth, seed=range(100), method=[method]).drop(columns=["seed", "method"])
        show(f"{method}: ranks in fifths, and a chi-squared test", uniformity(ranks))


if __name__ == "__main__":
    main(defaults, kinds, levels, coverage, simulation_based)
