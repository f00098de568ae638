"""Where a table keeps its ids: in the index, in a column, or in a row counter that was saved with it."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from sca_bayes.data.read.spelling import as_text, match, spelled
from sca_bayes.errors import DataWarning, setting, some, warn

# How pandas, Polars, Arrow, R and Cytoscape head an index or row names once those have become a column.
_SAVED_INDEX = re.compile(
    r"|Unnamed: [\d.]+|index|level_\d|__index_level_\d__|_duplicated_\d|\.\.\.\d"
    r"|row[._ ]?(names?|id|nr|number)|SUID",
    re.I,
)
_MAYBE_COUNTER = re.compile(r"X(\.?\d)?|V1|[Cc]olumn_?[01]|#|(?i:row|n[or]\.?)")  # real columns' too
_ID = re.compile(r"_?id|(node|item|vertex)[._ ]?id", re.I)
_MAYBE_ID = re.compile(r"(?i:.*[._ ]id|(user|person|u)id|node|item|vertex|name|key)|.*[a-z](Id|ID)")
TOTAL = re.compile(r"(grand )?(totals?|sum|all|average|mean):?", re.I)


def is_row_counter(column: pd.Series) -> bool:
    name = str(column.name).strip()
    if _SAVED_INDEX.fullmatch(name):
        return _could_be_ids(column)
    return bool(_MAYBE_COUNTER.fullmatch(name)) and _could_be_ids(column) and counts_rows(column, True)


def counts_rows(column: pd.Series, in_any_order: bool = False) -> bool:
    """Whether it is 0, 1, 2, ... or 1, 2, 3, ..."""
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    numbers = np.sort(numbers) if in_any_order else numbers
    return column.dtype.kind in "iuO" and any((numbers == np.arange(len(column)) + n).all() for n in (0, 1))


def _could_be_ids(column: pd.Series) -> bool:
    if column.hasnans or column.dtype.kind == "b" or (column.dtype.kind == "f" and (column % 1).any()):
        return False
    return len(column) > 0 and pd.api.types.is_hashable(column.iloc[0]) and column.is_unique


def choose_ids(frame: pd.DataFrame, wanted: np.ndarray | None) -> tuple[Any, list[Any]]:
    """The column that holds the ids (None for the index), and the columns that are not features.

    An index with a name, or of anything but integers, was the user's choice. Otherwise the ids are wherever
    the `wanted` ones, those in the pairs, are found: a column wins a tie with the row numbers.
    """
    names = list(frame.columns)
    plain_ids = [name for name in names if _ID.fullmatch(str(name).strip())]
    counted = [n for n in names if _SAVED_INDEX.fullmatch(str(n).strip()) or _MAYBE_COUNTER.fullmatch(str(n))]
    counters = [name for name in counted if is_row_counter(frame[name])]
    aside = [name for name in plain_ids if _could_be_ids(frame[name])] + counters
    chosen = None
    if frame.index.name is None and frame.index.dtype.kind in "iu":
        likely = [n for n in names if _MAYBE_ID.fullmatch(str(n).strip()) and _could_be_ids(frame[n])]
        if wanted is not None and len(wanted):
            first = [name for name in names[:1] if _could_be_ids(frame[name])]
            chosen = _best(frame, [*plain_ids, *likely, *counters], first, pd.Index(pd.unique(wanted)))
        elif frame.index.equals(pd.RangeIndex(len(frame))):
            chosen = next(iter(plain_ids), None)
    ignored = [name for name in aside if name != chosen]
    if ignored and wanted is not None:
        source = "the table's index" if chosen is None else f"column {chosen!r}"
        warn(
            f"Ignoring {some(ignored)}: ids or row counters are not features. Ids come from {source}.",
            DataWarning,
        )
    return chosen, ignored if chosen is None else [chosen, *ignored]


def _best(frame: pd.DataFrame, likely: list[Any], unlikely: list[Any], wanted: pd.Index) -> Any:
    def found(name: Any) -> int:
        ids = frame.index if name is None else frame[name]
        return int(wanted.astype(object).isin(ids.to_numpy(dtype=object)).sum())

    if not likely and (not unlikely or wanted.isin(frame.index).all()):
        return None
    counts = {name: found(name) for name in [*likely, None]}
    counts |= {name: len(wanted) for name in unlikely if name not in counts and found(name) == len(wanted)}
    chosen = max(counts, key=counts.__getitem__)
    if chosen is None or counts[chosen] == 0:
        return None
    if counts[None] and not np.array_equal(frame[chosen], frame.index):
        warn(
            f"Taking the items' ids from column {chosen!r}, not from the row numbers. To say so, pass "
            f"ids={chosen!r} or make it the index; if the pairs are row numbers, drop that column.",
            DataWarning,
        )
    return chosen


def leading_counters(table: pd.DataFrame) -> list[str]:
    """The first columns of a file that only number its rows. A filtered or sorted table's index has gaps."""
    found = []
    for name, column in table.items():
        is_index = _SAVED_INDEX.fullmatch(name) and all(spelled(cell).isdigit() for cell in column)
        if not (is_index or (_MAYBE_COUNTER.fullmatch(name) and counts_rows(column))):
            break
        found.append(name)
    return found


