"""Cells and names as files and people spell them: the id 3 may come back as "3.0", and Ann as "ann "."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sca_bayes.errors import DataWarning, some, warn

_FLOAT = re.compile(r"-?\d+\.\d+|-?\d(\.\d+)?e\+?\d{1,2}", re.I)
_EXACT_BELOW = 2**53
# Accents, invisible marks, whatever parts two words, and a last full stop.
_SLIGHT = re.compile(r"[\u0300-\u036f\u200b\ufeff]|(?<![\d\s])(?<=.)[\s.,_'’-]+(?=\w)|\.$")


def is_text(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column) == "string"


def without_blanks(column: pd.Series) -> pd.Series:
    if column.dtype.kind != "O":
        return column
    return column.astype(object).map(lambda value: value.strip() or None if isinstance(value, str) else value)


def first_cell(cells: pd.Series) -> str:
    """For a message, as in "line 4 has 'old'"."""
    index = cells.index if cells.index.names[0] in ("line", "row") else cells.index.to_flat_index()
    locations = [
        f"{name if name in ('line', 'row') else 'item'} {some(index.get_level_values(level)[:1])}"
        for level, name in enumerate(index.names)
    ]
    return f"{', '.join(locations)} has {some(cells.to_numpy()[:1])}"


def as_seen(name: Any) -> Any:
    """Names that nobody could tell apart are one: an accent is stored in either of two ways."""
    return unicodedata.normalize("NFC", name).strip() if isinstance(name, str) else name


def normalize_names(names: pd.Series) -> pd.Series:
    """Return the names of raters or layers with one spelling each. Among integers, "3.0" becomes "3"."""
    if names.dtype.kind != "O":
        return names
    codes, distinct = pd.factorize(names.astype(object))
    numerals = distinct.map(spelled)
    has_duplicate_numerals = numerals.has_duplicates and numerals.str.fullmatch(r"-?\d+").all()
    normalized = numerals if has_duplicate_numerals else pd.Series(distinct, dtype=object).map(as_seen)
    return pd.Series(np.asarray(normalized, dtype=object)[codes], names.index, dtype=object)


def distinct_names(names: pd.Index) -> pd.Index:
    """A name with one spelling keeps it."""
    if names.dtype.kind != "O":
        return names
    seen = pd.Index(list(map(as_seen, names)), dtype=names.dtype, tupleize_cols=False)
    return names.where(~seen.duplicated(keep=False), seen).unique()


def warn_of_twins(what: str, names: Iterable[Any]) -> None:
    """Names that differ only slightly are probably meant as one; but "aB3" and "Ab3" may not be."""
    texts = pd.Index([name for name in names if isinstance(name, str | Real)], dtype=object)
    folded = texts.map(
        lambda text: _SLIGHT.sub("", unicodedata.normalize("NFKD", str(text)).casefold().strip())
    )
    if len(twins := folded[folded.duplicated()]):
        warn(
            f"{what} that differ only in case, spacing, accents or the like, and count as different: "
            + some(texts[folded == twins[0]])
            + (f" (and {twins.nunique() - 1:,} more such sets)" if twins.nunique() > 1 else "")
            + ". If they are one, spell them alike.",
            DataWarning,
        )


def find(ids: pd.Index, wanted: np.ndarray) -> np.ndarray:
    """The row of each wanted id, or -1."""
    return ids.get_indexer(pd.Index(wanted.ravel(), tupleize_cols=False)).reshape(wanted.shape)


def spelled(item: Any) -> str:
    """An id as text, without the apostrophe, midnight or decimal zeros that programs add to it."""
    text = as_seen(str(item)).removeprefix("'").removesuffix(" 00:00:00")
    if _FLOAT.fullmatch(text) and abs(number := Decimal(text)) < _EXACT_BELOW and number % 1 == 0:
        return str(int(number))
    return text


def match(ids: pd.Index, wanted: np.ndarray, spell: Callable[[Any], str] = spelled) -> np.ndarray:
    """As `find`; but an unknown id is taken for the one known id that is spelled like it."""
    rows = find(ids, wanted)
    if (rows < 0).any():
        codes, unknown = pd.factorize(wanted[rows < 0], use_na_sentinel=False)
        known: dict[str, int] = {}
        for row, text in enumerate(map(spell, ids)):
            known[text] = -1 if text in known else row
        # Beside the ids 1 and 1000, 1.000 could be either.
        doubtful = {u for u in unknown if str(u).endswith(".000") and str(u).replace(".", "") in known}
        found = [-1 if item in doubtful else known.get(spell(item), -1) for item in unknown]
        rows[rows < 0] = np.array(found)[codes]
    return rows


def as_text(values: Any) -> pd.Index:
    """Ids of any type as text, with "" for a blank."""
    ids = pd.Index(values, tupleize_cols=False)
    spell = spelled if ids.dtype.kind in "fM" else str
    return pd.Index(["" if blank else spell(item) for item, blank in zip(ids, ids.isna())])


def text_ids(mentioned: np.ndarray) -> pd.Index:
    """The sorted items that some pairs mention. If all are whole numbers, 3 and 3.0 are one."""
    require_digits(mentioned)
    texts = as_text(mentioned)
    numerals = texts.map(spelled)
    return distinct_names(numerals if numerals.str.fullmatch(r"-?\d+").all() else texts).sort_values()


def require_digits(ids: np.ndarray) -> None:
    for text in (item for item in ids if isinstance(item, str) and ("." in item or "+" in item)):
        if _FLOAT.fullmatch(text) and abs(float(text)) >= _EXACT_BELOW:
            raise ValueError(
                f"The id {text!r} has lost digits by being saved as a decimal number. "
                "Save the ids again, as text or as integers."
            )
