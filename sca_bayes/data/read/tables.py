"""A table of items as the user gave it, and the lookup of its ids."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch

from sca_bayes.data.read.frames import plain, spread_vectors
from sca_bayes.data.read.id_columns import choose_ids, require_exact
from sca_bayes.data.read.spelling import match, require_digits, spelled
from sca_bayes.errors import require_memory, some

_BYTES_PER_LABEL = 200  # an id or a column's name, with its share of the indexes and statistics


@dataclass(frozen=True, eq=False)
class Table:
    """A DataFrame, a dense array or a CSR array, with an id per row and a name per column.

    `has_ids` is false where the ids are mere row numbers, of a table that cannot have an index.
    `set_aside` has the columns of ids and row counters, which older fits may have taken as features.
    """

    content: Any
    ids: pd.Index
    columns: list[str]
    has_names: bool
    has_ids: bool = True
    set_aside: pd.DataFrame | None = None

    @property
    def has_row_numbers(self) -> bool:
        """Whether the ids only count the rows, as another table's would."""
        return self.ids.name is None and self.ids.equals(pd.RangeIndex(len(self.ids)))

    @property
    def is_frame(self) -> bool:
        return isinstance(self.content, pd.DataFrame)


def as_table(
    features: Any, ids: Any = None, names: Sequence[str] | None = None, wanted: np.ndarray | None = None
) -> Table:
    """`wanted` are ids that will be looked up, which show whether a column holds the ids."""
    has_index = isinstance(features, pd.DataFrame)
    if has_index and (names is not None or not (ids is None or isinstance(ids, str))):
        raise ValueError(
            "ids and feature_names are for arrays; a DataFrame has its index and columns, "
            "or ids may name one of its columns."
        )
    content, set_aside = plain(features), None
    if isinstance(content, pd.DataFrame):
        content = content if names is None else content.set_axis(list(names), axis=1)
        _check_labels(
            pd.Index([str(name) for name in content.columns]), content.shape[1], "column names", "columns"
        )
        content, set_aside = _with_ids(content, ids, wanted)
        content = spread_vectors(content)
        has_ids = has_index or ids is not None or not content.index.equals(pd.RangeIndex(len(content)))
        ids, names = content.index, list(content.columns)
    elif isinstance(ids, str):
        raise ValueError(f"ids={ids!r} names a column, but features is not a DataFrame.")
    else:
        content, has_ids = _as_matrix(content), ids is not None
    n_items, n_columns = content.shape
    if n_items == 0:
        raise ValueError(f"features has shape {content.shape}; it needs a row per item.")
    index = pd.RangeIndex(n_items) if ids is None else as_index(ids)
    columns = [f"x{j}" for j in range(n_columns)] if names is None else [str(name) for name in names]
    _check_labels(index, n_items, "ids", "rows")
    _check_labels(pd.Index(columns), n_columns, "column names", "columns")
    table = Table(content, index, columns, names is not None, has_ids, set_aside)
    _check_finite(table)
    return table


def as_id(item: Any) -> Any:
    """A tensor of one number hashes by its address, so as an id it would equal no other."""
    return item.item() if isinstance(item, torch.Tensor | np.ndarray) and item.ndim == 0 else item


def as_index(ids: Any) -> pd.Index:
    ids = [as_id(item) for item in ids] if isinstance(ids, list | tuple) else ids
    index = pd.Index(plain(ids), tupleize_cols=False).to_flat_index()
    require_exact(index, "ids")
    # Beside int64, as when new items join a fit's, uint64 would turn into floats.
    return index.astype(np.int64) if index.dtype == np.uint64 and index.max() < 2**63 else index


def _with_ids(frame: pd.DataFrame, ids: Any, wanted: np.ndarray | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The features indexed by id, and the columns that are not features."""
    if isinstance(ids, str):
        if ids not in frame:
            raise ValueError(f"ids={ids!r} is not a column of features, which has {some(frame.columns)}.")
        frame = frame.set_index(ids)
    elif ids is not None:
        index = as_index(ids)
        _check_labels(index, len(frame), "ids", "rows")
        frame = frame.set_axis(index.rename(index.name or "id"))
    chosen, aside = choose_ids(frame, wanted)
    if chosen is not None:
        _check_labels(pd.Index(frame[chosen]), len(frame), f"ids in column {chosen!r}", "rows")
        frame = frame.set_index(chosen, drop=False)
    return (frame.drop(columns=aside) if aside else frame).copy(), frame[aside]


def _as_matrix(features: Any) -> Any:
    matrix = features if sp.issparse(features) else np.asarray(features)
    if matrix.ndim != 2:
        advice = " For one item, pass a table of one row, such as table.iloc[[0]]." * (matrix.ndim == 1)
        raise ValueError(f"features must have shape (items, columns), not {matrix.shape}.{advice}")
    if matrix.dtype.kind not in "biuf":
        raise ValueError(
            f"features has dtype {matrix.dtype}; pass a DataFrame for columns that are not numbers."
        )
    require_memory(
        sum(matrix.shape) * _BYTES_PER_LABEL + matrix.size * 8,
        f"A table of {matrix.shape[0]:,} items and {matrix.shape[1]:,} columns",
        "Leave out empty rows and columns, or use a sparse matrix if most cells are zero.",
    )
    if sp.issparse(matrix):
        matrix = sp.csr_array(matrix, dtype=np.float64, copy=True)
        matrix.sum_duplicates()
    return matrix


def _check_labels(labels: pd.Index, expected: int, what: str, unit: str) -> None:
    if len(labels) != expected:
        raise ValueError(f"There are {len(labels):,} {what} for {expected:,} {unit} of features.")
    if labels.hasnans:
        raise ValueError(f"The {what} have a blank, at position {some(np.flatnonzero(labels.isna()))}.")
    if not labels.is_unique:
        raise ValueError(
            f"The {what} must be unique; repeated: {some(labels[labels.duplicated()].unique())}."
        )


def _check_finite(table: Table) -> None:
    content = table.content
    if table.is_frame:
        places = np.flatnonzero([t.kind == "f" or pd.api.types.is_object_dtype(t) for t in content.dtypes])
        rows, columns = np.nonzero(content.iloc[:, places].isin([np.inf, -np.inf]).to_numpy(dtype=bool))
        columns = places[columns]
    elif sp.issparse(content):
        cells = np.flatnonzero(np.isinf(content.data))
        rows, columns = np.searchsorted(content.indptr, cells, side="right") - 1, content.indices[cells]
    else:
        rows, columns = np.nonzero(np.isinf(content))
    if len(rows):
        raise ValueError(
            f"Column {table.columns[columns[0]]!r} is infinite for item {some(table.ids[rows[:1]])} "
            f"({len(rows):,} infinite in all). Use NaN for a value that is missing."
        )


def locate(ids: pd.Index, wanted: np.ndarray, advice: str = "") -> np.ndarray:
    """The row of each wanted id, or an error that lists unknown ones."""
    rows = match(ids, wanted)
    if (rows < 0).any():
        unknown = pd.unique(wanted[rows < 0])
        require_digits(unknown)
        fault = f"Unknown ids: {some(unknown)}. Known ids look like {some(ids[:2])}."
        if ids.equals(pd.RangeIndex(len(ids))) and list(map(spelled, unknown)) == [str(len(ids))]:
            fault += " Row numbers start at 0; if these are 1-based, subtract 1."
        raise ValueError(fault + " " + advice if advice else fault)
    return rows
