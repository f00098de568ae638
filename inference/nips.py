"""The poster's table on the NIPS network. The sections are model-labelled, and are not the poster's."""

import sca_bayes as sca
from inference import baselines, protocols
from inference.runner import fit, main, over_seeds, run, show

SEEDS = range(3)
FEATURES = ["bow", "tow", "top"]
METHOD = sca.infer.MAP(max_iterations=300)


def candidates(model, features):
    """The model at K=1, then the others that validation pairs choose from."""
    if model == "SCA-DIAG":
        return [
            sca.SCA(k, sca.priors.Diagonal()) for k in ([1, 12, 24, 40] if features == "top" else [1, 12])
        ]
    prior = sca.priors.LowRank(rank=8) if features == "top" else sca.priors.Spectral()
    return [sca.SCA(k, prior) for k in (1, 6, 12)]


def sca_cells(features, model, seed):
    train, test = protocols.nips(seed, features, by="pair")
    learn, validate = train.split(0.1, seed=seed)
    fits = [(each, fit(each, learn, METHOD, seed)) for each in candidates(model, features)]
    best = max(fits, key=lambda entry: entry[1].score(validate)["accuracy"])
    seen, unseen = protocols.nips(seed, features, by="item")
    row = {}
    for name, (chosen, result) in [("K=1", fits[0]), ("K*", best)]:
        row[name] = 100 * result.score(test)["accuracy"]
        row[f"{name} unseen"] = 100 * fit(chosen, seen, METHOD, seed).score(unseen)["accuracy"]
    return row | {"chosen K": best[0].n_components}


def models():
    frame = run(sca_cells, features=FEATURES, model=["SCA-DIAG", "SCA"], seed=SEEDS)
    show("Accuracy (%), by pair and on unseen papers", over_seeds(frame, ["features", "model"], digits=1))


def peer_cell(features, method, seed):
    train, test = protocols.nips(seed, features, by="pair")
    return {"accuracy": 100 * baselines.accuracy(getattr(baselines, method), train, test, seed)}


def peers():
    for features, methods in [(FEATURES, ["svm"]), (["top"], ["itml", "lmnn"])]:
        frame = run(peer_cell, features=features, method=methods, seed=SEEDS)
        show("Accuracy (%), by pair", over_seeds(frame, ["features", "method"], digits=1))


if __name__ == "__main__":
    main(models, peers)
