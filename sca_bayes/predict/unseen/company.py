"""What a network suggests about an item whose own ties are unknown, from its features."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from sca_bayes.data.graph import row_products, unit_rows
from sca_bayes.data.items import Items
from sca_bayes.data.pairs import compact
from sca_bayes.data.ties import Ties
from sca_bayes.predict.unseen.profiles import Profiler
from sca_bayes.terms.closure import walk_sketch

BOTH = 2  # which end is new: the source, 0; the target, 1; or this

_FLOOR = 0.05  # of the mean value, below which a vote is as good as none


class Company:
    """One network among the `kept` items of a fit's table.

    An item's *place* is where walks from it end. A new item's is predicted from its features, as is its
    popularity. Its *lookalikes* are kept items that resemble it, and their ties *vote* for its own.
    """

    def __init__(self, table: Items, ties: Ties, kept: np.ndarray) -> None:
        self._table, self._ties, self._space = table, ties, table.space
        self._kept = kept if ties.present is None else kept & ties.present
        self._by_mode = [rows[self._kept[rows]] for rows in table.seen_by_mode]
        self._is_listed = self._kept[ties.pairs].all(axis=1)
        self._graph = ties.graph_of(ties.pairs[self._is_listed & ties.is_tie])
        count = None if table.directions is None else table.directions.shape[1] // len(self._by_mode)
        known = self._places, self._popularity
        profilers = [Profiler(table.weighted_values, rows, count, *known) for rows in self._by_mode]
        self._profilers = profilers[0], profilers[-1]  # by end

    def columns(self, items: Items, pairs: np.ndarray, new_end: int, known: dict[Any, Any]) -> list[Any]:
        """(P,) numbers for (P, 2) rows of the items. An end that is not new is one of the table's.

        `known` holds the lookalikes that have been found for these items so far.
        """
        rows, places = zip(*(compact(end, len(items.ids)) for end in pairs.T))
        weighted, ends = [items.weighted(items.values[each]) for each in rows], np.column_stack(places)
        profiles = [profiler(each) for profiler, each in zip(self._profilers, weighted)]
        expected = [each.popularity[at].T for each, at in zip(profiles, places)]
        is_symmetric = new_end == BOTH and not (self._space.directed or self._space.two_mode)
        columns = [*(expected[0] + expected[1])] if is_symmetric else [*expected[0], *expected[1]]
        if not self._space.two_mode:
            cosines = row_products(weighted[0], weighted[1], ends)
            columns += [cosines, np.sqrt(cosines.clip(0))]
            columns.append(row_products(profiles[0].traits, profiles[1].traits, ends))

        def lookalikes(end: int) -> list[Any]:
            return self._lookalikes(end, rows[end], weighted[end], known.setdefault(end, {}))

        if new_end == BOTH:
            columns += _products(profiles[0].place, profiles[1].place, ends)
            for first, second in zip(lookalikes(0), lookalikes(1)):
                columns.append(row_products(first @ self._places, second @ self._places, ends))
                votes = self._votes(first, lambda cells: row_products(cells, second, ends))  # noqa: B023
                if not self._space.two_mode:
                    votes.append(row_products(first, second, ends) * len(self._by_mode[0]))
                columns += _bent(votes, first.sum(axis=1)[ends[:, 0]] * second.sum(axis=1)[ends[:, 1]])
            return columns

        others, own = items.table_rows[rows[1 - new_end]], profiles[new_end]
        across = ends[:, :: -1 if new_end else 1]
        in_table = across[:, 0], others[across[:, 1]]
        columns += _products(own.place, self._places[others], across)
        columns += [row_products(own.traits, each[others], across) for each in self._surroundings[new_end]]
        columns += [bend for x in self._popularity[in_table[1]].T for bend in (x, np.exp(x / 2))]
        columns.append(self._graph.degree[in_table[1]] == 0)
        for weights in lookalikes(new_end):
            columns.append(row_products(weights @ self._places, self._places[others], across))
            votes = self._votes(weights, lambda cells: _sorted(cells)[in_table])
            votes.append(
                row_products(weights @ self._graph.neighbours, self._step[others], across) / self._mean
            )
            votes.append(_sorted(weights)[in_table] * len(self._by_mode[0]))
            columns += _bent(votes, weights.sum(axis=1)[across[:, 0]])
        return columns

    def around(self, items: Items, rows: np.ndarray) -> Any:
        """(rows, N) CSR weights of these items' lookalikes, and of the lookalikes' neighbours."""
        ends, found = rows >= (items.space.n_sources or len(items.ids)), []
        for end in np.unique(ends).tolist():  # the rows are sorted, so targets come last
            own = rows[ends == end]
            first, second = self._lookalikes(end, own, items.weighted(items.values[own]), {})
            found.append(first + second + (first + second) @ self._graph.neighbours)
        return sp.csr_array(sp.vstack(found))

    @cached_property
    def _matrices(self) -> list[tuple[Any, Any]]:
        """Sparse values from 0 to 1 and numbers of judgements; by source, and with direction by target."""
        ties = self._ties
        values = ties.observation.as_predictor(ties.labels.astype(np.float32))
        values = (values - values.min()) / (np.ptp(values) or 1)
        # Of a list of links, the unlisted pairs are known too, so the listed non-links say nothing more.
        chosen = self._is_listed & (values > 0) if ties.rest else self._is_listed
        where, shape = tuple(ties.pairs[chosen].T.astype(np.int32)), (self._space.n_items,) * 2
        both = [sp.csr_array((x, where), shape) for x in (values[chosen], np.ones_like(values[chosen]))]
        if self._space.directed:
            return [(both[0], both[1]), (sp.csr_array(both[0].T), sp.csr_array(both[1].T))]
        return [(both[0] + both[0].T, both[1] + both[1].T)]

    @cached_property
    def _judged(self) -> np.ndarray:
        """(directions, N): how many of each item's pairs are known."""
        ties, n_sources = self._ties, self._space.n_sources or 0
        if not ties.rest:
            return np.array([counts.sum(axis=1) for _, counts in self._matrices])
        partners = np.where(
            np.arange(len(self._kept)) < n_sources, len(self._by_mode[-1]), len(self._by_mode[0])
        )
        coverage = np.ones((2, 1)) if ties.coverage is None else ties.coverage
        return ties.rest * partners * self._kept * coverage[: len(self._matrices)]

    @cached_property
    def _mean(self) -> float:
        return max(float(self._matrices[0][0].sum()), 1.0) / max(self._judged[0].sum(), 1.0)

    @cached_property
    def _popularity(self) -> np.ndarray:
        """(N, directions) logs of an item's total over that of a usual item with as many known pairs."""
        totals = np.array([values.sum(axis=1) for values, _ in self._matrices])
        logs = np.log((totals + 1) / (self._mean * self._judged + 1)).T
        for rows in filter(
            len, self._by_mode
        ):  # or the level of the kept items would tell that of the hidden
            logs[rows] -= logs[rows].mean(axis=0)
        return logs

    @cached_property
    def _places(self) -> np.ndarray:
        """Not centred, so that a doubtful prediction points between the communities, and not at one."""
        return walk_sketch(self._graph)

    @cached_property
    def _step(self) -> Any:
        """It takes means over neighbours."""
        shares = 1 / self._graph.degree.clip(1).astype(np.float32)
        return sp.csr_array(sp.diags_array(shares) @ self._graph.neighbours)

    @cached_property
    def _surroundings(self) -> list[list[np.ndarray]]:
        """For each new end, the mean traits of each item's neighbours, and of theirs."""
        found = []
        for profiler in self._profilers[: len(self._by_mode)]:
            near = self._step @ profiler.traits(self._table.weighted_values)
            found.append([unit_rows(near)] + [unit_rows(self._step @ near)] * (not self._space.two_mode))
        return [found[0], found[-1]]

    def _lookalikes(self, end: int, rows: np.ndarray, weighted: Any, known: dict[int, Any]) -> list[Any]:
        """For each kind, (rows, N) CSR weights."""
        if missing := [place for place, row in enumerate(rows.tolist()) if row not in known]:
            known.update(
                zip(rows[missing].tolist(), zip(*self._profilers[end].lookalikes(weighted[missing])))
            )
        weights, chosen = (np.stack(each, axis=1) for each in zip(*(known[row] for row in rows.tolist())))
        starts, shape = (
            np.arange(len(rows) + 1, dtype=np.int32) * chosen.shape[2],
            (len(rows), len(self._kept)),
        )
        return [sp.csr_array((x.ravel(), at.ravel(), starts), shape) for x, at in zip(weights, chosen)]

    def _votes(self, weights: Any, at_other_end: Callable[[Any], np.ndarray]) -> list[np.ndarray]:
        """By direction, the mean value between the lookalikes and the other end, over that of all pairs."""
        return [
            (at_other_end(weights @ values) / self._mean + _FLOOR)
            / ((self._ties.rest or at_other_end(weights @ counts)) + _FLOOR)
            for values, counts in self._matrices
        ]


def _bent(votes: list[np.ndarray], cast: np.ndarray) -> list[np.ndarray]:
    """An empty row has no lookalikes to `cast` its weight, and gets the mean vote, which is 1."""
    votes = [vote + (1 - cast).clip(0) for vote in votes]
    return [bend for vote in votes for bend in (np.log(vote + _FLOOR), np.sqrt(vote))]


def _products(first: np.ndarray, second: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    return [row_products(first, second, rows), row_products(unit_rows(first), unit_rows(second), rows)]


def _sorted(matrix: Any) -> Any:
    """So that a cell is found by bisection."""
    matrix.sum_duplicates()
    return matrix