def id_candidates(table: pd.DataFrame) -> list[str]:
    """The columns of a file that may hold the ids: row counters, the next one, and any called id."""
    leading = table.columns[: len(leading_counters(table)) + 1]
    return list(dict.fromkeys([*leading, *filter(_ID.fullmatch, table.columns)]))


def by_id(
    table: pd.DataFrame, name: str | None, wanted: np.ndarray, features: Collection[str]
) -> pd.DataFrame:
    """A file's table, which has no index yet, by its ids as text and without its row counters."""
    others = table.drop(columns=[column for column in table if column in features])
    if name is None and others.columns.empty:
        raise ValueError("it has only the fit's features. Add a first column of ids.")
    name = _id_column(others, wanted) if name is None else name
    ids = as_text(table[name])
    if len(bad := np.flatnonzero((ids == "") | ids.duplicated())):
        fault = f"the id {ids[bad[0]]!r} is repeated" if ids[bad[0]] else "the id is blank"
        place = f"{table.index.name} {table.index[bad[0]]}"
        raise ValueError(
            f"{place}: {fault}. Ids are in column {name!r}; " + setting("ids") + " changes that."
        )
    if TOTAL.fullmatch(ids[-1]):
        warn(f"The last row, {ids[-1]!r}, is read as an item. Delete it if it is not one.", DataWarning)
    return table.drop(columns=[name, "", *leading_counters(others)], errors="ignore").set_axis(ids)


def _id_column(table: pd.DataFrame, wanted: np.ndarray) -> str:
    """The candidate that has the wanted ids. Two that both could is an error."""
    ids, counters = {name: as_text(table[name]) for name in id_candidates(table)}, leading_counters(table)
    found = {name: (match(own.unique(), wanted) >= 0).sum() for name, own in ids.items()}
    likely = [name for name in ids if 2 * found[name] >= max(found.values())]
    named = [name for name in likely if _ID.fullmatch(name)]
    others = [name for name in likely if ids[name].is_unique and name not in [*counters, *named]]
    if named and others:
        warn(f"Taking ids from {named[0]!r}, not {others[0]!r}; see " + setting("ids") + ".", DataWarning)
    if named or not others:
        return (named or likely)[0]
    if (rivals := [name for name in likely if not ids[name].equals(ids[others[0]])]) and any(found.values()):
        raise ValueError(
            f"the ids could be in column {others[0]!r} or in the row numbers, headed {some(rivals)}. Pass "
            + setting("ids", others[0])
            + " or "
            + setting("ids", rivals[0])
            + "."
        )
    return others[0]


def require_exact(ids: Any, what: str) -> None:
    """Refuse floats too large to tell integers apart: they may have been rounded onto other ids."""
    ids = np.asarray(ids).ravel()
    if ids.dtype == object and pd.api.types.infer_dtype(ids) not in ("integer", "string"):
        ids = np.array([each for each in ids if isinstance(each, float | np.floating)])
    if ids.dtype.kind == "f" and len(large := ids[abs(ids) >= 2.0 ** (np.finfo(ids.dtype).nmant + 1)]):
        raise ValueError(
            f"The {what} include floats as large as {large[0]:.0f}, which cannot hold every digit of an id. "
            "Read ids as integers or text; a blank cell turns a column of integers into floats."
        )
