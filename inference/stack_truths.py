"""Generated layers and waves, in plain NumPy."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit, logit, softmax

import sca_bayes as sca
from inference.truths import Truth, noise_squares
from sca_bayes.datasets import Networks

_COLUMNS = list("abcd")  # two for each of two components


def _world(n_items, hidden, rng):
    """Features, the (2, N, N) likeness in two components and three covariates.

    `hidden` is the sd of the positions that items have beside their features.
    """
    x = rng.standard_normal((n_items, 4))
    places = np.concatenate([x.reshape(-1, 2, 2), rng.normal(0, hidden, (n_items, 2, 2))], axis=2)
    distances = ((places[:, None] - places) ** 2).sum(axis=3).transpose(2, 0, 1)
    squares = noise_squares(n_items, rng, 3)
    return pd.DataFrame(x, columns=_COLUMNS), expit(1.5 - 2 * distances) / expit(1.5), squares


def _plain(alike, strengths):
    return logit(1 - 0.99 * (1 - strengths[:, None, None] * alike).prod(axis=0))


def _effects(x, squares, rng):
    """Coefficients by name, and the (N, N) log odds that they add."""
    by_covariate, by_trait = rng.normal(0, 0.4, len(squares)), rng.normal(0, 0.2, x.shape[1])
    own = x.to_numpy() @ by_trait
    eta = np.tensordot(by_covariate, list(squares.values()), 1) + own[:, None] + own
    return dict(zip([*squares, *x], [*by_covariate, *by_trait])), eta


def layers(n_items, seed, hidden=0.0, by="pair"):
    """Three undirected layers. A pair's three ties are drawn together, so each is logistic in the others."""
    rng, names = np.random.default_rng(seed), ["first", "second", "third"]
    (x, alike, squares), (a, b) = _world(n_items, hidden, rng), np.triu_indices(n_items, 1)
    common, coefficients, log_odds = rng.normal(0, 0.5, n_items), {}, []
    for name, strengths in zip(names, np.array([[0.6, 0.1], [0.1, 0.6], [0.3, 0.3]])):
        (found, eta), own = _effects(x, squares, rng), common + rng.normal(0, 0.3, n_items)
        coefficients |= {(name, column): value for column, value in found.items()}
        log_odds.append((_plain(alike, strengths) + eta)[a, b] + own[a] + own[b])
    coupling, states = np.triu(rng.normal(1, 0.5, (3, 3)), 1), np.array(list(product([0, 1], repeat=3)))
    coefficients |= {
        (names[i], names[j]): (coupling + coupling.T)[i, j] for i, j in np.argwhere(1 - np.eye(3))
    }
    chances = softmax(np.transpose(log_odds) @ states.T + (states @ coupling * states).sum(axis=1), axis=1)
    ties = states[(rng.random((len(a), 1)) > chances.cumsum(axis=1)).sum(axis=1)]

    pairs = np.column_stack([a, b])
    links = {name: pairs[own == 1] for name, own in zip(names, ties.T)}
    train, test = sca.PairData.from_layers(x, links, "all", covariates=squares).split(0.1, by, seed=seed)
    place = np.zeros((n_items, n_items), int)
    place[a, b] = place[b, a] = np.arange(len(a))
    asked, layer = place[*test.pairs.T], test.layers.get_indexer(test.layer)
    is_hidden = np.zeros(ties.shape, bool)
    is_hidden[asked, layer] = True
    possible = chances[asked] * ((ties[asked, None] == states) | is_hidden[asked, None]).all(axis=2)
    means = (possible * states.T[layer]).sum(axis=1) / possible.sum(axis=1)
    return Truth(train, test, means, pd.Series(coefficients))


def waves(n_items, seed, hidden=0.0, n_waves=5, joining=0):
    """Undirected waves, each with its own level. `hidden` also varies item effects. The last is the test.

    Each wave after the first has `joining` more items than the one before.
    """
    rng, (a, b) = np.random.default_rng(seed), np.triu_indices(n_items, 1)
    x, alike, squares = _world(n_items, hidden, rng)
    (coefficients, eta), common = _effects(x, squares, rng), rng.normal(0, 0.5, n_items)
    coefficients["last tie"] = rng.normal(2, 0.5)
    steady, ties, links = (_plain(alike, np.array([0.4, 0.3])) + eta)[a, b], np.zeros(len(a)), {}
    tables = {}
    for wave in range(-3, n_waves):  # the first few are forgotten
        own = common + rng.normal(0, 0.6 * hidden, n_items)
        chances = expit(steady + own[a] + own[b] + rng.normal(0, 0.2) + coefficients["last tie"] * ties)
        ties = (rng.random(len(a)) < chances) & (
            b < (size := n_items - joining * (n_waves - 1 - max(wave, 0)))
        )
        tables[wave] = x[:size]
        links[wave] = np.column_stack([a, b])[ties]
    links = {wave: each for wave, each in links.items() if wave >= 0}
    features = {wave: tables[wave] for wave in links} if joining else x
    train, test = sca.PairData.from_waves(features, links, "all", covariates=squares).split(1)
    means = np.zeros((n_items, n_items))
    means[a, b] = means[b, a] = chances
    return Truth(train, test, means[*test.pairs.T], pd.Series(coefficients))


def survey(are_waves, cap, n_items=60, count=3, seed=0):
    """Outside the model: people name those whom they like most, up to a cap or above a threshold.

    Liking comes from a group, from places and pairs' own bonds that both drift, and from being named.
    """
    rng = np.random.default_rng(seed)
    x = pd.DataFrame({"group": rng.choice(list("pqrs"), n_items), "age": rng.standard_normal(n_items)})
    steady = 1.2 * (x["group"].to_numpy()[:, None] == x["group"].to_numpy()) + rng.normal(0, 0.5, n_items)
    places, bonds = rng.standard_normal((n_items, 2)), rng.standard_normal((n_items, n_items))
    ties, links = np.zeros((n_items, n_items)), {}
    for wave in range(-1, count):
        places = 0.75 * places + 0.66 * rng.standard_normal(places.shape)
        bonds = 0.6 * bonds + 0.8 * rng.standard_normal(bonds.shape)
        liking = steady - 1.5 * np.linalg.norm(places[:, None] - places, axis=2) + 0.5 * (bonds + bonds.T)
        liking += ties + 0.7 * ties.T + 0.7 * rng.gumbel(size=ties.shape) + np.diag(np.full(n_items, -np.inf))
        least = np.sort(liking)[:, [-cap]] if cap else np.quantile(liking, 0.92, method="nearest")
        ties = liking >= np.maximum(least, -0.5)
        links[wave if are_waves else f"layer {wave}"] = np.argwhere(ties)
    return Networks(x, dict(list(links.items())[1:]), "generated", are_waves=are_waves, directed=True)
