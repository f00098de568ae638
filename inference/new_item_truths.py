"""Generated networks with items held out, and how near a fit comes to their true means."""

import numpy as np
import pandas as pd

from inference import protocols, stack_truths, truths

WORLDS = (*truths.KINDS, "outside", "communities", "layers", "waves")


def held_out_items(world, seed, n_items=100, share=0.2):
    """A generated network whose test pairs all have an unseen end, with their true means."""
    if world == "layers":
        truth = stack_truths.layers(n_items, seed, hidden=0.4, by="item")
        return truth.train, truth.test, truth.means
    if world == "waves":
        truth = stack_truths.waves(n_items, seed, joining=10)
        has_new = (truth.test.pairs >= n_items - 10).any(axis=1)
        return truth.train, truth.test.pairs[has_new], truth.means[has_new]
    if world == "communities":
        data, means = truths.communities(3 * n_items, seed)
    else:
        make, kind = (truths.outside, "undirected") if world == "outside" else (truths.generate, world)
        truth = make(kind, n_items * (1 + (kind == "two_mode")), 100, seed, n_test=10**9)
        data, means = truth.test, truth.means
    train, test = data.split(share, by="item", seed=seed)
    by_pair = pd.Series(means, pd.MultiIndex.from_arrays(data.pairs.T))
    return train, test, by_pair[pd.MultiIndex.from_arrays(test.pairs.T)].to_numpy()


def covered(result, test, means):
    found = result.predict(test)
    return {
        "coverage": protocols.coverage(found, means),
        "expected_over_true": found.iloc[:, 2].sum() / means.sum(),
        "r2": 1 - np.mean((found.iloc[:, 2] - means) ** 2) / means.var(),
    }
