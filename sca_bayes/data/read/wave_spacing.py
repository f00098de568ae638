"""The elapsed time between waves. The model takes one step for each wave, so the intervals must be equal."""

import re
from contextlib import suppress
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from sca_bayes.data.read.dates import as_dates, is_dates
from sca_bayes.data.read.spelling import is_text
from sca_bayes.errors import setting

EVEN_SPACING_HINT = (
    "To count each wave as one step after the one before, whatever time has elapsed, pass "
    + setting("evenly_spaced", True)
    + "."
)
_MAX_INTERVAL_RATIO = 4 / 3  # longest over shortest: allows 28 to 31 days, or 6 to 8
_MAX_STEP_ERROR = 0.2  # between a later wave's time and a whole number of steps
# 202101, 2021-01, 2021Q1, 2021 H2 or 2021-W1
_PART_OF_YEAR = r"^((?:19|20)\d\d)[-_ /]?([HQMW]|(?=0[1-9]$|1[0-2]$)|(?<=[-/])(?=[1-9]$))(\d\d?)$"
_PARTS_PER_YEAR = {"": 12, "M": 12, "Q": 4, "H": 2}
_SEASON = r"^((?:19|20)\d\d)[-/–](\d\d|\d{4})$"  # 2019-20


def require_even_spacing(waves: pd.Categorical) -> None:
    """Raise ValueError if the observed waves are unevenly spaced: in time, or else among the categories."""
    codes = np.unique(waves.codes)
    names = list(waves.categories[codes])
    times = compute_times(names)
    intervals = np.diff(codes if times is None or (np.diff(times) <= 0).any() else times)
    if not _is_uniform(intervals):
        shortest, longest = intervals.argmin(), intervals.argmax()
        raise ValueError(
            f"The waves are unevenly spaced: the interval from {names[longest]} to {names[longest + 1]} is "
            f"{intervals[longest] / intervals[shortest]:.3g} times that from {names[shortest]} to "
            f"{names[shortest + 1]}. Keep waves at equal intervals, or bin them with "
            + setting("period")
            + ". "
            + EVEN_SPACING_HINT
        )


def count_steps(waves: list[Any], time: Any) -> int | None:
    """Return how many intervals `time` lies after the last of `waves`; None if their intervals do not say.

    The count is 0 for a time that is not later, or that is not a whole number of intervals later.
    """
    times = compute_times([*waves, time])
    if times is None or len(waves) < 2 or (intervals := np.diff(times[:-1])).min() <= 0:
        return None
    steps = (times[-1] - times[-2]) / intervals.mean()
    is_whole = _is_uniform(intervals) and abs(steps - round(steps)) < _MAX_STEP_ERROR
    return max(round(steps), 0) if is_whole else 0


def _is_uniform(intervals: np.ndarray) -> bool:
    return len(intervals) < 2 or bool(intervals.max() <= _MAX_INTERVAL_RATIO * intervals.min())


def compute_times(names: list[Any]) -> np.ndarray | None:
    """Return a number for each date, part of a year, number or numbered name, such as "wave 2"; or None."""
    texts = pd.Series(list(map(str, names)))
    start_year, end_year = texts.str.extract(_SEASON).to_numpy(np.float64, na_value=np.nan).T
    if ((end_year - start_year) % 100 == 1).all():
        return start_year
    parts_of_year = texts.str.extract(_PART_OF_YEAR)
    if parts_of_year.notna().all(axis=None) and parts_of_year[1].nunique() == 1:
        return np.array(
            [_count_parts(int(year), unit, int(part)) for year, unit, part in parts_of_year.to_numpy()]
        )
    if (dates := _convert_dates(names, texts)) is not None:
        is_monthly = len({time.day for time in dates}) == 1 or all(time.is_month_end for time in dates)
        months = np.array([12 * time.year + time.month for time in dates])
        if is_monthly and len(set(months)) == len(months):
            return months
        return np.array([time.timestamp() for time in dates])
    if all(isinstance(name, pd.Timedelta) for name in names):
        return np.array([name.total_seconds() for name in names])
    if not np.isnan(numbers := pd.to_numeric(texts, errors="coerce").to_numpy(np.float64)).any():
        return numbers
    parts = [re.split(r"(\d+)", text) for text in texts]
    is_numbered = len(parts[0]) == 3 and len({tuple(tokens[::2]) for tokens in parts}) == 1
    return np.array([int(tokens[1]) for tokens in parts]) if is_numbered else None


def _count_parts(year: int, unit: str, part: int) -> int:
    if unit == "W":
        return date.fromisocalendar(year, 1, 1).toordinal() // 7 + part
    return year * _PARTS_PER_YEAR[unit] + part


def _convert_dates(names: list[Any], texts: pd.Series) -> list[pd.Timestamp] | None:
    if all(isinstance(name, date | np.datetime64 | pd.Period) for name in names):
        return [name.start_time if isinstance(name, pd.Period) else pd.Timestamp(name) for name in names]
    is_compact = texts.str.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d|\d\d?[-/](19|20)\d\d").all()
    if is_compact or (is_text(pd.Series(names)) and is_dates(texts)):
        with suppress(ValueError):  # ambiguous dates, whose order the user has given
            return list(as_dates("wave", texts, None, is_time=True, local=True))
    return None
