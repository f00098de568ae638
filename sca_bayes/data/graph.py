"""A network's links as sparse matrices, and sums over its short paths at a cost that hubs cannot blow up."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from sca_bayes.lanes import kernel

T = TypeVar("T")

_WIDEST_STEP = 400  # a path through an item with more neighbours than this follows an even sample of them


def adjacency(rows: np.ndarray, n_items: int) -> Any:
    """A 0/1 CSR matrix with sorted indices."""
    cells = np.ones(len(rows), np.float32), tuple(rows.T.astype(np.int32))
    matrix = sp.csr_array(cells, shape=(n_items, n_items))
    matrix.data[:] = 1
    return matrix


class Graph:
    """Training links between the N rows of a fit's table.

    Attributes:
        neighbours: (N, N) symmetric CSR matrix of 0 and 1.
        degree: (N,) numbers of neighbours.
    """

    def __init__(self, links: np.ndarray, n_items: int, directed: bool) -> None:
        self._links, self._directed = links, directed
        self.neighbours = adjacency(np.concatenate([links, links[:, ::-1]]), n_items)
        self.degree = np.diff(self.neighbours.indptr)
        self._remembered: dict[Hashable, Any] = {}

    @cached_property
    def arcs(self) -> Any:
        """(N, N) CSR matrix with a row per source. Without direction it is `neighbours`."""
        return adjacency(self._links, len(self.degree)) if self._directed else self.neighbours

    def remember(self, key: Hashable, make: Callable[[], T]) -> T:
        """`make()`, worked out once for this graph however many batches of pairs ask."""
        if key not in self._remembered:
            self._remembered[key] = make()
        return self._remembered[key]

    def spread(self, values: np.ndarray, steps: int) -> np.ndarray:
        """(N, m) values after each item has `steps` times mixed its own with its neighbours'."""
        weight = (1 / np.sqrt(self.degree + 1, dtype=np.float32))[:, None]
        for _ in range(steps):
            values = weight * values
            values += self.neighbours @ values
            values *= weight
        return values

    def three_step_paths(self, rows: np.ndarray) -> np.ndarray:
        """For (P, 2) rows, the sum over paths m - u - v - n of 1 / sqrt(degree of u × degree of v)."""
        rank = self.degree.astype(np.int64) * len(self.degree) + np.arange(len(self.degree))
        larger, smaller = np.where(rank[rows[:, :1]] > rank[rows[:, 1:]], rows, rows[:, ::-1]).T
        order, out = np.argsort(larger, kind="stable"), np.empty(len(rows))
        weights = 1 / np.sqrt(np.maximum(self.degree, 1))
        starts, others = self.neighbours.indptr, self.neighbours.indices
        out[order] = _three_steps(starts, others, weights, larger[order], smaller[order])
        return out


def shared(first: Any, second: Any, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each (m, n), the sum of `weights` over the columns that are in both first[m] and second[n]."""
    rows = np.ascontiguousarray(rows, dtype=np.int64)
    return _shared(first.indptr, first.indices, second.indptr, second.indices, weights.astype(float), rows)


@kernel
def _shared(starts_a: Any, columns_a: Any, starts_b: Any, columns_b: Any, weights: Any, rows: Any) -> Any:
    out = np.zeros(len(rows))
    for p in range(len(rows)):
        a = columns_a[starts_a[rows[p, 0]] : starts_a[rows[p, 0] + 1]]
        b = columns_b[starts_b[rows[p, 1]] : starts_b[rows[p, 1] + 1]]
        short, long = (a, b) if len(a) < len(b) else (b, a)
        at = 0
        for column in short:
            if len(long) > 16 * len(short):
                at = np.searchsorted(long, column)
            while at < len(long) and long[at] < column:
                at += 1
            if at < len(long) and long[at] == column:
                out[p] += weights[column]
    return out


@kernel
def _three_steps(starts: Any, others: Any, weights: Any, sources: Any, targets: Any) -> Any:
    """Two steps out from each source once, then one step back from each of its targets."""
    out, reach, stamp = np.zeros(len(sources)), np.zeros(len(weights)), np.full(len(weights), -1)
    for p in range(len(sources)):
        m = sources[p]
        if p == 0 or m != sources[p - 1]:
            for u in others[starts[m] : starts[m + 1]]:
                stride = 1 + (starts[u + 1] - starts[u] - 1) // _WIDEST_STEP
                for at in range(starts[u] + m % stride, starts[u + 1], stride):
                    v = others[at]
                    reach[v] = stride * weights[u] + (reach[v] if stamp[v] == m else 0.0)
                    stamp[v] = m
        for v in others[starts[targets[p]] : starts[targets[p] + 1]]:
            if stamp[v] == m:
                out[p] += reach[v] * weights[v]
    return out


def unit_rows(values: Any) -> Any:
    if sp.issparse(values):
        return sp.csr_array(sp.diags_array(1 / np.sqrt((values * values).sum(axis=1)).clip(1e-12)) @ values)
    return values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-12)


def row_products(first: Any, second: Any, rows: np.ndarray) -> np.ndarray:
    """first[m] · second[n] for each (m, n), without a (pairs, width) array. Both may be CSR."""
    if sp.issparse(first):
        order, out = np.argsort(rows[:, 0], kind="stable"), np.empty(len(rows), first.dtype)
        parts = [(each.indptr, each.indices, each.data) for each in (first, second)]
        out[order] = _sparse_products(*parts, first.shape[1], rows[order].astype(np.int64))
        return out
    pieces = np.array_split(rows, 1 + len(rows) * first.shape[1] // 2**16)
    return np.concatenate([np.einsum("pj,pj->p", first[m], second[n]) for m, n in (p.T for p in pieces)])


@kernel
def _sparse_products(first: Any, second: Any, width: int, rows: Any) -> Any:
    """Each first row is spread out once, for all of its pairs."""
    out, dense, m = np.zeros(len(rows)), np.zeros(width), -1
    for p in range(len(rows)):
        if rows[p, 0] != m:
            if m >= 0:
                dense[first[1][first[0][m] : first[0][m + 1]]] = 0
            m = rows[p, 0]
            dense[first[1][first[0][m] : first[0][m + 1]]] = first[2][first[0][m] : first[0][m + 1]]
        for at in range(second[0][rows[p, 1]], second[0][rows[p, 1] + 1]):
            out[p] += dense[second[1][at]] * second[2][at]
    return out
