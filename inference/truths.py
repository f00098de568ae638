"""Generated networks with known link probabilities and odds ratios, in plain NumPy."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.spatial import KDTree
from scipy.special import expit, logit

import sca_bayes as sca

KINDS = ("undirected", "directed", "two_mode", "count", "rating", "ordinal")
_COLUMNS = list("abcdef")  # two for each of two components, and two that play no part in any
_STRENGTHS, _LEAK, _BIAS = np.array([0.6, 0.4]), 0.01, 1.5
_POSITION_SD, _EFFECT_SD = 0.4, 0.6
_COVARIATES, _COVARIATE_SD, _TRAIT_SD = 6, 0.4, 0.2


@dataclass
class Truth:
    train: sca.PairData
    test: sca.PairData
    means: np.ndarray  # of the test pairs: the link probability, or the expected value
    coefficients: pd.Series  # of the covariates, z0 and on, and of the traits, by their names in `effects`


def generate(kind, n_items, n_train, seed, n_test=500):
    """SCA's own form: two components with faint positions, item effects, six covariates and six traits."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.standard_normal((n_items, len(_COLUMNS))), columns=_COLUMNS)
    pairs = _pairs(kind, n_items, n_train + n_test, rng)
    a, b = pairs.T

    places = np.concatenate(
        [x.to_numpy()[:, :4].reshape(-1, 2, 2), rng.normal(0, _POSITION_SD, (n_items, 2, 2))], axis=2
    )
    gaps = places[b] - places[a]
    gaps[:, 0, 0] -= 0.8 * (kind == "directed")
    alike = expit(_BIAS - 2 * (gaps**2).sum(axis=2)) / expit(_BIAS)
    plain = 1 - (1 - _LEAK) * (1 - _STRENGTHS * alike).prod(axis=1)

    squares = noise_squares(n_items, rng)
    coefficients = dict(zip(squares, rng.normal(0, _COVARIATE_SD, _COVARIATES)))
    eta = sum(coefficients[name] * square[a, b] for name, square in squares.items())
    effects, traits = rng.normal(0, _EFFECT_SD, (2, n_items)), rng.normal(0, _TRAIT_SD, (2, len(_COLUMNS)))
    prefixes = {"directed": ["sender ", "receiver "], "two_mode": ["", "target "]}.get(kind, [""])
    for end, rows in enumerate((a, b)):
        own = min(end, len(prefixes) - 1)
        eta = eta + (effects[own] + x.to_numpy() @ traits[own])[rows]
        coefficients |= {prefixes[own] + name: value for name, value in zip(_COLUMNS, traits[own])}
    return _truth(kind, x, pairs, squares, *_observe(kind, plain, eta, rng), coefficients, n_train)


def outside(kind, n_items, n_train, seed, n_test=500):
    """A logistic or proportional-odds regression, which SCA can only approximate.

    Homophily in two categories and in age adds to the log odds. Popularity has heavy tails, and the first
    covariate follows the gap in age.
    """
    assert kind in ("undirected", "ordinal")
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.standard_normal((n_items, 3)), columns=["age", "income", "noise"])
    labels = {"team": rng.integers(5, size=n_items), "site": rng.choice(3, n_items, p=[0.6, 0.3, 0.1])}
    pairs = _pairs(kind, n_items, n_train + n_test, rng)
    a, b = pairs.T

    squares, age_gap = noise_squares(n_items, rng), np.abs(np.subtract.outer(*[x["age"].to_numpy()] * 2))
    squares["z0"] = 0.7 * squares["z0"] + 0.8 * age_gap
    coefficients = dict(zip(squares, rng.normal(0, _COVARIATE_SD, _COVARIATES)))
    eta = -2.5 - 0.5 * age_gap[a, b] + sum(coefficients[n] * square[a, b] for n, square in squares.items())
    traits = rng.normal(0, _TRAIT_SD, 3)
    activity = 0.4 * rng.standard_t(3, n_items) + x.to_numpy() @ traits
    coefficients |= dict(zip(x, traits))
    for (name, codes), homophily in zip(labels.items(), (1.5, 0.8)):
        by_level = np.append(0, rng.normal(0, _TRAIT_SD, codes.max()))
        eta, activity = eta + homophily * (codes[a] == codes[b]), activity + by_level[codes]
        x[name] = [f"{name[0]}{code}" for code in codes]
        coefficients |= {f"{name}={name[0]}{code}": by_level[code] for code in range(1, len(by_level))}
    cuts = [0.0] if kind == "undirected" else [-4.0, -2.5, -1.0, 0.5]  # the middle levels are the commonest
    above = expit((eta + activity[a] + activity[b])[:, None] - cuts)
    labels = (rng.random((len(a), 1)) < above).sum(axis=1)
    return _truth(kind, x, pairs, squares, labels, above.sum(axis=1), coefficients, n_train)


