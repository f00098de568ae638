"""Links of items that have features and no training pair: their ranking, and their intervals."""

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

import sca_bayes as sca
from inference import new_item_baselines, protocols
from inference.new_item_truths import WORLDS, covered, held_out_items
from inference.runner import fit, main, over_seeds, run, show

NETWORKS = {
    "cora": sca.datasets.load_cora,
    "facebook_by_item": sca.datasets.load_facebook,
    "nips": lambda: protocols.load_nips("bow"),
}
_TOP = 1000


def against_all_old(network, train):
    """(P, 2) rows of each unseen item with each seen one, and their labels."""
    is_seen, links = train.ids.isin(train.pairs.ravel()), NETWORKS[network]().links
    pairs, is_link = np.argwhere(~is_seen[:, None] & is_seen), np.zeros((len(is_seen),) * 2, bool)
    is_link[*train.ids.get_indexer(np.ravel(links)).reshape(-1, 2).T] = True
    return pairs, (is_link | is_link.T)[*pairs.T]


def ranked(result, network, train):
    pairs, labels = against_all_old(network, train)
    chances = result.predict(train.ids.to_numpy()[pairs], draws=2)["probability"].to_numpy()
    top = np.argsort(-chances)[:_TOP]
    return {
        "sca": average_precision_score(labels, chances),
        "top_expected_over_found": chances[top].sum() / labels[top].sum(),
        "all_expected_over_found": chances.sum() / labels.sum(),
    }


def baselines(network, seed):
    train = getattr(protocols, network)(seed)[0]
    pairs, labels = against_all_old(network, train)
    found = new_item_baselines.predictions(train, pairs, network != "nips", seed)
    return {name: average_precision_score(labels, scores) for name, scores in found.items()}


def defaults(network, seed):
    train = getattr(protocols, network)(seed)[0]
    return ranked(fit(sca.SCA(), train, seed=seed), network, train)


def ranking(networks=tuple(NETWORKS)):
    frames = (run(case, network=networks, seed=range(2)) for case in (baselines, defaults))
    show("Average precision for new items against all the old", over_seeds(pd.merge(*frames), "network"))


def on_generated(world, seed):
    train, test, means = held_out_items(world, seed)
    return covered(fit(sca.SCA(), train, seed=seed), test, means)


def intervals():
    frame = run(on_generated, world=WORLDS, seed=range(5))
    show("90% intervals for the true means of new items' pairs", over_seeds(frame, "world"))


if __name__ == "__main__":
    main(ranking, intervals)
