"""Pairs worth scoring in a network too large to score whole.

They are near under a component, popular, close by in the network, or favoured by a covariate.
For an unseen item, they are also its lookalikes and their neighbours.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.neighbors import NearestNeighbors

from sca_bayes.analyse.effects import coefficient_draws
from sca_bayes.backend.params import Arrays
from sca_bayes.data.encode.encoding import stack_rows
from sca_bayes.data.encode.features import Basis
from sca_bayes.data.encode.missing import zero_blanks
from sca_bayes.data.graph import Graph
from sca_bayes.data.items import Items
from sca_bayes.posterior.draws import DrawReader
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict.typical import leading
from sca_bayes.predict.unseen.answers import Learned, learns
from sca_bayes.terms.pairs import Pairs

_DIMENSIONS = 48  # of the space that neighbours are sought in
_NEIGHBOURS = 20  # for each item and component; `scale search` measures the recall
_PARTNERS = 3
_SMALLEST_TIER = 400
_TREE_DIMENSIONS = 8  # above this, a tree is slower than matrix products
_WIDEST_STEP = 100  # neighbours of one item that a path may go on to
_PATHS_AT_ONCE = 2**22


def candidates(
    point: Posterior, group: int, items: Items, focus: np.ndarray, n_wanted: int
) -> Iterator[np.ndarray]:
    """(P, 2) rows in either order, with repeats, each pair touching an item of `focus`."""
    terms, every, items = point.terms[group], np.arange(len(items.ids)), items.in_group(group)
    ties, table_rows, in_items = point.groups.read_by(group), items.table_rows, items.rows_of_table()
    theta = DrawReader(point.draws, items.ids, point.items.seen_places[table_rows], True)[0]
    count, popularity = _NEIGHBOURS + 2 * -(-n_wanted // len(focus)), _popularity(point, group, items, theta)
    by_popularity, is_uneven = np.argsort(-popularity, kind="stable"), bool(np.ptp(popularity) > 0)
    sides = [(focus, by_popularity)]
    if (n_sources := items.space.n_sources) is not None:
        sides = [
            (focus[(focus < n_sources) == s], by_popularity[(by_popularity < n_sources) != s]) for s in (0, 1)
        ]

    values = zero_blanks(items.values)
    components = np.flatnonzero(point.active(group)).tolist()
    embeddings = (_embedding(values, theta, point.items.basis, k) for k in components)
    for points, shift in embeddings if components else [(np.zeros((len(every), 1)), np.zeros(1))]:
        for asking, among in sides:
            asking = by_popularity[np.isin(by_popularity, asking)]
            for sought in [points + shift, points - shift] if shift.any() else [points]:
                yield from _by_tiers(sought, points, asking, among, count, is_uneven)
    for asking, among in sides if is_uneven else []:
        popular = among[:_SMALLEST_TIER]
        asking = by_popularity[np.isin(by_popularity, asking)][: 4 * _SMALLEST_TIER]
        yield np.column_stack([np.repeat(asking, len(popular)), np.tile(popular, len(asking))])
    is_seen = point.items.seen_places[table_rows[focus]] >= 0
    if ties is not None and terms.from_graph.any() and is_seen.any():
        yield from _along_paths(ties.graph, items, table_rows, focus[is_seen], count)
    if learns(point) and not is_seen.all():
        company = Learned.of(point).company(point.level(group))
        for part in np.array_split(unseen := focus[~is_seen], 1 + len(unseen) // _SMALLEST_TIER):
            sources, targets = _largest_in_rows(company.around(items, part), 5 * count).nonzero()
            yield np.column_stack([part[sources], in_items[targets]])
    yield from _by_covariates(point, group, items, focus, 5 * count)


def _popularity(point: Posterior, group: int, items: Items, theta: Arrays) -> np.ndarray:
    """What each item adds to its pairs' log odds: by its effects, and by terms such as its traits."""
    space, terms, every = items.space, point.terms[group], np.arange(items.space.n_items)
    offsets = theta.item_offsets(group)
    total = np.zeros(len(every)) if offsets is None else offsets.sum(axis=1, dtype=np.float64)
    if theta.coefficients is None or terms.from_graph.all():
        return total
    slopes = theta.coefficients[group, : len(terms)]
    for mode, own in enumerate(np.split(every, [space.n_sources] if space.n_sources else [])):
        others = np.setdiff1d(every, own) if space.two_mode else own
        found = np.zeros((_PARTNERS, len(own)))
        for shifts, place in zip(found, np.linspace(0, len(others) - 1, _PARTNERS).astype(int)):
            rows = np.column_stack([own, np.where(own == others[place], others[place - 1], others[place])])
            for order in (1, -1) if space.directed else (-1 if mode else 1,):
                parts = np.array_split(rows[:, ::order], 1 + len(rows) // 2**16)
                shifts += np.concatenate(
                    [terms.plain_columns(Pairs.of(items, point.groups, group, p)) @ slopes for p in parts]
                )
        # The median keeps what is the item's own, and drops what it has with one partner. Both ends count.
        total[own] += (1 if space.directed else 2) * np.median(
            found - found.mean(axis=1, keepdims=True), axis=0
        )
    return total


def _by_covariates(
    point: Posterior, group: int, items: Items, focus: np.ndarray, count: int
) -> Iterator[np.ndarray]:
    """For each item, the pairs that a covariate favours most; and any that were given with the question."""
    table, in_items = point.items, items.rows_of_table()
    slopes = dict(zip(point.terms[group].labels(), coefficient_draws(point, group, every=True)[1][0]))
    own, first_target = items.table_rows[focus], table.space.n_sources or 0
    for name in point.terms.covariates_in_use(table.covariates):
        if name in items.amendments:
            rows = items.space.rows(items.amendments[name].keys)
            yield from np.array_split(rows[np.isin(rows, focus).any(axis=1)], 1 + len(rows) // 2**18)
        matrix, slope = table.covariates[name], slopes.get(("Covariates", name))
        views = [(matrix, 0, first_target)]
        if table.space.directed or table.space.two_mode:
            views.append((sp.csr_array(matrix.T) if sp.issparse(matrix) else matrix.T, first_target, 0))
        for view, start, other_start in views:
            asking = own[(own >= start) & (own < start + view.shape[0])]
            n_cells = view.nnz if sp.issparse(view) else len(asking) * view.shape[1]
            for part in np.array_split(asking, 1 + n_cells // _PATHS_AT_ONCE):
                for sign in (1, -1) if slope is None else (np.sign(slope),):
                    first, second = _largest_cells(sign * view[part - start], count)
                    yield in_items[np.column_stack([part[first], second + other_start])]


def _largest_cells(block: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    if sp.issparse(block):
        return (_largest_in_rows(block, count) > 0).nonzero()
    columns = np.argpartition(-block, min(count, block.shape[1]) - 1, axis=1)[:, :count]
    return np.repeat(np.arange(len(block)), columns.shape[1]), columns.ravel()


def _embedding(values: Any, theta: Arrays, basis: Basis | None, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Points whose squared distances are nearly component k's, in few dimensions; and its shift there."""
    shift = np.zeros((1, values.shape[1]), values.dtype) if theta.shift is None else theta.shift[k][None]
    values = stack_rows([values, sp.csr_array(shift) if sp.issparse(values) else shift])
    parts = [] if theta.position_scale is None else [np.pad(theta.positions()[..., k], [(0, 1), (0, 0)])]
    if theta.factor is not None:
        parts.append((values if basis is None else basis.project(values)) @ theta.factor[k])
    if theta.diagonal is not None:
        scaled = values @ sp.diags_array(np.sqrt(theta.diagonal[k]))
        parts.append(leading(scaled, min(_DIMENSIONS, *scaled.shape)) if sp.issparse(scaled) else scaled)
    points = np.hstack(parts)
    points, shift = points[:-1] - points[:-1].mean(axis=0), points[-1] * shift.any()
    variances, axes = np.linalg.eigh(points.T @ points)
    needed = 1 + np.searchsorted(np.cumsum(variances[::-1]), 0.98 * variances.sum())
    axes = axes[:, ::-1][:, : min(needed, _DIMENSIONS)]
    return points @ axes, shift @ axes


def _by_tiers(
    sought: np.ndarray, points: np.ndarray, asking: np.ndarray, among: np.ndarray, count: int, tiers: bool
) -> Iterator[np.ndarray]:
    """Popularity can outweigh distance, so search again among ever more popular items, and further."""
    sizes, everyone_asks = [len(among)], len(asking) >= len(among)
    while tiers and sizes[-1] > _SMALLEST_TIER:
        sizes.append(max(sizes[-1] // 3, _SMALLEST_TIER))
    for level, size in enumerate(sizes if len(asking) else []):
        queries = asking[: sizes[level - 1]] if everyone_asks and level else asking
        yield from _neighbours(
            sought, points, queries, among[:size], min(int(count * 1.6**level), 10 * count)
        )


def _neighbours(
    sought: np.ndarray, points: np.ndarray, queries: np.ndarray, among: np.ndarray, count: int
) -> Iterator[np.ndarray]:
    algorithm = "kd_tree" if points.shape[1] <= _TREE_DIMENSIONS else "brute"
    index = NearestNeighbors(n_neighbors=min(count + 1, len(among)), algorithm=algorithm).fit(points[among])
    for part in np.array_split(queries, min(-(-len(queries) * count // 2**20), len(queries))):
        found = among[index.kneighbors(sought[part], return_distance=False)]
        yield np.column_stack([np.repeat(part, found.shape[1]), found.ravel()])


def _along_paths(
    graph: Graph, items: Items, table_rows: np.ndarray, focus: np.ndarray, count: int
) -> Iterator[np.ndarray]:
    """Each item's neighbours, whose arcs may be returned, and the items with most short paths to it."""
    in_items = items.rows_of_table()
    step = _largest_in_rows(
        sp.csr_array(sp.diags_array(1 / np.maximum(graph.degree, 1)) @ graph.neighbours), _WIDEST_STEP
    )
    work = (graph.neighbours @ np.diff(step.indptr))[table_rows[focus]].sum()
    for part in np.array_split(focus, min(1 + int(work) // _PATHS_AT_ONCE, len(focus))):
        first = graph.neighbours[table_rows[part]]
        reach = _largest_in_rows(first @ step, count)
        for paths in (first, _largest_in_rows(reach @ step, count) if items.space.two_mode else reach):
            sources, targets = paths.nonzero()
            yield np.column_stack([part[sources], in_items[targets]])


def _largest_in_rows(matrix: sp.csr_array, count: int) -> sp.csr_array:
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    order = np.lexsort([-matrix.data, rows])
    kept = order[np.arange(len(order)) - matrix.indptr[rows] < count]
    return sp.csr_array((matrix.data[kept], (rows[kept], matrix.indices[kept])), matrix.shape)
