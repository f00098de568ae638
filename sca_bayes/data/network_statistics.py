"""Summaries of a network that has any labels on the training pairs."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra

from sca_bayes.data.graph import adjacency, shared
from sca_bayes.data.groups import Groups
from sca_bayes.data.items import Items
from sca_bayes.data.pairs import distinct

_STEPS = 2_000_000  # starting items × training pairs, in a search of the whole network
_FEWEST_STARTS = 10

Named = dict[str, float]


class Statistics:
    """Undefined ones are NaN. In a large network, searches start from one fixed sample of the items."""

    def __init__(self, table: Items, groups: Groups, group: int) -> None:
        self._items, self._ties, self._earlier = table, groups[group], groups.earlier(group)
        self._space, self._rows, items = table.space, self._ties.pairs, table.seen_by_mode[0]
        count = max(_STEPS // len(self._rows), _FEWEST_STARTS)
        self.starts = np.sort(np.random.default_rng(0).permutation(items)[:count])
        self.is_sampled = len(self.starts) < len(items)

    def of_pairs(self, labels: np.ndarray) -> Named:
        """Those that count pairs one by one, overall or by item."""
        observation = self._ties.observation
        found = self._degrees(observation.ties(labels)) if observation.has_natural_ties else {}
        return self._values(labels) | found | (self._turnover(labels) if self._earlier else {})

    def _turnover(self, labels: np.ndarray) -> Named:
        """Since the wave before, among the pairs that both waves observed."""
        n_before, was_tie = self._before
        kept, formed = (labels[was_tie == side].sum() for side in (1, 0))
        jaccard = kept / max(n_before + formed, 1)
        return {"ties formed": formed, "ties dissolved": n_before - kept, "Jaccard index": jaccard}

    @cached_property
    def _before(self) -> tuple[int, np.ndarray]:
        last = self._earlier[-1]
        return np.sum(~np.isnan(self._ties.values(self._space.rows(last.link_keys)))), last.values(self._rows)

    def of_structure(self, labels: np.ndarray) -> Named:
        """Those that depend on how pairs combine."""
        observation = self._ties.observation
        if not observation.has_natural_ties:
            return self._dependence(observation.values(labels))
        links = self._links(observation.ties(labels))
        arcs = adjacency(links if self._space.directed else _both_ways(links), self._space.n_items)
        closure = self._four_cycles(arcs) if self._space.two_mode else self._triangles(arcs, links)
        seen = self._items.seen  # the table may have far more items than the pairs touch
        steps = dijkstra(arcs[seen][:, seen], indices=np.searchsorted(seen, self.starts), unweighted=True)
        lengths = steps[np.isfinite(steps) & (steps > 0)]
        return closure | {
            "path length": _ratio(lengths.sum(), len(lengths)),
            "connected pairs": len(lengths) / (steps.size - len(steps)),
        }

    def _links(self, is_tie: np.ndarray) -> np.ndarray:
        return self._space.rows(distinct(self._space.keys(self._rows[is_tie])))

    def _roles(
        self, plain: str, sender: str, receiver: str, target: str
    ) -> dict[str, tuple[slice, np.ndarray]]:
        """By name, the ends of a pair that have a role, and the items that can have it."""
        by_mode = self._items.seen_by_mode
        if self._space.two_mode:
            sender, receiver = plain, target
        elif not self._space.directed:
            return {plain: (slice(0, 2), by_mode[0])}
        return {sender: (slice(0, 1), by_mode[0]), receiver: (slice(1, 2), by_mode[-1])}

    def _degrees(self, is_tie: np.ndarray) -> Named:
        links, n_items = self._links(is_tie), self._space.n_items
        found = {"density": is_tie.sum() / (is_tie.sum() + (~is_tie).sum() / self._ties.non_link_rate)}
        roles = self._roles("degree", "out-degree", "in-degree", "target degree")
        for name, (ends, items) in roles.items():
            degree = np.bincount(links[:, ends].ravel(), minlength=n_items)[items]
            found |= {f"{name} sd": degree.std(), f"largest {name}": degree.max()}
        return found | {"isolates": len(self._items.seen) - len(distinct(links))}

    def _values(self, labels: np.ndarray) -> Named:
        observation = self._ties.observation
        if observation.is_binary:
            return {}
        values = observation.values(labels)
        found = {"mean": values.mean(), "sd": values.std()} | observation.statistics(labels)
        for name, (ends, _) in self._roles(
            "item mean", "sender mean", "receiver mean", "target mean"
        ).items():
            items = self._rows[:, ends]
            totals = np.bincount(items.ravel(), np.repeat(values, items.shape[1]))
            sizes = np.bincount(items.ravel())
            found[f"{name} sd"] = (totals[sizes > 0] / sizes[sizes > 0]).std()
        return found

    def _triangles(self, arcs: Any, links: np.ndarray) -> Named:
        """With direction, a partner of the arc m → n is an item on a path m → u → n."""
        into = sp.csr_array(arcs.T)
        partners, mutual = shared(arcs, into, np.ones(arcs.shape[0]), links), arcs.multiply(into).nnz
        two_paths = np.diff(arcs.indptr).astype(float) @ np.diff(into.indptr) - mutual
        return ({"reciprocity": _ratio(mutual, arcs.nnz)} if self._space.directed else {}) | {
            "transitivity": _ratio(partners.sum() * (1 if self._space.directed else 2), two_paths),
            "shared partners": _ratio(partners.sum(), len(links)),
            "links without a partner": _ratio((partners == 0).sum(), len(links)),
        }

    def _four_cycles(self, arcs: Any) -> Named:
        """Two modes have no triangles. A path item - target - item - target can close instead."""
        common = sp.coo_array(arcs[self.starts] @ arcs)
        is_other = self.starts[common.row] != common.col
        counts, degrees = common.data[is_other].astype(float), np.diff(arcs.indptr)[common.col[is_other]]
        return {
            "four-cycle closure": _ratio(counts @ (counts - 1), counts @ (degrees - 1)),
            "shared partners": _ratio(counts.sum(), len(counts)),
        }

    @cached_property
    def _cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct pairs, and each training pair's place among them."""
        keys, places = np.unique(self._space.keys(self._rows), return_inverse=True)
        return self._space.rows(keys), places

    def _dependence(self, values: np.ndarray) -> Named:
        """Mean products of standardised values over the pairs, triangles or four-cycles that have them."""
        (rows, places), n_items = self._cells, self._space.n_items
        values = np.bincount(places, values) / np.bincount(places)
        values = (values - values.mean()) / (values.std() or np.nan)
        if not self._space.directed:
            rows, values = _both_ways(rows), np.tile(values, 2)

        def sums(cells: np.ndarray) -> Named:
            matrix = sp.csr_array((cells, tuple(rows.T)), (n_items, n_items))
            first = matrix[self.starts]
            if self._space.two_mode:  # less the walks that come back to an item or a target
                squares = first.power(2)
                repeats = (squares @ matrix.power(2)).sum() + (squares.sum(axis=1) ** 2).sum()
                return {
                    "four-cycle closure": (first @ matrix).power(2).sum() - repeats + first.power(4).sum()
                }
            mutual = {"reciprocity": matrix.multiply(matrix.T).sum()} if self._space.directed else {}
            return mutual | {"transitivity": (first @ matrix).multiply(first).sum()}

        counts = sums(np.ones(len(values)))
        return {name: _ratio(total, counts[name]) for name, total in sums(values).items()}


def _both_ways(rows: np.ndarray) -> np.ndarray:
    return np.concatenate([rows, rows[:, ::-1]])


def _ratio(total: Any, count: Any) -> float:
    return float(total / count) if count > 0 else np.nan
