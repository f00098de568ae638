"""Pairs of ids, from a list, an array, or the two id columns of a table."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from sca_bayes.data.pairs import PairSpace
from sca_bayes.data.read.edge_tables import NON_ID_COLUMNS, graph_edges
from sca_bayes.data.read.frames import plain
from sca_bayes.data.read.id_columns import require_exact
from sca_bayes.data.read.schema import (
    RATER_COLUMN,
    Schema,
    add_index_columns,
    describe_columns,
    find_columns,
    has_header,
    is_row_identifier,
    normalize_name,
    require_id_columns,
    select_columns,
)
from sca_bayes.data.read.spelling import match
from sca_bayes.data.read.tables import as_id
from sca_bayes.errors import DataWarning, setting, some, warn

ENDPOINT_HEADERS = [("source", "target"), ("from", "to")]
ENDPOINT_NAMES = [name for header in ENDPOINT_HEADERS for name in header]


@dataclass(frozen=True, eq=False)
class PairTable:
    """(P, 2) `ids`, and the `table` that they were read from, if there was one.

    `is_declared` is true if an argument, a schema or a documented header says which column is the source.
    """

    ids: np.ndarray
    name: str
    table: pd.DataFrame | None = None
    columns: Sequence[Any] = ()
    is_declared: bool = False

    @classmethod
    def read(
        cls,
        pairs: Any,
        name: str = "pairs",
        columns: Any = None,
        schema: Schema | None = None,
        excluded: Collection[Any] = (),
    ) -> Self:
        """The id columns are `columns`, or those of `schema`, or have a documented header.

        Otherwise they are the only two that have no documented role and are not in `excluded`.
        """
        pairs = convert_pairs(pairs, columns)
        if not isinstance(pairs, pd.DataFrame):
            return cls(_read_array(pairs, name), name)
        if len(pairs) == 0:
            return cls(np.empty((0, 2), dtype=int), name)
        schema = schema or Schema()
        labels = find_declared_endpoints(pairs, columns, schema)
        is_declared = labels is not None
        if labels is None:
            has_roles = schema.applies_to(pairs) and pairs.shape[1] > 2
            labels = find_remaining_endpoints(pairs, [*excluded, *schema.non_id_columns * has_roles])
        if labels is None:
            raise ValueError(
                f"{name} needs two columns of ids. {describe_columns(pairs)} Name the two with "
                + setting("columns")
                + ", or rename them to source and target."
            )
        if not is_declared:
            _warn_if_header_is_pair(pairs[labels], name)
        ids = pairs[labels].to_numpy(None if pairs[labels].dtypes.nunique() == 1 else object)
        require_exact(ids, name)
        return cls(ids, name, pairs, labels, is_declared)

    def build_schema(self, **roles: Any) -> Schema:
        return Schema.from_table(self.table, self.columns, self.is_declared, **roles)

    def get_other_columns(self) -> pd.DataFrame:
        return pd.DataFrame() if self.table is None else self.table.drop(columns=list(self.columns))

    def require_order(self, space: PairSpace, source_ids: pd.Index, target_ids: pd.Index) -> None:
        """Raise ValueError if the id columns are undeclared, and swapping them gives other valid pairs."""
        if self.is_declared or not has_header(self.columns) or not (space.directed or space.two_mode):
            return
        if (
            space.directed
            or min(match(source_ids, self.ids[:, 1]).min(), match(target_ids, self.ids[:, 0]).min()) >= 0
        ):
            first, second = self.columns
            raise ValueError(
                f"The order within a pair matters, and the columns {first!r} and {second!r} of {self.name} "
                "do not say which is the source. Name the source and then the target with "
                + setting("columns")
                + ", or rename them to source and target."
            )


def as_id_pairs(pairs: Any, name: str = "pairs") -> np.ndarray:
    """Return a (P, 2) array of ids."""
    return PairTable.read(pairs, name).ids


def convert_pairs(pairs: Any, columns: Any = None) -> Any:
    """Return a table, with its index levels as columns, or else an array or a list."""
    if isinstance(pairs, torch.Tensor) and pairs.ndim == 2 and len(pairs) == 2 and pairs.shape[1] != 2:
        pairs = pairs.T  # PyTorch Geometric's edge_index
    pairs = graph_edges(plain(pairs))
    if isinstance(pairs, pd.MultiIndex):
        has_names = len(set(pairs.names) - {None}) == pairs.nlevels
        pairs = pairs.to_frame(index=False, name=pairs.names if has_names else list(range(pairs.nlevels)))
    elif columns is not None and not isinstance(pairs, pd.DataFrame):
        pairs = pd.DataFrame(pairs)
    if not isinstance(pairs, pd.DataFrame):
        return pairs
    if pairs.shape[1] == 2 and pairs.columns.has_duplicates:
        pairs = pairs.set_axis(range(2), axis=1)
    if pairs.columns.has_duplicates:
        raise ValueError(f"Two columns are named {some(pairs.columns[pairs.columns.duplicated()])}.")
    return add_index_columns(pairs)


def find_documented_endpoints(labels: Iterable[Any]) -> list[Any] | None:
    """Return the labels of the source and the target, if exactly one documented header has them."""
    labels = list(labels)
    matches = [columns for header in ENDPOINT_HEADERS if (columns := find_columns(labels, header))]
    return matches[0] if len(matches) == 1 else None


def find_declared_endpoints(table: pd.DataFrame, columns: Any, schema: Schema) -> list[Any] | None:
    if columns is not None:
        return require_id_columns(table, columns, 2)
    return schema.find_id_columns(table) or find_documented_endpoints(table)


def find_remaining_endpoints(table: pd.DataFrame, excluded: Collection[Any] = ()) -> list[Any] | None:
    """Return the only two columns that can hold ids, or None."""
    labels = list(table.columns.drop(select_columns(table, excluded)))
    if len(labels) == 2:
        return labels
    labels = [
        label
        for position, label in enumerate(labels)
        if normalize_name(label) not in {*NON_ID_COLUMNS, RATER_COLUMN}
        and not (position < len(labels) - 2 and is_row_identifier(table[label]))
    ]
    if len(labels) == 3 and normalize_name(labels[2]) == "y" and not select_columns(labels, ["x"]):
        labels.pop()  # labels, unless x and y are coordinates
    return labels if len(labels) == 2 else None


def _warn_if_header_is_pair(endpoints: pd.DataFrame, name: str) -> None:
    labels = list(endpoints.columns)
    if not all(isinstance(label, str) for label in labels) or labels == ["0", "1"]:
        return
    if all(re.fullmatch(r"\d+(\.\d+)?", label) for label in labels) or any(
        column.dtype.kind == "O" and column.isin(labels).any() for _, column in endpoints.items()
    ):
        warn(
            f"The header of {name}, {some(labels)}, looks like a pair of ids and is not counted. "
            "If the file has no header, read it with header=None.",
            DataWarning,
        )


def _read_array(pairs: Any, name: str) -> np.ndarray:
    """A list keeps the type of each id, so that 1 and "1" stay distinct."""
    if hasattr(pairs, "__array__") and not isinstance(pairs, pd.Series | pd.Index):
        array = np.asarray(pairs)
        # An edge_index as a NumPy array. Shape (2, 3) could be two pairs with weights.
        if array.ndim == 2 and len(array) == 2 and array.shape[1] > 3:
            array = array.T
    else:
        rows = list(pairs)
        if any(isinstance(row, str) or not hasattr(row, "__len__") for row in rows):
            raise ValueError(f"{name} must have shape (P, 2); write a single pair as [(a, b)].")
        if invalid := [row for row in rows if len(row) != 2]:
            raise ValueError(f"{name} must have shape (P, 2), two ids a row, but one row is {invalid[0]!r}.")
        array = pd.DataFrame([tuple(map(as_id, row)) for row in rows], dtype=object).to_numpy()
    if len(array) == 0:
        return np.empty((0, 2), dtype=int)
    if array.ndim != 2 or array.shape[1] != 2:
        raise ValueError(f"{name} must have shape (P, 2), two ids a row, not {array.shape}.")
    require_exact(array, name)
    return array