def communities(n_items, seed):
    """All pairs and their chances, in six hidden communities at which ten noisy columns only hint."""
    rng = np.random.default_rng(seed)
    own, activity = rng.integers(6, size=n_items), rng.normal(0, 0.5, n_items)
    x = 0.7 * rng.standard_normal((6, 10))[own] + rng.standard_normal((n_items, 10))
    a, b = np.triu_indices(n_items, 1)
    chances = expit(-5 + 3.5 * (own[a] == own[b]) + activity[a] + activity[b])
    return sca.PairData(x, np.column_stack([a, b]), rng.random(len(a)) < chances), chances


def neighbourly(n_items, as_words=False, seed=0):
    """Features, and ten links an item, each to one of its 30 nearest under either of two blocks of three.

    With `as_words`, an item has the 20 nearest of 1,000 words in each block, in place of its numbers.
    """
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n_items, 8), np.float32)
    blocks = x[:, :3], x[:, 3:6]
    near = np.hstack([KDTree(block).query(block, 31)[1][:, 1:] for block in blocks])
    sources = rng.integers(n_items, size=12 * n_items)
    links = np.sort(np.column_stack([sources, near[sources, rng.integers(60, size=len(sources))]]))
    if as_words:
        words = np.hstack([KDTree(b[:1000]).query(b, 20)[1] + 1000 * n for n, b in enumerate(blocks)])
        x = sp.csr_array((np.ones(words.size, np.float32), words.ravel(), 40 * np.arange(n_items + 1)))
    return x, rng.permutation(np.unique(links, axis=0))[: 10 * n_items]


def _pairs(kind, n_items, count, rng):
    pairs = np.column_stack(np.triu_indices(n_items, 1))
    if kind == "directed":
        pairs = np.concatenate([pairs, pairs[:, ::-1]])
    elif kind == "two_mode":
        pairs = pairs[(pairs[:, 0] < n_items // 2) & (pairs[:, 1] >= n_items // 2)]
    return rng.permutation(pairs)[:count]


def noise_squares(n_items, rng, count=_COVARIATES):
    upper = np.triu(rng.standard_normal((count, n_items, n_items)), 1)
    return {f"z{j}": square + square.T for j, square in enumerate(upper)}


def _truth(kind, x, pairs, squares, labels, means, coefficients, n_train):
    items, options = x, {"directed": kind == "directed", "covariates": squares}
    if kind == "two_mode":
        half = len(x) // 2
        items, options["targets"] = x[:half], x[half:].add_prefix("target ")
        options["covariates"] = {name: square[:half, half:] for name, square in squares.items()}

    def data(part):
        if kind in ("count", "rating", "ordinal"):
            return sca.PairData.from_values(items, pairs[part], labels[part], kind, **options)
        return sca.PairData(items, pairs[part], labels[part], **options)

    return Truth(data(slice(n_train)), data(slice(n_train, None)), means[n_train:], pd.Series(coefficients))


def _observe(kind, plain, eta, rng):
    """Labels, and their expected values."""
    if kind == "count":
        mean = -3 * np.log1p(-plain) * np.exp(eta)
        return rng.poisson(mean * rng.gamma(10, 0.1, len(mean))), mean
    chance = expit(logit(plain) + eta)
    if kind == "rating":
        return rng.normal(1 + 4 * chance, 0.5), 1 + 4 * chance
    if kind == "ordinal":
        above = expit((logit(plain) + eta)[:, None] - [0.0, 1.0, 2.2])  # proportional odds
        return (rng.random((len(chance), 1)) < above).sum(axis=1), above.sum(axis=1)
    return rng.random(len(chance)) < chance, chance
