"""Generated networks whose reasons are known, in plain NumPy."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, logit

import sca_bayes as sca

DECAYS = {"gaussian": 1.0, "exponential": 0.5}
_ITEMS, _LEAK, _EFFECT_SD = 120, 0.01, 0.5
_SOURCES, _TARGETS = 100, 70
_LEVELS = {"team": 5, "town": 8, "trade": 4}
_NUMBERS, _FLAGS = [f"x{j}" for j in range(9)], ["left", "loud"]
# A network takes some of these as its reasons. The others' columns play no part, nor do x8 and loud.
_USES = [("team", "x0"), ("town",), ("x1", "x2"), ("x3", "x4", "x5"), ("trade", "left", "x6"), ("x7",)]


@dataclass
class Truth:
    data: sca.PairData
    relevance: pd.DataFrame  # (reasons, columns)


@dataclass
class _Reason:
    alike: Callable[[pd.DataFrame], np.ndarray]  # of the pairs' gaps
    strength: float


def metrics(n_reasons, decay, seed):
    """SCA's own form, with independent columns, diagonal metrics, and normal item effects on the log odds."""
    rng = np.random.default_rng([seed, n_reasons, int(10 * DECAYS[decay])])
    items = _items(rng.standard_normal((_ITEMS, len(_NUMBERS))), np.ones, rng)
    pairs, gaps = _gaps(items)

    reasons = [_diagonal(each, gaps, decay, rng) for each in _chosen(n_reasons, rng)]
    return _truth(items, pairs, gaps, reasons, _chances(reasons, gaps, pairs, rng), rng)


def two_modes(n_reasons, decay, seed):
    """Two tables with like columns, of which the fit is not told which go together."""
    rng = np.random.default_rng([seed, n_reasons, int(10 * DECAYS[decay]), 2])
    items = _items(rng.standard_normal((_SOURCES + _TARGETS, len(_NUMBERS))), np.ones, rng)
    pairs = np.indices((_SOURCES, _TARGETS)).reshape(2, -1).T
    gaps = _gaps(items, rows := np.add(pairs, (0, _SOURCES)))[1]
    reasons = [_diagonal(each, gaps, decay, rng) for each in _chosen(n_reasons, rng)]
    labels = rng.random(len(pairs)) < _chances(reasons, gaps, rows, rng)

    def lost(reason, name, end):
        """The part of its alike pairs that are lost when one end takes a random item's value."""
        own, others = reason.alike(gaps), np.tile(rows, (20, 1))
        others[:, end] = rng.permutation(others[:, end])
        swapped = pd.concat([gaps] * 20, ignore_index=True).assign(**_gaps(items[[name]], others)[1])
        return 1 - (np.tile(own, 20) * reason.alike(swapped)).mean() / (own**2).mean()

    columns = {f"{mode}{name}": (name, end) for end, mode in enumerate(["", "target "]) for name in items}
    relevance = [{column: lost(each, *place) for column, place in columns.items()} for each in reasons]
    targets = items[_SOURCES:].add_prefix("target ").reset_index(drop=True)
    data = sca.PairData(items[:_SOURCES], pairs, labels, targets=targets)
    return Truth(data, pd.DataFrame(relevance, columns=list(columns), dtype=float))


def outside(n_reasons, decay, seed, power=2):
    """Outside the model: correlated and skewed numbers, uneven categories, and popularity with heavy tails,
    which multiplies the rate at which a pair meets."""
    rng = np.random.default_rng([seed, n_reasons, int(10 * DECAYS[decay]), 1])
    numbers = 0.55 * rng.standard_normal((_ITEMS, 1)) + 0.83 * rng.standard_normal((_ITEMS, len(_NUMBERS)))
    numbers[:, ::2] = np.exp(0.4 * numbers[:, ::2]) / 0.45
    items = _items(numbers, lambda count: np.linspace(1, 2.5, count), rng)
    pairs, gaps = _gaps(items)

    def reason(columns):
        weights = rng.uniform(0.7, 1.4, len(columns)) * [1 if name in _NUMBERS else 2 for name in columns]

        def alike(gaps, scale):
            distance = ((gaps[list(columns)].abs() * weights) ** power).sum(axis=1).to_numpy() ** (1 / power)
            return np.exp(-((scale * distance) ** (2 * DECAYS[decay])))

        return _scaled(alike, gaps, columns, rng)

    reasons, effects = [reason(each) for each in _chosen(n_reasons, rng)], 0.3 * rng.standard_t(4, _ITEMS)
    rate = _leak(reasons) + sum(-np.log1p(-each.strength * each.alike(gaps)) for each in reasons)
    return _truth(items, pairs, gaps, reasons, -np.expm1(-rate * np.exp(effects[pairs].sum(axis=1))), rng)


