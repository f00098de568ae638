"""Rows and parameters as the plain arrays that kernels take. What a model lacks is an empty array."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from sca_bayes.backend.params import Arrays, Params
from sca_bayes.data.layout import Layout
from sca_bayes.data.rows import Rows
from sca_bayes.lanes import LANES, helper, kernel

RUN = 128  # pairs at a time: few enough for every stage's working arrays to stay in the nearest cache


class Matrix(NamedTuple):
    """Dense; or, if `starts` has any entries, in compressed rows."""

    dense: np.ndarray
    starts: np.ndarray
    columns: np.ndarray
    cells: np.ndarray

    @classmethod
    def of(cls, matrix: Any, dtype: np.dtype) -> "Matrix":
        if sp.issparse(matrix):
            rows = sp.csr_array(matrix)
            parts = rows.indptr.astype(np.int64), rows.indices.astype(np.uint32), rows.data.astype(dtype)
            return cls(np.zeros((rows.shape[0], 0), dtype), *parts)
        dense = np.require(matrix, dtype, ["C", "W"])
        return cls(dense, np.zeros(0, np.int64), np.zeros(0, np.uint32), np.zeros(0, dtype))


class Packed(NamedTuple):
    """Rows in runs, each of one group. All of a run's pairs have a blank, or none. The last pads it."""

    runs: np.ndarray  # (runs, 3): the number of pairs, of imputations, and of the group
    order: np.ndarray  # (runs, RUN) places among the rows
    pairs: np.ndarray  # (runs, 2, RUN) rows of the values
    is_imputed: np.ndarray  # these two are for each row of the values
    owners: np.ndarray
    values: Matrix  # if dense, with at least LANES columns
    coordinates: Matrix
    squares: Matrix  # of sparse values
    products: Matrix  # their -2ab for each run, imputation and pair, which is far sparser than a - b
    columns: np.ndarray  # (runs, T, RUN)
    pooling: int


def packed(rows: Rows, has_diagonal: bool) -> Packed:
    kept = vars(rows).setdefault("packed", {})
    if has_diagonal not in kept:
        kept[has_diagonal] = pack(rows.layout, has_diagonal, rows.columns, rows.items.pooling)
    return kept[has_diagonal]


def pack(layout: Layout, has_diagonal: bool, columns: np.ndarray | None, pooling: int) -> Packed:
    if (key := ("packed", has_diagonal)) not in (shared := layout.derived):
        shared[key] = _without_columns(layout, has_diagonal)
    dtype = layout.values.dtype
    columns = np.zeros((0, 0), dtype) if columns is None else np.require(columns, dtype, ["C", "W"])
    return Packed._make((*shared[key], _by_run(columns, shared[key][1]), pooling))


def _in_runs(layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """The `runs` and the `order` of `Packed`."""
    kinds = 2 * layout.group + layout.has_blank
    order, sizes = np.argsort(kinds, kind="stable"), np.bincount(kinds)
    n_runs, stops = -(-sizes // RUN), np.cumsum(sizes)
    kind = np.arange(len(sizes)).repeat(n_runs)
    first = (stops - sizes)[kind] + RUN * (np.arange(len(kind)) - (np.cumsum(n_runs) - n_runs)[kind])
    counts = np.minimum(stops[kind] - first, RUN)
    runs = np.column_stack([counts, np.where(kind % 2, layout.copies, 1), kind // 2]).astype(np.int64)
    return runs, order.astype(np.uint32)[first[:, None] + np.minimum(np.arange(RUN), counts[:, None] - 1)]


def _without_columns(layout: Layout, has_diagonal: bool) -> tuple[Any, ...]:
    values, dtype, (runs, places) = layout.values, layout.values.dtype, _in_runs(layout)
    pairs = layout.pairs.take(places, axis=0).mT.astype(np.uint32, order="C")
    squares = products = np.zeros((0, 0))
    if sp.issparse(values) and has_diagonal:
        firsts, copies = pairs.repeat(runs[:, 1], axis=0), runs[:, 1]
        copy = np.arange(copies.sum()) - (np.cumsum(copies) - copies).repeat(copies)
        left, right = (firsts + layout.is_imputed[firsts] * copy[:, None, None]).swapaxes(0, 1)
        squares, products = values**2, -2 * values[left.ravel()].multiply(values[right.ravel()])
    elif not sp.issparse(values) and values.shape[1] < LANES:
        values = np.hstack([values, np.zeros((len(values), LANES - values.shape[1]), dtype)])
    matrices = (Matrix.of(each, dtype) for each in (values, layout.coordinates, squares, products))
    return (
        runs,
        places,
        pairs,
        layout.is_imputed.astype(np.uint32),
        layout.owners.astype(np.uint32),
        *matrices,
    )


@kernel
def _by_run(columns: np.ndarray, index: np.ndarray) -> np.ndarray:
    found = np.empty((len(index), columns.shape[1], RUN), columns.dtype)
    for run in range(len(index)):
        for p in range(RUN):
            for j in range(columns.shape[1]):
                found[run, j, p] = columns[index[run, p], j]
    return found


class Parts(NamedTuple):
    """The shared fields of `Params`, as views of one flat array."""

    bias: Any
    strength: Any
    leak: Any
    diagonal: Any
    factor: Any
    shift: Any
    coefficients: Any
    observation: Any
    position_scale: Any
    offset_loading: Any
    decay: Any


def shapes_of(params: Arrays) -> np.ndarray:
    """For each of the `Parts`, where it starts and stops in the flat array, and three lengths."""
    table, start = [], 0
    for name in Parts._fields:
        shape = (0, 0, 0) if (part := getattr(params, name)) is None else (*part.shape, 1, 1, 1)[:3]
        table.append((start, start := start + math.prod(shape), *shape))
    return np.array(table)


def flattened(params: Arrays, dtype: Any) -> np.ndarray:
    return np.concatenate(
        [x for name in Parts._fields if (x := getattr(params, name)) is not None], None, dtype=dtype
    )


def unflattened(flat: Any, like: Arrays, latents: Any = None) -> Any:
    """(..., n) arrays or tensors as `Params` of views, with the shapes of `like` after their leading axes."""
    parts, start = {}, 0
    for name in Parts._fields:
        if (part := getattr(like, name)) is not None:
            parts[name] = flat[..., start : (start := start + part.size)].reshape(
                (*flat.shape[:-1], *part.shape)
            )
    return Params(**parts, latents=latents)


@helper
def _matrix(flat: Any, shape: Any) -> Any:
    return flat[shape[0] : shape[1]].reshape(shape[2], shape[3])


@helper
def _cube(flat: Any, shape: Any) -> Any:
    return flat[shape[0] : shape[1]].reshape(shape[2], shape[3], shape[4])


@helper
def parts_of(flat: Any, shapes: Any) -> Parts:
    return Parts(
        flat[shapes[0, 0] : shapes[0, 1]],
        _matrix(flat, shapes[1]),
        flat[shapes[2, 0] : shapes[2, 1]],
        _matrix(flat, shapes[3]),
        _cube(flat, shapes[4]),
        _matrix(flat, shapes[5]),
        _matrix(flat, shapes[6]),
        _matrix(flat, shapes[7]),
        _matrix(flat, shapes[8]),
        _cube(flat, shapes[9]),
        flat[shapes[10, 0] : shapes[10, 1]],
    )
