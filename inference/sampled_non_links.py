"""Predicted over true links on held-out pairs, where the fit saw a small sample of the non-links."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import average_precision_score

import sca_bayes as sca
from inference import protocols
from inference.runner import fit, main, over_seeds, run, show
from sca_bayes.data.pairs import PairSpace

TOP_COUNT = 1000
SHORT_CHAINS = sca.infer.Langevin(chains=2, draws=100, min_steps=2500, max_steps=2500)
SPACES = {
    "undirected": PairSpace(1000),
    "directed": PairSpace(700, directed=True),
    "two_mode": PairSpace(1400, n_sources=700),
}


def make_network(space, seed, non_links_per_link=5):
    """Training data; and for a held-out fifth of the pairs, their ids, true probabilities and labels.

    Items have one of six groups, a popularity, and a position that matters within their group.
    """
    rng, pairs = np.random.default_rng(seed), space.every()
    groups, effects = rng.integers(6, size=space.n_items), rng.normal(0, 0.8, space.n_items)
    squared_distances = np.square(np.diff(rng.normal(size=(space.n_items, 2))[pairs], axis=1)).sum(
        axis=(1, 2)
    )
    similarity = (np.ptp(groups[pairs], axis=1) == 0) * (2.5 + 3 * np.exp(-squared_distances))
    probabilities = expit(effects[pairs].sum(axis=1) + similarity - 8)
    labels, is_held_out = rng.random((2, len(pairs))) < [probabilities, np.full(len(pairs), 0.2)]
    items = pd.DataFrame({"group": pd.Categorical(groups)})
    data = sca.PairData.from_links(
        items[: space.n_sources],
        pairs[labels & ~is_held_out],
        non_links_per_link,
        seed,
        directed=space.directed,
        targets=items[space.n_sources :] if space.two_mode else None,
        unobserved=pairs[is_held_out],
    )
    return data, pairs[is_held_out], probabilities[is_held_out], labels[is_held_out]


def score_predictions(result, pairs, expected, labels):
    """`expected` are the true probabilities, or where those are unknown the labels."""
    predicted = result.predict(pairs, draws=200)["probability"].to_numpy()
    top = np.argsort(-predicted)[:TOP_COUNT]
    return {
        "overall": predicted.sum() / expected.sum(),
        "top": predicted[top].sum() / expected[top].sum(),
        "average_precision": average_precision_score(labels, predicted),
    }


def score_fit(network, seed):
    """The scores with the calibration, and with the prefix "raw_" without it."""
    if network in SPACES:
        train, *held_out = make_network(SPACES[network], seed)
    else:
        train, test = getattr(protocols, network)(seed, balanced=False)
        rows, labels, _ = test._groups[0].all_known(test.space.count)
        held_out = train.ids.to_numpy()[rows], labels, labels
    result = fit(sca.SCA(), train, SHORT_CHAINS if network in SPACES else "auto", seed)
    raw = score_predictions(sca.Result(replace(result.posterior, calibration=None)), *held_out)
    return score_predictions(result, *held_out) | {f"raw_{name}": value for name, value in raw.items()}


def calibration(networks=(*SPACES, "cora_by_link")):
    show("Predicted over true links", over_seeds(run(score_fit, network=networks, seed=range(2)), "network"))


if __name__ == "__main__":
    main(calibration)
