"""The large synthetic study: the poster's table, recovery by EM and MAP, and finding K."""

import numpy as np

import sca_bayes as sca
from inference import baselines, protocols
from inference.runner import SEEDS, fit, main, over_seeds, run, show

POSTER = {"itml": 72.7, "lmnn": 71.3, 1: 72.8, 3: 82.1, 5: 91.5, 7: 91.7, 10: 91.8, 20: 90.2}


def table_cell(column, seed):
    _, train, test = protocols.large(seed)
    if isinstance(column, str):
        return {"accuracy": 100 * baselines.accuracy(getattr(baselines, column), train, test, seed)}
    return {"accuracy": 100 * fit(sca.SCA(column), train, "map", seed).score(test)["accuracy"]}


def _columns(kind, title):
    columns = [column for column in POSTER if isinstance(column, kind)]
    table = over_seeds(run(table_cell, column=columns, seed=SEEDS[:5]), "column", digits=1)
    show(title, table.assign(poster=POSTER))


def poster():
    _columns(int, "Accuracy (%) of SCA(K) by MAP")


def peers():
    _columns(str, "Accuracy (%) of the baselines")


def recover(method, n_train, n_components, seed):
    truth, train, test = protocols.large(seed, n_train=n_train)
    result = fit(sca.SCA(n_components), train, method, seed)
    return {
        "accuracy": 100 * result.score(test)["accuracy"],
        "worst_cosine": protocols.matched_cosines(truth.metrics, result.metrics()).min(),
        "converged": result.converged,
    }


def recovery():
    for n_train, n_components, target in [(protocols.LARGE_TRAINING_PAIRS, 5, 94.5), (5000, 10, 92)]:
        frame = run(recover, method=["em", "map"], n_train=[n_train], n_components=[n_components], seed=SEEDS)
        groups = frame.assign(on_target=frame["accuracy"] >= target).groupby("method")
        table = over_seeds(frame[["method", "seed", "accuracy"]], "method", digits=1).join(
            [
                groups[["accuracy", "worst_cosine"]].min().add_prefix("min "),
                groups[["on_target", "converged"]].sum(),
            ]
        )
        show(f"{n_train:,} pairs, K={n_components}, target {target}%", table)


def offer_twenty(seed):
    truth, train, test = protocols.large(seed, "sampled")
    result = fit(sca.SCA(20), train, seed=seed)
    return {
        "sampled": result.posterior.run.kind == "mcmc",
        "active": result.components()["active"].sum(),
        "accuracy": 100 * result.score(test)["accuracy"],
        "true_model": 100 * np.mean((truth.probability(test.pairs) > 0.5) == test.labels),
    }


def spare_components():
    frame = run(offer_twenty, seed=SEEDS).set_index("seed")
    show("Sampled labels, K=20 offered", frame.assign(gap=frame["true_model"] - frame["accuracy"]))


if __name__ == "__main__":
    main(poster, peers, recovery, spare_components)
