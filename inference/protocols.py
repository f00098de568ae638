"""The data and splits that the studies share, and the measures of recovering a known truth."""

from functools import cache, partial

import networkx as nx
import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.datasets import load_breast_cancer, load_digits, load_wine

import sca_bayes as sca

LARGE_TRAINING_PAIRS = 74_850
NIPS_TRAINING_PAIRS, NIPS_TEST_PAIRS = 80_000, 20_000
SPLIT_BY = {
    **dict.fromkeys(["lazega", "facebook", "facebook_no_features", "cora_by_link"], "pair"),
    **dict.fromkeys(["les_miserables", "random_graph"], "pair"),
    **dict.fromkeys(["cora", "facebook_by_item", "nips", "digits", "wine", "breast_cancer"], "item"),
}
RELATIONS = {
    "swiss_climate": sca.datasets.load_swiss_climate,
    "lazega_advice": partial(sca.datasets.load_lazega, ["advice"], directed=True),
    "uk_faculty": sca.datasets.load_uk_faculty,
    "conflicts": sca.datasets.load_conflicts,
    "drug_receptors": sca.datasets.load_drug_receptors,
    "sheep": sca.datasets.load_sheep,
    "mammals": sca.datasets.load_mammals,
}
FOLDS = 5


def large(seed, labels="thresholded", n_train=LARGE_TRAINING_PAIRS):
    """500 items and five blocks of 6. Returns the truth, the training pairs, and 20,000 test pairs."""
    truth = sca.datasets.make_blocks(500, 5, 6, labels, seed=seed)
    train, test = truth.data.split(len(truth.data) - n_train, seed=seed)
    return truth, train, test.sample(20_000, seed)


def small(seed, n_train=6000):
    """200 items and three blocks of 4, with sampled labels. There are 2,000 test pairs."""
    truth = sca.datasets.make_blocks(200, 3, 4, "sampled", seed=seed)
    train, test = truth.data.split(len(truth.data) - n_train, seed=seed)
    return truth, train, test.sample(2000, seed)


def lazega(seed):
    return sca.datasets.load_lazega().pair_data("all").split(0.2, seed=seed)


def facebook(seed):
    return sca.datasets.load_facebook().pair_data(1, seed).split(0.2, seed=seed)


def facebook_no_features(seed):
    """The 11 people with no link are not in the list of links, so the pairs differ from `facebook`'s."""
    return sca.PairData.from_links(None, sca.datasets.load_facebook().links, 1, seed).split(0.2, seed=seed)


def facebook_by_item(seed):
    return sca.datasets.load_facebook().pair_data(1, seed).split(0.1, by="item", seed=seed)


def _balanced(test, seed):
    """The links of `test`, and as many of its non-links."""
    links, others = np.flatnonzero(test.labels), np.flatnonzero(test.labels == 0)
    kept = np.append(links, np.random.default_rng(seed).choice(others, len(links), replace=False))
    rate = test.non_link_rate * len(links) / len(others)
    names = {"ids": test.ids, "feature_names": test.feature_names}
    return sca.PairData(test.features, test.pairs[kept], test.labels[kept], rate, **names)


def cora(seed, balanced=True):
    """Training has the default ten non-links per link; a balanced test has as many non-links as links."""
    train, test = sca.datasets.load_cora().pair_data(seed=seed).split(0.1, by="item", seed=seed)
    return train, _balanced(test, seed) if balanced else test


def cora_by_link(seed, balanced=True):
    """85% of the links to train and 10% to test. The 5% that others validate on are left out."""
    train, rest = sca.datasets.load_cora().pair_data(seed=seed).split(0.15, seed=seed)
    test = rest.split(2 / 3, seed=seed)[1]
    return train, _balanced(test, seed) if balanced else test


def random_graph(seed):
    """300 items with five normal features, and each pair linked with chance 0.05 whatever they are."""
    rng = np.random.default_rng(seed)
    links = np.argwhere(np.triu(rng.random((300, 300)) < 0.05, 1))
    return sca.PairData.from_links(rng.normal(size=(300, 5)), links, seed=seed).split(0.2, seed=seed)


def les_miserables(seed):
    """Donald Knuth's characters who appear together, as NetworkX ships them. There are no features."""
    return sca.PairData.from_links(None, nx.les_miserables_graph().edges(), "all").split(0.2, seed=seed)


@cache
def _folds(name):
    network = RELATIONS[name]()
    return network, list(network.pair_data("all").folds(FOLDS, seed=0))


def relation(name, fold):
    """The network, one fold's training and test pairs, and a mask of the test pairs to score.

    A two-mode list holds only items that have a link, so an item with none in training gives its held-out
    link away. Its pairs are not scored.
    """
    network, folds = _folds(name)
    train, test = folds[fold]
    scored = np.ones(len(test), dtype=bool)
    if network.targets is not None:
        for linked, asked in zip(train.pairs[train.labels == 1].T, test.pairs.T):
            scored &= pd.Index(asked).isin(linked)
    return network, train, test, scored


load_nips = cache(sca.datasets.load_nips)


def nips(seed, features="bow", by="item"):
    data = load_nips(features).pair_data(1, seed)
    if by == "pair":
        return data.sample(NIPS_TRAINING_PAIRS + NIPS_TEST_PAIRS, seed).split(NIPS_TEST_PAIRS, seed=seed)
    train, test = data.split(0.2, by="item", held_out="both", seed=seed)
    return train.sample(NIPS_TRAINING_PAIRS, seed), test.sample(min(NIPS_TEST_PAIRS, len(test)), seed)


def _same_class(dataset, seed):
    """Link the items of one class, and test on pairs of a held-out fifth of them."""
    pairs = np.column_stack(np.triu_indices(len(dataset.target), 1))
    links = pairs[dataset.target[pairs[:, 0]] == dataset.target[pairs[:, 1]]]
    data = sca.PairData.from_links(dataset.data, links, 1, seed)
    return data.sample(min(len(data), 50_000), seed).split(0.2, by="item", held_out="both", seed=seed)


def digits(seed):
    return _same_class(load_digits(), seed)


def wine(seed):
    return _same_class(load_wine(), seed)


def breast_cancer(seed):
    return _same_class(load_breast_cancer(), seed)


def matched_cosines(true, found):
    """The cosine between each true metric and the fitted one that is assigned to it."""
    a, b = (np.reshape(m, (len(m), -1)) for m in (np.asarray(true), np.asarray(found)))
    cosines = a @ b.T / np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))
    return cosines[linear_sum_assignment(cosines, maximize=True)]


def coverage(predictions, true_probability):
    return np.mean((predictions["lower"] <= true_probability) & (true_probability <= predictions["upper"]))
