"""What a graph statistic usually is: given the ends' degrees, in its wave, and where ties are unknown."""

from collections.abc import Callable

import numpy as np

from sca_bayes.terms.pairs import Pairs

_PAIRS = 2000

Columns = dict[str, np.ndarray]
_FITTED_PAIRS = 200_000  # ample for a few slopes


def with_unknown_ties(columns: Callable[[Pairs], Columns], pairs: Pairs, are_sums: bool = True) -> Columns:
    """The graph shows an unknown tie as none, so an item that was not surveyed would look friendless.

    As far as the ends' ties are unknown, a pair gets the usual value. A sum lacks that part already.
    """
    found = columns(pairs)
    if pairs.read.coverage is None:
        return found
    known, usual = known_share(pairs), _usual(columns, pairs)
    return {name: (x if are_sums else known * x) + (1 - known) * usual[name] for name, x in found.items()}


def within_wave(columns: Callable[[Pairs], Columns], pairs: Pairs, found: Columns) -> Columns:
    """Statistics of an earlier wave less their usual values there; those of a network itself, as they are.

    That a pair with more shared neighbours is likelier to tie does not mean that a denser wave is followed by
    a denser one still. Left as they are, such columns carry any growth on, and simulated futures fill up.
    """
    return {name: x - _usual(columns, pairs)[name] for name, x in found.items()} if pairs.earlier else found


def known_share(pairs: Pairs) -> np.ndarray:
    """(P,): the product of the shares of the two ends' ties that were observed."""
    coverage = pairs.read.coverage
    return np.ones(len(pairs)) if coverage is None else coverage[:, pairs.rows].mean(axis=0).prod(axis=1)


def _usual(columns: Callable[[Pairs], Columns], pairs: Pairs) -> dict[str, float]:
    """Means over random pairs, of which those count most whose ends' ties are known."""
    ties = pairs.read
    if columns not in ties.derived:
        included = np.full(ties.space.n_items, True) if ties.included is None else ties.included
        space = ties.space.among(included)
        ranks = np.random.default_rng(0).choice(space.count, min(space.count, _PAIRS), replace=False)
        rows = np.flatnonzero(included)[space.rows(space.keys_by_rank(ranks))]
        sample = pairs.others(rows).take(slice(None), ties.graph)
        weights = ties.is_present(sample.rows) * known_share(sample) ** 2 + 1e-9
        ties.derived[columns] = {n: float(np.average(x, weights=weights)) for n, x in columns(sample).items()}
    return ties.derived[columns]


def degree_columns(pairs: Pairs) -> np.ndarray:
    """(P, B): each is a sum of one number for each end, so item effects can make up for any mix of them.

    A link's statistic is made without the link, so its ends look one link less busy than they are. Item
    effects know how busy they really are, and the gap between the two would give the label away.
    """
    graph = pairs.graph

    def by_item() -> np.ndarray:
        degrees = np.array([graph.arcs.sum(axis=axis) for axis in (0, 1)[: 1 + pairs.directed]])
        if (coverage := pairs.read.coverage) is not None:
            known = coverage[::-1][: len(degrees)]
            degrees = degrees + (1 - known) * degrees.sum() / known.sum()
        return np.column_stack([bend(degree) for degree in degrees for bend in (np.sqrt, np.log1p)])

    source, target = graph.remember("degree columns", by_item)[pairs.rows.T]
    return np.hstack([source, target]) if pairs.directed or pairs.two_mode else source + target


def remove_trends(columns: list[np.ndarray], has_trend: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Replaces those of the T `columns` by their residuals, and returns the (B, T) least-squares slopes."""
    step = 1 + len(degrees) // _FITTED_PAIRS
    slopes = np.zeros((degrees.shape[1], len(columns)), degrees.dtype)
    x = degrees[::step].astype(np.float64)
    for j in np.flatnonzero(has_trend).tolist():
        y = columns[j][::step].astype(np.float64)
        slopes[:, j] = np.linalg.lstsq(x - x.mean(axis=0), np.nan_to_num(y - np.nanmean(y)), rcond=1e-3)[0]
        columns[j] = columns[j] - degrees @ slopes[:, j]
    return slopes
