"""The role of each column in a table of pairs or triplets, and the lookup of columns by name."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from sca_bayes.data.read.frames import plain
from sca_bayes.data.read.id_columns import counts_rows, is_row_counter
from sca_bayes.errors import setting, some

RATER_COLUMN = "rater"
_FILE_INDEX_NAMES = ("line", "row")  # the command indexes a table by its position in the file
_DEFAULT_NAME = re.compile(r"(V|column_)?\d+")  # what pandas, R and Polars call a column without a header


@dataclass(frozen=True)
class Schema:
    """The column names of the training table, by role. A query is read with the same roles.

    Attributes:
        columns: the id columns: (source, target), or a triplet's three. Empty if they had no names.
        answer: the column with the chosen option of each triplet.
        true_option: the option column that a true answer selects.
        raters: the column of raters.
        group: the column of layers or times.
        period: the wave length into which the times of `group` are binned, or None.
        day_first: whether those times have the day before the month; None if the values show it.
        other_columns: the remaining columns, including labels or values. A query ignores them.
        column_count: the number of columns, including index levels.
    """

    columns: tuple[str, ...] = ()
    answer: str | None = None
    true_option: str | None = None
    raters: str | None = None
    group: str | None = None
    period: str | None = None
    day_first: bool | None = None
    other_columns: tuple[str, ...] = ()
    column_count: int = 0

    @classmethod
    def from_table(
        cls, table: pd.DataFrame | None, columns: Sequence[Any], is_declared: bool, **roles: Any
    ) -> Self:
        """`roles` maps an attribute to its column's label, or to None.

        Id `columns` without a header are recorded only if an argument declared them.
        """
        if table is None:
            return cls()
        names: dict[str, Any] = {role: str(label) for role, label in roles.items() if label is not None}
        other_columns = tuple(str(label) for label in table if label not in [*columns, *roles.values()])
        id_names = tuple(map(str, columns)) if is_declared or has_header(columns) else ()
        return cls(id_names, **names, other_columns=other_columns, column_count=table.shape[1])

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        fields: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in saved.items()
        }
        return cls(**fields)

    @property
    def non_id_columns(self) -> list[str]:
        return [name for name in (self.answer, self.raters, self.group) if name] + list(self.other_columns)

    def applies_to(self, table: pd.DataFrame) -> bool:
        """Column numbers identify a role only in a table as wide as the training table."""
        return has_header(table) or table.shape[1] == self.column_count

    def find_id_columns(self, table: pd.DataFrame) -> list[Any] | None:
        return find_columns(table, self.columns) if self.columns and self.applies_to(table) else None


def normalize_name(label: Any) -> str:
    return str(label).strip().lower()


def has_header(labels: Iterable[Any]) -> bool:
    return not all(_DEFAULT_NAME.fullmatch(str(label)) for label in labels)


def find_column(labels: Iterable[Any], name: Any) -> Any:
    """Return the label that equals `name`, or else does so in another letter case, or else None."""
    labels = list(labels)
    matches = [label for label in labels if str(label) == str(name)] or [
        label for label in labels if normalize_name(label) == normalize_name(name)
    ]
    if len(matches) > 1:
        raise ValueError(f"The columns {some(matches)} have the same name. Rename or drop all but one.")
    return matches[0] if matches else None


def find_columns(labels: Iterable[Any], names: Sequence[Any]) -> list[Any] | None:
    """Return the label for each of `names`, or None if one is absent."""
    matches = [find_column(labels, name) for name in names]
    return None if any(label is None for label in matches) else matches


def select_columns(labels: Iterable[Any], names: Collection[Any]) -> list[Any]:
    """Return the labels that are among `names` in any letter case."""
    normalized = set(map(normalize_name, names))
    return [label for label in labels if normalize_name(label) in normalized]


def describe_columns(table: pd.DataFrame) -> str:
    return f"The table has the columns {some(table.columns, 20)}."


def describe_row(table: Any, position: int, column: Any = None) -> str:
    """Return the start of a message, such as "Line 4, column 'rating',"."""
    index = table.index if isinstance(table, pd.DataFrame | pd.Series) else pd.RangeIndex(position + 1)
    row = f"{'Line' if index.name == 'line' else 'Row'} {some(index[position : position + 1])}"
    return row if column is None else f"{row}, column {column!r},"


def require_column(table: pd.DataFrame | None, name: Any, parameter: str) -> Any:
    argument = setting(parameter, name)
    if table is None:
        raise ValueError(argument + " names a column, but there is no table. Pass one value for each row.")
    if (label := find_column(table, name)) is None:
        raise ValueError(f"There is no column {name!r} for " + argument + ". " + describe_columns(table))
    return label


def require_id_columns(table: pd.DataFrame, columns: Any, count: int) -> list[Any]:
    """Return the labels of the `count` distinct columns that `columns=` names."""
    is_sequence = pd.api.types.is_list_like(columns, allow_sets=False)
    labels = [require_column(table, name, "columns") for name in columns] if is_sequence else []
    if len(labels) != count or len(set(labels)) != count:
        raise ValueError(setting("columns") + f" must list {count} different columns, not {columns!r}.")
    return labels


def resolve_role(
    table: pd.DataFrame | None, argument: Any, parameter: str, id_names: Collection[Any]
) -> tuple[Any, Any]:
    """Return the label of the column that `argument` names or was taken from, or None, and its values.

    Values that are passed directly never claim a column in `id_names`.
    """
    if isinstance(argument, str):
        label = require_column(table, argument, parameter)
        assert table is not None
        return label, table[label]
    if table is None or argument is None:
        return None, argument
    candidates = table.columns.drop(select_columns(table, id_names))
    if (name := getattr(argument, "name", None)) is not None and name in candidates:
        return name, argument
    values = pd.Series(argument).to_numpy() if isinstance(argument, list) else np.asarray(plain(argument))
    return next((label for label in candidates if _is_equal(table[label], values)), None), argument


def _is_equal(column: pd.Series, values: np.ndarray) -> bool:
    return values.ndim == 1 and pd.Index(column, dtype=object).equals(pd.Index(values, dtype=object))


def add_index_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with its index levels as leading columns too, unless they only identify its rows."""
    index = table.index
    if index.nlevels == 1 and (
        index.name in _FILE_INDEX_NAMES
        or (index.name is None and (index.dtype.kind in "iu" or index.is_unique))
    ):
        return table
    labels = [f"level_{level}" if name is None else name for level, name in enumerate(index.names)]
    levels = {
        label: index.get_level_values(level) for level, label in enumerate(labels) if label not in table
    }
    return pd.concat([pd.DataFrame(levels).set_axis(index), table], axis=1) if levels else table


def is_row_identifier(column: pd.Series) -> bool:
    """Whether a column is a saved row counter, or an index level that numbers the rows."""
    return is_row_counter(column) or (column.name in column.index.names and counts_rows(column))


def is_uninformative(column: pd.Series) -> bool:
    """Whether a column is constant or only identifies the rows."""
    is_constant = len(column) > 1 and column.astype(str).nunique(dropna=False) == 1
    return is_constant or is_row_identifier(column)


def has_fractions(column: pd.Series) -> bool:
    """Whether a column holds measurements, which cannot be raters, answers or counts."""
    numbers = pd.to_numeric(column.dropna()[:1000].astype(str), errors="coerce")
    return bool(numbers.notna().mean() > 0.5 and (numbers % 1 > 0).any())
