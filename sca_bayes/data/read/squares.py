"""Matrices with a cell per pair: covariates and adjacency matrices, put in the order of the tables' rows."""

import re
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from sca_bayes.data.read.ends import Ends
from sca_bayes.data.read.frames import plain
from sca_bayes.data.read.id_columns import TOTAL
from sca_bayes.data.read.spelling import match, spelled
from sca_bayes.errors import DataWarning, require_memory, setting, some, warn


def aligned(matrix: Any, ends: Ends, what: str) -> Any:
    """A float array or CSR array of our own. A DataFrame is matched by id, and anything else by position."""
    matrix = plain(matrix)
    if isinstance(matrix, pd.DataFrame):
        *places, values = placed(matrix, ends, what)
        for own, ids, axis in zip(places, ends.ids, ["row", "column"]):
            if len(own) < len(ids):
                raise ValueError(
                    f"{what} has the wrong shape: it lacks a {axis} for {some(np.delete(ids, own))}."
                )
        matrix = values[np.ix_(*map(np.argsort, places))]
    elif ends.ordered:
        matrix = _as_floats(matrix, what)
    else:
        raise ValueError(
            f"{what} has no ids, and with features=None the items have no order. "
            "Make it a DataFrame labelled by id, or give the order with ids=."
        )
    if matrix.shape != ends.shape:
        targets = f" and {ends.shape[1]:,} targets" if ends.targets else ""
        raise ValueError(
            f"{what} has shape {matrix.shape}, but there are {ends.shape[0]:,} items{targets}, "
            f"so it needs {ends.shape}."
        )
    return matrix if ends.targets else without_diagonal(matrix)


def placed(matrix: pd.DataFrame, ends: Ends, what: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each of a DataFrame's rows is among the items, where each column is, and its numbers."""
    matrix = labelled(matrix, ends.space.two_mode, ends.shape[1] if ends.targets else None)
    rows, columns = (_places(*each, what) for each in zip(matrix.axes, ends.ids, ["row", "column"]))
    return rows, columns, _as_floats(matrix, what)


def _as_floats(matrix: Any, what: str) -> Any:
    if not sp.issparse(matrix) and hasattr(matrix, "size"):
        require_memory(32 * matrix.size, f"{what}, held dense,", "Pass a sparse matrix.")
    try:
        if isinstance(matrix, pd.DataFrame):
            return matrix.to_numpy(dtype=np.float64, na_value=np.nan)
        if not sp.issparse(matrix):
            return np.array(matrix, dtype=np.float64)
        matrix = sp.csr_array(matrix, dtype=np.float64, copy=True)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must be a matrix of numbers ({error}).") from error
    matrix.sum_duplicates()
    return matrix


def labelled(matrix: pd.DataFrame, two_mode: bool, n_targets: int | None = None) -> pd.DataFrame:
    """The matrix with ids on both axes, and without totals.

    One that was read from a file has its rows' ids in the first column, or only in the header.
    """
    if matrix.index.equals(pd.RangeIndex(len(matrix))) and matrix.index.name is None:
        if matrix.shape[1] - 1 == (n_targets if two_mode else len(matrix)):
            matrix = matrix.set_index(matrix.columns[0])
        elif not two_mode and matrix.shape[1] == len(matrix) and not has_ids_on_both_axes(matrix):
            matrix = matrix.set_axis(matrix.columns)
    for axis in (0, 1):
        matrix = _without_total(matrix, axis)
    if two_mode or not matrix.index.is_unique:
        return matrix
    rows = _found(matrix.index, matrix.columns)
    names = [name if row < 0 else matrix.index[row] for name, row in zip(matrix.columns, rows)]
    return matrix.set_axis(pd.Index(names, name=matrix.columns.name, tupleize_cols=False), axis=1)


def _without_total(matrix: pd.DataFrame, axis: Any) -> pd.DataFrame:
    labels = matrix.axes[axis]
    if len(labels) < 2 or not TOTAL.fullmatch(str(labels[-1])):
        return matrix
    rest, last = matrix.drop(labels[-1], axis=axis), _as_floats(matrix.take([-1], axis), "A total").ravel()
    sums = np.nansum(_as_floats(rest, "A table with totals"), axis)
    if (np.isclose(last, sums, rtol=1e-3) | np.isnan(last)).all() and sums.any():
        return rest
    warn(f"{labels[-1]!r} is read as an item of the matrix. Delete it if it is not one.", DataWarning)
    return matrix


def has_ids_on_both_axes(matrix: pd.DataFrame) -> bool:
    is_square = matrix.shape[0] == matrix.shape[1]
    return is_square and set(map(_as_in_r, matrix.index)) == set(map(_as_in_r, matrix.columns))


def _as_in_r(item: Any) -> str:
    """R heads a column X101 for the id 101, and Ann.Lee for Ann Lee."""
    text = spelled(item)
    return ("" if re.match(r"[^\W\d_]|\.(?!\d)", text) else "X") + re.sub(r"[^\w.]", ".", text)


def _found(ids: pd.Index, labels: pd.Index) -> np.ndarray:
    ids, wanted = ids.to_flat_index(), labels.to_flat_index().to_numpy()
    rows = match(ids, wanted)
    rows[rows < 0] = match(ids, wanted[rows < 0], _as_in_r)
    return rows


def _places(labels: pd.Index, ids: pd.Index, axis: str, what: str) -> np.ndarray:
    if ((rows := _found(ids, labels)) < 0).any():
        raise ValueError(
            f"{what} has unknown ids among its {axis}s: {some(labels[rows < 0])}. Known ids look like "
            f"{some(ids[:2])}. A DataFrame is matched by id, and an array by position. "
            "If it is a table of pairs, name its id columns with " + setting("columns") + "."
        )
    if (repeated := np.bincount(rows, minlength=len(ids)) > 1).any():
        raise ValueError(f"{what} has more than one {axis} for {some(ids[repeated])}.")
    return rows


def without_diagonal(matrix: Any) -> Any:
    if sp.issparse(matrix):
        matrix.data[np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr)) == matrix.indices] = 0
        matrix.eliminate_zeros()
    else:
        np.fill_diagonal(matrix, 0)
    return matrix
