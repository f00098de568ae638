"""Whether `SCA()` finds the true reasons: their number, their columns, and how much each column matters."""

import arviz as az
import numpy as np
import pandas as pd
import pyro.distributions as dist
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import normalized_mutual_info_score

import sca_bayes as sca
from inference import protocols, reason_truths
from inference.runner import fit, main, over_seeds, run, show

COUNTS = (0, 1, 2, 3, 5)
SEEDS = range(100, 102)  # the defaults were developed on seeds below 10
_USED = 0.05


def against(known, result):
    """A missed reason has no column that matters, and a false one has none that should."""
    truth, table = known.relevance, result.relevance().set_index(["component", "column"])
    size = max(len(truth), len(table) // truth.shape[1])

    def padded(values):
        return np.pad(np.reshape(values, (-1, truth.shape[1])), [(0, size - len(values)), (0, 0)])

    true = padded(truth.to_numpy())
    found = {name: padded(table[name].unstack().reindex(columns=truth.columns).to_numpy()) for name in table}
    order = linear_sum_assignment(np.abs(true[:, None] - found["mean"]).sum(axis=2))[1]
    mean, lower, upper, matters = (found[name][order] for name in ("mean", "lower", "upper", "matters"))
    is_used, beyond = true > _USED, np.maximum(lower - true, true - upper)
    return {
        "right_number": result.n_reasons().idxmax() == len(truth),
        "columns": true.size,
        "rightly_in_or_out": np.count_nonzero((matters > 0.5) == is_used),
        "used": np.count_nonzero(is_used),
        "covered": np.count_nonzero(is_used & (beyond <= 0)),
        "within_0.02": np.count_nonzero(is_used & (beyond <= 0.02)),
        "error": np.abs(mean - true)[is_used].sum(),
    }


def on_generated(generator, seed, **settings):
    truth = getattr(reason_truths, generator)(seed=seed, **settings)
    result = fit(sca.SCA(), truth.data, seed=seed)
    learned = np.median(result.posterior.draws.flat.decay) if len(truth.relevance) else np.nan
    costs = {"converged": result.converged, "seconds": result.seconds}
    return against(truth, result) | {"learned_decay": learned} | costs


def summary(frame):
    total = frame.sum(numeric_only=True)
    return pd.Series(
        {
            "fits": len(frame),
            **total[["right_number", "converged", "columns", "used"]],
            "rightly_in_or_out": total["rightly_in_or_out"] / max(total["columns"], 1),
            **total[["covered", "within_0.02", "error"]] / max(total["used"], 1),
            **frame[["learned_decay", "seconds"]].median(),
        }
    )


def generated():
    settings = {"n_reasons": COUNTS, "decay": reason_truths.DECAYS, "seed": SEEDS}
    frames = [
        run(on_generated, generator=["metrics", "outside"], **settings),
        run(on_generated, generator=["city_block", "two_modes"], **settings | {"n_reasons": [1, 2, 3]}),
        run(on_generated, generator=["multiplex", "blocks"], seed=range(100, 104)),
    ]
    for by, frame in {"generator": pd.concat(frames), "decay": frames[0], "n_reasons": frames[0]}.items():
        table = frame.groupby(by, sort=False).apply(summary, include_groups=False)
        show("Reasons on generated networks", table)


def _elpd(result):
    left_out = az.loo(result.to_arviz(log_likelihood=True))
    return left_out.elpd_loo if hasattr(left_out, "elpd_loo") else left_out.elpd  # ArviZ 0.23, or 1.x


def on_one_metric(decay, seed):
    data = reason_truths.ratings(decay, seed)
    result = fit(sca.SCA(), data, seed=seed)
    found = {
        "chance_of_one": result.n_reasons()[1],
        "decay_found": np.median(result.posterior.draws.flat.decay),
    }
    for name, power in {"fixed": 1.0, "learned": dist.Uniform(0.0, 2.0)}.items():
        fits = [fit(sca.SCA(k, sca.priors.Diagonal(), decay=power), data, seed=seed) for k in (1, 3)]
        one, three = (_elpd(each) for each in fits)
        found |= {f"{name}: gain of K=3": three - one, f"{name}: chance of one": fits[1].n_reasons()[1]}
    return found


def one_metric():
    frame = run(on_one_metric, decay=reason_truths.DECAYS, seed=SEEDS)
    show("Ratings from one metric: SCA(), then Diagonal() with each decay", over_seeds(frame, "decay", 2))


def on_words(n_pairs, seed):
    network = protocols.load_nips("bow")
    train, test = network.pair_data(1, seed).sample(n_pairs + 10_000, seed).split(10_000, seed=seed)
    result, links = fit(sca.SCA(graph_terms=False), train, seed=seed), test.pairs[test.labels == 1]
    names = result.components().query("active")["top_features"]
    print(names.to_string())
    likeliest = result.explain(links).idxmax(axis=1).astype(str)
    return {
        "nmi": normalized_mutual_info_score(network.about["section"][links[:, 0]], likeliest),
        "reasons": len(names),
        "distinct_names": names.nunique(),
        "converged": result.converged,
        "seconds": result.seconds,
    }


def words():
    frame = run(on_words, n_pairs=[40_000, 200_000], seed=range(1, 3))
    show("NIPS: a link's likeliest reason against its section", over_seeds(frame, "n_pairs"))


if __name__ == "__main__":
    main(generated, one_metric, words)
