"""From the user's columns to unscaled numeric ones: which to keep, and how each is read."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from sca_bayes.data.read.columns import as_labels, as_numbers, find_unsupported_content, is_categorical
from sca_bayes.data.read.dates import as_category, as_days, date_order, is_dates
from sca_bayes.data.read.spelling import as_seen, match, warn_of_twins
from sca_bayes.data.read.tables import Table
from sca_bayes.errors import DataWarning, TooLargeError, setting, some, warn

_MANY_LABELS = 20  # this many labels, none repeated, are names rather than categories
MAX_LEVELS = 20_000  # of one column
_NUMBERED_NAME = re.compile(r"(?P<prefix>.*?)(?P<number>\d+)(?P<suffix>\]?)")  # such as embedding[3] or x3


@dataclass(frozen=True, eq=False)
class Columns:
    """`columns` are numbers, unless they are one-hot over their `levels` or are among `dates`.

    `dates` says of each whether the day comes first. It is None in older fits, which did not record them.
    """

    columns: list[str]
    levels: dict[str, list[str]]
    dates: dict[str, bool | None] | None

    @classmethod
    def choose(cls, table: Table, rows: np.ndarray) -> "Columns":
        if not table.is_frame:
            return cls(table.columns, {}, {})
        levels, dates, useless, unsupported = {}, {}, [], []
        for name, (_, column) in zip(table.columns, table.content.items()):
            if is_dates(column):
                dates[name] = date_order(name, column)
            elif content := find_unsupported_content(column.iloc[rows]):
                unsupported.append(name)
                warn(
                    f"Ignoring {name!r}: it holds {content}, which is not supported. Convert it to numbers; "
                    "or if its values are categories, use " + as_category(name) + ".",
                    DataWarning,
                )
            elif is_categorical(name, column):
                codes, labels = as_labels(column.iloc[rows])
                if not labels or len(labels) == (codes >= 0).sum() >= _MANY_LABELS:
                    useless.append(name)
                elif len(labels) > MAX_LEVELS:
                    raise TooLargeError(
                        f"Column {name!r} has {len(labels):,} levels, and the limit is {MAX_LEVELS:,}. "
                        "Merge its rare levels, or " + setting("ignore", name, "drop it") + "."
                    )
                else:
                    levels[name] = sorted(labels)
                    warn_of_twins(f"Column {name!r} has labels", levels[name])
        if useless and len(useless) == len(table.columns):
            raise ValueError(
                f"No two items share a label in {some(useless)}, and there is no other column. "
                "To fit without features, drop it."
            )
        if useless:
            warn(f"Ignoring {some(useless)}: no two training items share a label there.", DataWarning)
        return cls([name for name in table.columns if name not in useless + unsupported], levels, dates)

    def read(self, table: Table) -> tuple[Any, np.ndarray]:
        """The (N, D) numbers, dense or CSR, and the hashes of labels that are not among the levels."""
        novel = np.zeros((len(table.ids), len(self.levels)), dtype=np.int64)
        content = self._select(table)
        if not table.is_frame:
            return content, novel
        if not self.levels and all(
            isinstance(t, pd.SparseDtype) and t.fill_value == 0 for t in content.dtypes
        ):
            return sp.csr_array(content.sparse.to_coo(), dtype=np.float64), novel
        named = zip(self.columns, (column for _, column in content.items()))
        if not self.levels:
            return np.column_stack([self._numbers(name, column) for name, column in named]), novel
        blocks = []
        for name, column in named:
            if name in self.levels:
                block, novel[:, list(self.levels).index(name)] = _one_hot(column, self.levels[name])
            else:
                block = sp.csc_array(self._numbers(name, column)[:, None])
            blocks.append(block)
        return sp.hstack(blocks, format="csr"), novel

    def _numbers(self, name: str, column: pd.Series) -> np.ndarray:
        if self.dates is not None and name in self.dates:
            return as_days(name, column, self.dates[name])
        if self.dates is not None and is_dates(column) and column.notna().any():
            raise ValueError(f"Column {name!r} holds dates, but in training it held numbers.")
        return as_numbers(name, column)

    def _select(self, table: Table) -> Any:
        if self.levels and not table.is_frame:
            raise ValueError(f"The fit has categories ({some(list(self.levels))}), so pass a DataFrame.")
        content, names = table.content, table.columns
        if not table.has_names:
            if len(names) != len(self.columns):
                raise ValueError(f"features has {len(names)} columns; the fit has {len(self.columns)}.")
            return content
        if table.set_aside is not None and table.set_aside.shape[1]:
            content = pd.concat([content, table.set_aside], axis=1)
            names = [*names, *map(str, table.set_aside.columns)]
        check_vector_lengths(self.columns, names)
        where = pd.Index(names).get_indexer(self.columns)
        if (where < 0).any():
            raise ValueError(f"features lacks the fit's columns {some(np.array(self.columns)[where < 0])}.")
        if np.array_equal(where, np.arange(len(names))):
            return content
        return content.iloc[:, where] if table.is_frame else content[:, where]


def check_vector_lengths(expected: list[str], actual: list[str]) -> None:
    """Raise ValueError if a vector has another length in the `actual` columns than in the `expected` ones.

    A vector is a run of numbered columns. One that starts at 1 may be separate variables, so it only warns.
    """
    if expected == actual:
        return
    actual_vectors = _group_numbered_names(actual)
    for (prefix, suffix), numbers in _group_numbered_names(expected).items():
        first, actual_numbers = min(numbers), actual_vectors.get((prefix, suffix), set())
        is_run = first <= 1 and max(numbers) - first + 1 == len(numbers) and (len(numbers) > 1 or suffix)
        if not is_run or not actual_numbers or len(actual_numbers) == len(numbers):
            continue
        name = prefix.removesuffix("[") if suffix else f"{prefix}{first}, {prefix}{first + 1}, ..."
        message = (
            f"The vector {name!r} has length {len(actual_numbers):,} in features, but {len(numbers):,} in "
            "the fit. Use the same encoder as in training, or drop any columns that the fit does not use."
        )
        if first == 0:
            raise ValueError(message)
        if actual_numbers > numbers:
            warn(message, DataWarning)


def _group_numbered_names(names: list[str]) -> dict[tuple[str, str], set[int]]:
    groups: dict[tuple[str, str], set[int]] = {}
    for parts in filter(None, map(_NUMBERED_NAME.fullmatch, names)):
        groups.setdefault((parts["prefix"], parts["suffix"]), set()).add(int(parts["number"]))
    return groups


def _one_hot(column: pd.Series, levels: list[str]) -> tuple[Any, np.ndarray]:
    codes, labels = as_labels(column)
    level = np.append(match(pd.Index(levels), np.array(labels, dtype=object), as_seen), 0)[codes]
    hashes = np.append(pd.util.hash_array(np.array(labels, dtype=object)).view(np.int64) | 1, 0)[codes]
    known = np.flatnonzero(level >= 0)
    cells = np.where(codes[known] < 0, np.nan, 1.0)
    block = sp.csc_array((cells, (known, level[known])), shape=(len(codes), len(levels)))
    return block, np.where(level < 0, hashes, 0)
