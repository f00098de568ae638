"""`SCA()` with the default method on undirected networks, beside resource allocation and LightGBM."""

import numpy as np
import pandas as pd

import sca_bayes as sca
from inference import baseline_cases, protocols
from inference.runner import fit, main, over_seeds, peak_gb, run, show

BY_PAIR = ("lazega", "facebook", "cora_by_link", "facebook_no_features")
BY_ITEM = ("cora", "facebook_by_item", "nips", "wine", "breast_cancer")
CHECKS = ("les_miserables", "digits")  # these play no part in choosing the defaults
NETWORKS = BY_PAIR + BY_ITEM + CHECKS
SEEDS = range(2)
_SCORES = ["auc", "log_loss", "calibration_error", "average_precision_all", "top_expected", "top_found"]


def scored(result, network, seed):
    scores = result.score(getattr(protocols, network)(seed)[1])
    if network.startswith("cora"):  # a balanced test has forgotten which other pairs are non-links
        scores.update(result.score(getattr(protocols, network)(seed, balanced=False)[1])[_SCORES[3:]])
    return scores.filter(_SCORES).to_dict()


def defaults(network, seed):
    result = fit(sca.SCA(), getattr(protocols, network)(seed)[0], seed=seed)
    costs = {"seconds": result.seconds, "peak_gb": peak_gb()}
    costs |= {"sampled": result.posterior.run.kind == "mcmc", "converged": result.converged}
    return scored(result, network, seed) | costs


def _baselines(networks):
    return run(baseline_cases.on_network, network=networks, seed=SEEDS)


def baselines(networks=NETWORKS):
    show("Held-out AUC of the baselines", over_seeds(_baselines(networks), "network"))


def alone(networks=NETWORKS):
    show("Held-out AUC of SCA", over_seeds(run(defaults, network=networks, seed=SEEDS), "network"))


def accuracy(networks=NETWORKS):
    frame = _baselines(networks).merge(run(defaults, network=networks, seed=SEEDS))
    for peer in frame.columns.intersection(["resource_allocation", "lightgbm"]):
        frame[f"over_{peer}"] = frame["auc"] - frame[peer]
    show("Held-out AUC", over_seeds(frame, "network"))


def on_random_graph(seed):
    train, test = protocols.random_graph(seed)
    result = fit(sca.SCA(), train, seed=seed)
    effects = result.effects()
    found = np.count_nonzero((effects["lower"] > 0) | (effects["upper"] < 0))
    return {"auc": result.score(test)["auc"], "effects": len(effects), "intervals_without_0": found}


def random_graph():
    frame = pd.merge(_baselines(["random_graph"]), run(on_random_graph, seed=SEEDS))
    show("A random graph with useless features", frame.drop(columns="network").set_index("seed"))


if __name__ == "__main__":
    main(baselines, alone, accuracy, random_graph)
