"""Pairs with a label or a value each, and optionally a rater."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from sca_bayes.data.read.edge_tables import LINK_COLUMNS
from sca_bayes.data.read.labels import as_values, warn_if_dissimilarity
from sca_bayes.data.read.pair_tables import ENDPOINT_NAMES, PairTable, convert_pairs
from sca_bayes.data.read.raters import Raters, read_raters, resolve_raters
from sca_bayes.data.read.schema import (
    Schema,
    describe_columns,
    describe_row,
    has_fractions,
    is_uninformative,
    resolve_role,
    select_columns,
)
from sca_bayes.errors import DataWarning, setting, some, warn


@dataclass(frozen=True, eq=False)
class LabelledPairs:
    """`positions` are the rows of `pairs` that `values` and `raters` belong to."""

    pairs: PairTable
    values: Any
    raters: Raters | None
    schema: Schema
    value_column: Any
    positions: np.ndarray

    @classmethod
    def read(cls, pairs: Any, values: Any, parameter: str, raters: Any, columns: Any) -> Self:
        """`values` is the argument for `parameter`: a column name, or one value for each pair."""
        pairs = convert_pairs(pairs, columns)
        table = pairs if isinstance(pairs, pd.DataFrame) else None
        id_names = ENDPOINT_NAMES if columns is None else list(columns)
        if table is not None and table.shape[1] == 2:
            id_names = list(table)
        value_column, values = resolve_role(table, values, parameter, id_names)
        rater_column, raters = resolve_raters(table, raters, columns, id_names)
        excluded = [label for label in (value_column, rater_column) if label is not None]
        pair_table = PairTable.read(pairs, columns=columns, excluded=excluded)
        if shared := [label for label in excluded if label in pair_table.columns]:
            raise ValueError(f"Column {shared[0]!r} cannot hold both ids and {parameter} or raters.")
        if raters is None and columns is None and pair_table.table is not None:
            _check_unused_columns(pair_table, excluded)
        warn_if_dissimilarity(getattr(values, "name", None), parameter)
        ids, schema = pair_table.ids, pair_table.build_schema(raters=rater_column)
        values = as_values(values, parameter, pairs, ids, pair_table.columns)
        if len(ids) != len(values):
            raise ValueError(f"There are {len(ids):,} pairs but {len(values):,} {parameter}.")
        return cls(
            pair_table, values, read_raters(raters, table, ids), schema, value_column, np.arange(len(ids))
        )

    def take(self, mask: np.ndarray) -> Self:
        raters = None if self.raters is None else self.raters.take(mask)
        return replace(self, values=self.values[mask], raters=raters, positions=self.positions[mask])

    def describe_value(self, index: int) -> str:
        """Return the row and the column of `values[index]`, for the start of a message."""
        return describe_row(self.pairs.table, int(self.positions[index]), self.value_column)


def _check_unused_columns(pairs: PairTable, used: list[Any]) -> None:
    """Raise ValueError if a column distinguishes repeats of a pair; warn if one only groups the rows."""
    assert pairs.table is not None
    others = pairs.get_other_columns().drop(columns=used)
    texts = {
        label: column.astype(str).to_numpy()
        for label, column in others.drop(columns=select_columns(others, LINK_COLUMNS)).items()
        if not (is_uninformative(column) or has_fractions(column))
    }
    if not (grouping := [label for label in texts if 2 * len(pd.unique(texts[label])) <= len(others)]):
        return
    keys = pd.DataFrame(np.sort(pd.factorize(pairs.ids.ravel())[0].reshape(-1, 2)))
    repeat_count = pd.DataFrame(pairs.ids).duplicated().sum()
    hint = (
        "If it says who answered, pass "
        + setting("raters")
        + "; if it holds layers or times, use "
        + setting("layer", text="PairData.from_layers")
        + " or "
        + setting("time", text="from_waves")
        + "; to ignore it, name the id columns with "
        + setting("columns")
        + "."
    )
    for label in grouping if repeat_count else []:
        if 2 * keys.assign(group=texts[label]).duplicated().sum() < keys.duplicated().sum():
            message = f"Column {label!r} has no role, but distinguishes the repeats of a pair. "
            raise ValueError(message + describe_columns(pairs.table) + " " + hint)
    warn(f"Column {some(grouping)} is not used. " + hint, DataWarning)
