"""Products of a matrix with columns that come in whole lanes."""

from typing import Any

import numpy as np

from sca_bayes.backend.kernels.packing import Matrix
from sca_bayes.lanes import LANES, helper, inner, load, store


@inner
def add_sparse_times(matrix: Matrix, first: int, count: int, v: Any, out: Any) -> None:
    """out[:count] += matrix[first : first + count] @ v."""
    width, starts, columns, cells = v.shape[1], matrix.starts, matrix.columns, matrix.cells
    for row in range(count):
        for lane in range(0, width, LANES):
            found = load(out, row * width + lane)
            for i in range(np.uint64(starts[first + row]), np.uint64(starts[first + row + 1])):
                found = found + cells[i] * load(v, columns[i] * width + lane)
            store(out, row * width + lane, found)


@inner
def add_sparse_back(matrix: Matrix, first: int, count: int, by_out: Any, by_v: Any) -> None:
    """by_v += matrix[first : first + count].T @ by_out[:count]."""
    width, starts, columns, cells = by_v.shape[1], matrix.starts, matrix.columns, matrix.cells
    for row in range(count):
        for lane in range(0, width, LANES):
            gradient = load(by_out, row * width + lane)
            for i in range(np.uint64(starts[first + row]), np.uint64(starts[first + row + 1])):
                at = columns[i] * width + lane
                store(by_v, at, load(by_v, at) + cells[i] * gradient)


@inner
def add_dense_times(x: Any, down: int, across: int, n_rows: int, n_columns: int, v: Any, out: Any) -> None:
    """out += x @ v, for a flat x with these strides, eight rows at once. BLAS is slow at this size."""
    width = v.shape[1]
    for lane in range(0, width, LANES):
        for row in range(0, n_rows, 8):
            at = row * width + lane
            a, b, c, d = (
                load(out, at),
                load(out, at + width),
                load(out, at + 2 * width),
                load(out, at + 3 * width),
            )
            e, f = load(out, at + 4 * width), load(out, at + 5 * width)
            g, h = load(out, at + 6 * width), load(out, at + 7 * width)
            for j in range(n_columns):
                y, i = load(v, j * width + lane), row * down + j * across
                a, b = a + x[np.uint64(i)] * y, b + x[np.uint64(i + down)] * y
                c, d = c + x[np.uint64(i + 2 * down)] * y, d + x[np.uint64(i + 3 * down)] * y
                e, f = e + x[np.uint64(i + 4 * down)] * y, f + x[np.uint64(i + 5 * down)] * y
                g, h = g + x[np.uint64(i + 6 * down)] * y, h + x[np.uint64(i + 7 * down)] * y
            (
                store(out, at, a),
                store(out, at + width, b),
                store(out, at + 2 * width, c),
                store(out, at + 3 * width, d),
            )
            store(out, at + 4 * width, e), store(out, at + 5 * width, f)
            store(out, at + 6 * width, g), store(out, at + 7 * width, h)


@helper
def times(matrix: Matrix, v: Any) -> Any:
    """matrix @ v. A dense matrix uses as many rows of v as it has columns."""
    out = np.zeros((len(matrix.dense), v.shape[1]), v.dtype)
    if len(matrix.starts):
        add_sparse_times(matrix, 0, len(out), v, out)
    elif v.size:
        np.dot(matrix.dense, v[: matrix.dense.shape[1]], out)
    return out


@helper
def back(matrix: Matrix, by_out: Any, n_columns: int) -> Any:
    """The gradient of `times` in v, which has so many rows."""
    by_v = np.zeros((n_columns, by_out.shape[1]), by_out.dtype)
    if len(matrix.starts):
        add_sparse_back(matrix, 0, len(by_out), by_out, by_v)
    elif by_v.size:
        np.dot(matrix.dense.T, by_out, by_v[: matrix.dense.shape[1]])
    return by_v