def city_block(n_reasons, decay, seed):
    """The same, with gaps that add up, as no metric's do."""
    return outside(n_reasons, decay, seed, power=1)


def multiplex(seed):
    return _bundled(sca.datasets.make_multiplex(seed=seed))


def blocks(seed):
    return _bundled(sca.datasets.make_blocks(_ITEMS, 3, 4, seed=seed))


def ratings(decay, seed):
    """All pairs of 40 items, rated with noise by one Euclidean metric on four of six columns."""
    rng = np.random.default_rng([seed, int(10 * DECAYS[decay])])
    items, pairs = rng.standard_normal((40, 6)), np.column_stack(np.triu_indices(40, 1))
    d = (items[pairs[:, 0]] - items[pairs[:, 1]])[:, :4] ** 2 @ rng.uniform(0.05, 0.3, 4)
    values = 1 + 6 * np.exp(-(d ** DECAYS[decay])) + rng.normal(0, 0.3, len(d))
    return sca.PairData.from_values(items, pairs, values, "rating")


def _diagonal(columns, gaps, decay, rng):
    weights, bias = rng.uniform(0.6, 1.6, len(columns)), rng.uniform(-2, 4)
    weights *= [1 if name in _NUMBERS else 4 for name in columns]

    def alike(gaps, scale):
        d = scale * (gaps[list(columns)] ** 2).to_numpy() @ weights
        return expit(bias - d ** DECAYS[decay]) / expit(bias)

    return _scaled(alike, gaps, columns, rng)


def _chances(reasons, gaps, pairs, rng):
    effects = rng.normal(0, _EFFECT_SD, pairs.max() + 1)
    none = (1 - _leak(reasons)) * np.prod([1 - each.strength * each.alike(gaps) for each in reasons], axis=0)
    return expit(logit(1 - none) + effects[pairs].sum(axis=1))


def _bundled(generated):
    items = pd.DataFrame(generated.data.features).rename(
        columns=lambda c: c if isinstance(c, str) else f"x{c}"
    )
    encoded = [pd.get_dummies(x) if x.dtype.kind in "OT" else x.to_frame() for _, x in items.items()]
    owners = np.repeat(items.columns, [each.shape[1] for each in encoded])
    first, second = np.hstack(encoded).astype(float)[np.array(np.triu_indices(len(items), 1))]

    def mean_alike(kept):
        gaps = (first - second) * kept
        d = np.einsum("pi,kij,pj->kp", gaps, generated.metrics, gaps)
        return expit(generated.params.bias - d).mean(axis=1)

    with_all = mean_alike(1)
    relevance = {name: 1 - with_all / mean_alike(owners != name) for name in items}
    return Truth(generated.data, pd.DataFrame(relevance))


def _items(numbers, frequencies, rng):
    items = pd.DataFrame(numbers, columns=_NUMBERS)
    for name, count in _LEVELS.items():
        chances = frequencies(count) / frequencies(count).sum()
        items[name] = [f"{name} {code}" for code in rng.choice(count, len(items), p=chances)]
    return items.assign(**{name: rng.random(len(items)) < 0.5 for name in _FLAGS})


def _gaps(items, pairs=None):
    """The pairs, by default all, and their differences; for a label, 1 if they differ."""
    pairs = np.column_stack(np.triu_indices(len(items), 1)) if pairs is None else pairs
    ends = {name: column.to_numpy()[pairs.T] for name, column in items.items()}
    return pairs, pd.DataFrame({n: b - a if n in _NUMBERS else 1.0 * (a != b) for n, (a, b) in ends.items()})


def _chosen(count, rng):
    return [_USES[j] for j in rng.permutation(len(_USES))[:count]]


def _leak(reasons):
    return _LEAK if reasons else 0.06


def _scaled(alike, gaps, columns, rng):
    """So that it finds 5 to 10% of the pairs alike, beyond any that share all its columns."""
    floor = (gaps[list(columns)] == 0).all(axis=1).mean()
    target = floor + (rng.uniform(0.002, 0.02) if floor else rng.uniform(0.05, 0.1))
    scale = np.exp(brentq(lambda x: alike(gaps, np.exp(x)).mean() - target, -8, 20))
    return _Reason(lambda gaps: alike(gaps, scale), rng.uniform(0.4, 0.8))


def _truth(items, pairs, gaps, reasons, chances, rng):
    relevance = [
        {name: 1 - each.alike(gaps).mean() / each.alike(gaps.assign(**{name: 0.0})).mean() for name in gaps}
        for each in reasons
    ]
    data = sca.PairData(items, pairs, rng.random(len(pairs)) < chances)
    return Truth(data, pd.DataFrame(relevance, columns=items.columns, dtype=float))
