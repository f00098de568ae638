"""Reading one column of a DataFrame as numbers, answers or category labels."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from sca_bayes.data.read.dates import as_category, as_days, is_dates, refuse_dotted_months
from sca_bayes.data.read.spelling import as_seen, first_cell, is_text, without_blanks
from sca_bayes.errors import DataWarning, setting, warn

_NUMERIC_KINDS = {"integer", "floating", "mixed-integer-float", "boolean", "decimal", "timedelta", "empty"}
BLANK = {"", "n/a", "#n/a", "nan", "nat", "<na>", "null"}
_ANSWERS = {"true": 1, "yes": 1, "t": 1, "y": 1, "false": 0, "no": 0, "f": 0, "n": 0}
_ANSWERS |= {"same": 1, "different": 0}
# Digits dressed with separators, a currency, a unit sign or brackets.
_DRESSED_NUMBER = r"[-+−(]?\s*[$€£¥]?\s*[-−]?\d[\d\s.,'’]*\s*[%$€£¥]?\s*[-)]?"
_SERIALIZED_VECTOR = (
    r"(?:array\(|tensor\()?[\[({]\s*[-+]?\.?\d[-+\d.eE]*[\s,;][-+\d.eE,;\s]+[\])}]\)?"
    r"|(?:[-+]?\d*\.\d+(?:[eE][-+]?\d+)?[\s,;|]+){2,}[-+\d.eE]+"
)
_IDEOGRAPH = "[\u3040-\u30ff\u4e00-\u9fff]"  # Chinese and Japanese have no spaces; a word has about two
# (median words per value, distinct values per row): the longer the values, the more often they may repeat.
_FREE_TEXT_THRESHOLDS = [(3, 0.75), (5, 0.2), (8, 0.0)]
_MIN_DISTINCT_TEXTS = 5
_SAMPLE_SIZE = 1000


def is_categorical(name: str, column: pd.Series) -> bool:
    """Whether to one-hot encode. Numbers with a stray word among them are an error, not categories."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if column.dtype.kind == "c":
        raise ValueError(f"Column {name!r} holds complex numbers; give each part a column.")
    if column.dtype.kind in "biufm":
        return False
    values = without_blanks(column).dropna()
    if types.infer_dtype(values) in _NUMERIC_KINDS:
        return False
    if values.map(types.is_list_like).any():
        raise ValueError(
            f"Column {name!r} holds lists or the like. Make them vectors of numbers, all of one length, "
            "give each option a boolean column, or " + setting("ignore", name, "drop it") + "."
        )
    words = pd.to_numeric(values, errors="coerce").isna()
    if words.any() and is_mostly_numbers(values, ~words):
        raise stray_cell(name, values[words], may_be_labels=True)
    texts = values.astype(str)
    if words.any() or texts.str.match(r"0\d").any():  # leading zeros mark a code
        return True
    refuse_dotted_months(values)
    is_whole = bool(texts.str.fullmatch(r"\d+").all())
    if not is_whole or texts.nunique() > 2:
        warn(
            f"Column {name!r} holds numbers as text ({first_cell(values)}), and is read as "
            f"{'labels' if is_whole else 'numbers'}. To say which, use pd.to_numeric or {as_category(name)}.",
            DataWarning,
        )
    return is_whole


def find_unsupported_content(column: pd.Series) -> str | None:
    """Return what a column of strings holds if that is free text or serialized vectors, and else None."""
    if not is_text(column) or (texts := without_blanks(column).dropna()).empty:
        return None
    labels = pd.Series(texts.unique(), dtype=object)
    sample = labels[:_SAMPLE_SIZE]
    if sample.str.fullmatch(_SERIALIZED_VECTOR).mean() > 0.5:
        return "vectors written as text"
    word_count = (sample.str.count(r"\S+") + sample.str.count(_IDEOGRAPH) // 2).median()
    distinct_fraction = len(labels) / len(texts) if len(labels) >= _MIN_DISTINCT_TEXTS else 0
    is_free_text = any(
        word_count >= min_words and distinct_fraction >= min_fraction
        for min_words, min_fraction in _FREE_TEXT_THRESHOLDS
    )
    return "free text" if is_free_text else None


def is_mostly_numbers(values: pd.Series, is_number: pd.Series) -> bool:
    return bool((is_number | values.astype(str).str.fullmatch(_DRESSED_NUMBER)).mean() >= 0.5)


def stray_cell(
    name: str, odd: pd.Series, advice: str | None = None, may_be_labels: bool = False
) -> ValueError:
    fix = "Make it a number or a blank" + (", or use " + as_category(name) if may_be_labels else "") + "."
    kind = "mostly numbers" if may_be_labels else "numeric"
    return ValueError(f"Column {name!r} is {kind}, but {first_cell(odd)}. " + (advice or fix))


def as_numbers(name: str, column: pd.Series) -> np.ndarray:
    """Floats with NaN for blanks. Dates and durations count days."""
    column = without_blanks(column)
    if is_dates(column):
        return as_days(name, column, None)
    if column.dtype.kind == "m" or types.infer_dtype(column) == "timedelta":
        column = pd.to_timedelta(column) / pd.Timedelta(days=1)
    numbers = pd.to_numeric(column, errors="coerce")
    if (words := (numbers.isna() & column.notna()) | numbers.isin([np.inf, -np.inf])).any():
        raise stray_cell(name, column[words])
    return numbers.to_numpy(dtype=np.float64, na_value=np.nan)


def as_answers(values: Any) -> np.ndarray:
    """Numbers, with yes and no as 1 and 0, and NaN for anything else."""
    if (values := pd.Series(values)).dtype.kind in "biuf":
        return values.to_numpy(np.float64, na_value=np.nan)
    codes, texts = pd.factorize(values.astype(str))
    words = pd.Series([_ANSWERS.get(text.strip().lower(), text) for text in texts], dtype=object)
    return np.append(pd.to_numeric(words, errors="coerce").to_numpy(np.float64), np.nan)[codes]


def as_labels(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """A code per item, -1 for a blank, and the text of each code."""
    codes, values = pd.factorize(column)
    texts = pd.Series([_text(value) or None for value in values], dtype=object)
    merged, labels = pd.factorize(texts)
    return np.append(merged, -1)[codes], list(labels)


def _text(value: Any) -> str:
    # One blank turns a column of integers into floats, and 2.0 must still be category 2.
    whole = isinstance(value, Real) and not isinstance(value, bool) and float(value).is_integer()
    return str(int(value)) if whole else as_seen(str(value))
