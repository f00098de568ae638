"""`SCA()` on layers and waves: accuracy beside baselines, a thin layer, coverage, and size.

Layers have five folds over their cells. Of waves, each of the last two is forecast. Predictions are pooled.
"""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score

import sca_bayes as sca
from inference import protocols, stack_baselines, stack_truths
from inference.runner import SEEDS, fit, main, over_seeds, peak_gb, run, show

NETWORKS = {
    "lazega": sca.datasets.load_lazega_layers,
    "aucs": sca.datasets.load_aucs,
    "classroom": sca.datasets.load_classroom,
    "primary_school": sca.datasets.load_primary_school,
    "capped_layers": partial(stack_truths.survey, False, 5, count=2),
    "capped_waves": partial(stack_truths.survey, True, 5, count=4),
    "three_waves": partial(stack_truths.survey, True, None, n_items=100),
}


def folds_of(network):
    loaded = NETWORKS[network]()
    return loaded.pair_data("all").folds(min(2, len(loaded.links) - 2) if loaded.are_waves else 5)


def by_baselines(network, fold):
    train, test = folds_of(network)[fold]
    if train.layers.name == "layer":
        return {"true": test.labels, **stack_baselines.layers(train, test)}
    is_new = stack_baselines.were_untied(train, test)
    return {"true": test.labels, "is_new": is_new, **stack_baselines.waves(train, test)}


def by_defaults(network, fold):
    train, test = folds_of(network)[fold]
    result = fit(sca.SCA(), train)
    predicted = result.predict(test)["probability"].to_numpy()
    return {"sca": predicted, "seconds": result.seconds, "converged": result.converged}


def scores(folds, method):
    true, predicted = (np.concatenate(folds[column].tolist()) for column in ("true", method))
    parts = {"": slice(None)} | (
        {"new_": np.concatenate(folds["is_new"].tolist())} if "is_new" in folds else {}
    )
    found = {
        prefix + name: measure(true[part], predicted[part])
        for prefix, part in parts.items()
        for name, measure in {"auc": roc_auc_score, "log_loss": log_loss}.items()
    }
    return found | (dict(folds[["seconds", "converged"]].mean()) if method == "sca" else {})


def accuracy(networks=tuple(NETWORKS)):
    for network in networks:
        cases = {"network": [network], "fold": range(len(folds_of(network)))}
        folds = run(by_baselines, **cases).merge(run(by_defaults, **cases), on=list(cases))
        table = {method: scores(folds, method) for method in ("logistic", "lightgbm", "sca")}
        show(network, pd.DataFrame(table).T.rename_axis("method"))


def on_thin_layer(seed):
    """A tenth of the friendship cells, with and without the other two layers."""
    loaded = sca.datasets.load_lazega_layers()
    thin, test = loaded.pair_data("all").only("friendship").split(0.9, seed=seed)
    hidden = {"friendship": test.pairs}
    links = loaded.links | {"friendship": thin.pairs[thin.labels == 1]}
    together = sca.PairData.from_layers(loaded.features, links, "all", directed=True, unobserved=hidden)
    found = {
        "alone": fit(sca.SCA(), thin).score(test),
        "together": fit(sca.SCA(), together).score(test, layer="friendship"),
    }
    return {f"{name}, {score}": each[score] for score in ("auc", "log_loss") for name, each in found.items()}


def thin_layer():
    show("A thin layer", over_seeds(run(on_thin_layer, seed=SEEDS[:3]).assign(layer="friendship"), "layer"))


def on_generated(kind, hidden, seed):
    truth = getattr(stack_truths, kind)(70, seed, hidden)
    result = fit(sca.SCA(), truth.train, seed=seed)
    effects = result.effects().query("term != 'Lasting'")
    effects = effects.set_index(["layer", "name"] if kind == "layers" else "name")
    return {
        "links": protocols.coverage(result.predict(truth.test), truth.means),
        "effects": effects.loc[truth.coefficients.index].assign(true=truth.coefficients),
        "converged": result.converged,
        "seconds": result.seconds,
    }


def pooled(fits):
    effects = pd.concat(fits["effects"].tolist())
    parts = {"coefficients": effects, **dict(list(effects.groupby("term")))}
    return pd.Series(
        {
            **fits[["links", "converged", "seconds"]].mean(),
            "links_se": fits["links"].sem(),
            "n": len(effects),
            "slope": np.polyfit(effects["true"], effects["mean"], 1)[0],
            **{name: protocols.coverage(part, part["true"]) for name, part in parts.items()},
            "traits_slope": np.polyfit(parts["Traits"]["true"], parts["Traits"]["mean"], 1)[0],
        }
    )


def coverage():
    """`hidden` is the size of what the features do not show: positions, and waves' own item effects."""
    for kind, count in {"layers": 3, "waves": 6}.items():
        fits = run(on_generated, kind=[kind], hidden=[0.0, 0.4], seed=SEEDS[:count])
        show(f"90% intervals on generated {kind}", fits.groupby("hidden").apply(pooled))


def on_many(n_items, n_waves):
    """Items in groups of 25, with three links each in a wave, of which half last."""
    rng, links = np.random.default_rng(0), {}
    x = np.repeat(rng.standard_normal((n_items // 25, 5)), 25, axis=0) + rng.normal(0, 0.3, (n_items, 5))
    for wave in range(n_waves + 1):
        kept = links[wave - 1][rng.random(len(links[wave - 1])) < 0.5] if wave else np.empty((0, 2), int)
        first = rng.integers(n_items, size=3 * n_items // 2 - len(kept))
        new = np.column_stack([first, first // 25 * 25 + (first + rng.integers(1, 25, len(first))) % 25])
        links[wave] = np.unique(np.sort(np.vstack([kept, new])), axis=0)
    train, test = sca.PairData.from_waves(x, links).split(1)
    result = fit(sca.SCA(), train)
    found = {"cells": len(train), "method": result.posterior.run.method, "seconds": result.seconds}
    return found | {"peak_gb": peak_gb(), "auc": result.score(test)["auc"]}


def size():
    table = {}
    for case in [(5000, 5), (5000, 10), (10_000, 10)]:
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:  # for its own peak of memory
            table[case] = fresh.submit(on_many, *case).result()
    show("Time and memory", pd.DataFrame(table).T.rename_axis(["items", "waves"]))


if __name__ == "__main__":
    main(accuracy, thin_layer, coverage, size)
