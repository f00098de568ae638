"""From a column of times, or a dict's keys, to waves in their order."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timezone
from typing import Any

import numpy as np
import pandas as pd

from sca_bayes.data.read.dates import SHORT_DATE, as_dates, is_dates, refuse_dotted_months
from sca_bayes.data.read.spelling import is_text, match, without_blanks
from sca_bayes.data.read.wave_spacing import EVEN_SPACING_HINT, count_steps
from sca_bayes.errors import DataWarning, setting, some, warn

_MOST_MISSED = 0.2  # of the first or last period; ties pile up slowly, so a little less changes few
_TOLERANCE = 1e-9  # in periods, so that 0.3 / 0.1 is not rounded down to 2
_CALENDAR = re.compile(r"(?P<count>[1-9]\d*)? ?(?P<unit>[MQY]|^[Wwmqy]$)[SE]?")  # 2W is a length
_MONTHS_OR_MINUTES = re.compile(r"(\d|1[0-2]) ?m|P\d+M")


@dataclass(frozen=True)
class Timing:
    """What the times cannot say of themselves."""

    period: Any = None
    order: Sequence[Any] | None = None
    day_first: bool | None = None
    evenly_spaced: bool = False

    def waves(self, times: pd.Series) -> pd.Categorical:
        """Each row's wave, as an ordered category."""
        if self.period is not None:
            return self._in_periods(_as_numbers(times))
        if self.order is None and getattr(times.dtype, "ordered", False):
            return times.array
        if self.order is None:
            if times.dtype.kind == "O" and not is_dates(times):
                _refuse_clipped_dates(times)
            times = _as_numbers(times)
            times = self._elapsing(times) if times.dtype == object and is_dates(times) else times
            return pd.Categorical(times, _in_order(times), ordered=True)
        if isinstance(self.order, str | set | frozenset):
            raise TypeError(f"order must be a list of the waves, from first to last, not {self.order!r}.")
        names = pd.Index(self.order, tupleize_cols=False)
        if ((codes := match(names, times.to_numpy(dtype=object))) < 0).any():
            raise ValueError(setting("order", text="order") + f" lacks {some(times[codes < 0].unique())}.")
        return pd.Categorical.from_codes(codes, names, ordered=True)

    def find(self, waves: pd.Index, wanted: list[Any]) -> np.ndarray:
        """The place of each wanted wave, or -1."""
        return match(waves, self._spelt_like(waves, wanted).to_numpy(dtype=object))

    def steps_beyond(self, waves: pd.Index, wanted: Any) -> int | None:
        """As `count_steps`, for a time that may be spelt as text."""
        return count_steps(list(waves), self._spelt_like(waves, [wanted])[0])

    def assign_waves(self, waves: pd.Index, times: pd.Series) -> pd.Index:
        """Return the start of the period that holds each time, in the sequence that `waves` begin."""
        step, unit = self._step(times := _as_numbers(times))
        if unit is None:
            return pd.Index(np.round(np.floor(times / step + _TOLERANCE).astype(np.int64) * step, 12))
        origin = waves[0]
        if unit in "hD":
            dates = self._dates(times, local=origin.tz is None).dt.tz_localize(origin.tz and "UTC")
            return pd.Index(origin + (dates - origin) // step * step)
        periods = self._dates(times, local=True).dt.to_period(unit)
        return pd.Index(periods - (periods.astype(np.int64) - origin.ordinal) % step)

    def _spelt_like(self, waves: pd.Index, wanted: list[Any]) -> pd.Series:
        """pandas would take 01/02/2021 for January."""
        names, zone = pd.Series(wanted, dtype=object, name=waves.name or "wave"), getattr(waves, "tz", None)
        if isinstance(waves, pd.DatetimeIndex | pd.PeriodIndex) and is_text(names) and is_dates(names):
            dates = self._dates(names, local=zone is None).dt
            return (
                dates.tz_localize(zone and "UTC") if waves.dtype.kind == "M" else dates.to_period(waves.freq)
            )
        return names

    def by_waves(self, given: Mapping[Any, Any], waves: list[Any]) -> Mapping[Any, Any]:
        """With keys such as "2021-01-03" spelt as the waves are."""
        places = self.find(pd.Index(waves, tupleize_cols=False), list(given))
        return {key if place < 0 else waves[place]: given[key] for key, place in zip(given, places)}

    def _dates(self, times: pd.Series, local: bool) -> pd.Series:
        return as_dates(str(times.name), times, self.day_first, is_time=True, local=local)

    def _elapsing(self, times: pd.Series) -> pd.Series:
        """As the clock showed them; but if it was ever put forward or back, in the zone of the first."""
        local, utc = self._dates(times, local=True), self._dates(times, local=False)
        if (offsets := local - utc).nunique() == 1:
            return local
        return utc.dt.tz_localize("UTC").dt.tz_convert(timezone(offsets.iloc[utc.argmin()]))

    def _in_periods(self, times: pd.Series) -> pd.Categorical:
        """A wave is named by its start, or by its first week, month, quarter or year."""
        step, unit = self._step(times)
        if unit is None:
            origin, numbers = 0, np.floor(times / step + _TOLERANCE).astype(np.int64)
        elif unit in "hD":
            times = self._elapsing(times) if unit == "h" else self._dates(times, local=True)
            numbers = (times - (origin := times.min().normalize())) // step
        else:
            periods = (times := self._dates(times, local=True)).dt.to_period(unit)
            numbers = (periods.astype(np.int64) - (origin := periods.min()).ordinal) // step
        codes, found = pd.factorize(numbers, sort=True)
        starts = [origin + number * step for number in found.tolist()]
        starts = np.round(starts, 12).tolist() if unit is None else starts  # 0.3, and not 3 × 0.1
        if len(skips := np.flatnonzero(np.diff(found) > 1)) and not self.evenly_spaced:
            raise ValueError(
                f"The waves are unevenly spaced: no event falls between the waves {starts[skips[0]]} and "
                f"{starts[skips[0] + 1]} ({found[-1] - found[0] + 1 - len(found):,} empty periods in all). "
                "Use a longer " + setting("period") + ". " + EVEN_SPACING_HINT
            )
        _check_ends(times, starts, step)
        return pd.Categorical.from_codes(codes, starts, ordered=True)

    def _step(self, times: pd.Series) -> tuple[Any, str | None]:
        """The period's length, and whether it counts hours (h), days (D), a calendar's units or numbers."""
        text, are_numbers = str(self.period).strip(), times.dtype.kind in "iuf"
        if not np.isnan(number := pd.to_numeric(text, errors="coerce")):
            if are_numbers and number > 0:
                return number, None
        elif not are_numbers or times.drop_duplicates().astype(str).str.fullmatch(SHORT_DATE).all():
            if calendar := _CALENDAR.fullmatch(text):
                return int(calendar["count"] or 1), calendar["unit"].upper()
            given = "1" * text.isalpha() + text if isinstance(self.period, str) else self.period
            length = pd.to_timedelta(given, errors="coerce")
            if length > pd.Timedelta(0) and not _MONTHS_OR_MINUTES.fullmatch(text):
                return length, "h" if length % pd.Timedelta(days=1) else "D"
        raise ValueError(
            setting("period", self.period) + f" does not suit the column {times.name!r}. For dates, give "
            "15min, 1h, 7D, W, M, 3M, Q, Y or the like; and for numbers, a number in their own units."
        )


def _as_numbers(times: pd.Series) -> pd.Series:
    """Text becomes numbers if all of it can, and whole ones become integers."""
    if (times := without_blanks(times).infer_objects()).dtype.kind not in "Of" or is_dates(times):
        return times.astype(object) if pd.api.types.is_string_dtype(times) else times
    if (numbers := pd.to_numeric(times, errors="coerce")).isna().any():
        return times.astype(object)
    refuse_dotted_months(times)
    return numbers if (numbers % 1 != 0).any() else numbers.astype(np.int64)


def _refuse_clipped_dates(times: pd.Series) -> None:
    """The numbers in 03.01, 03012021, 1 pm, or FY99 beside FY00 do not run in the order of time."""
    texts = pd.Series(times.unique(), dtype=object).map(str).str.strip()
    turns = all(texts.str.contains(rf"(?<!\d){decade}\d$").any() for decade in "09") and len(texts) < 50
    if turns or texts.str.fullmatch(r"(?i)0\d\.\d\d|0\d{3}(19|20)\d\d|\d+ ?[ap]m").any():
        raise _no_order(texts)


def _no_order(names: Any) -> ValueError:
    return ValueError(
        f"The order in time of {some(names, 10)} is not plain. List them from first to last with "
        + setting("order")
        + ", or write numbers, or dates such as 2021-03-14."
    )


def _in_order(times: pd.Series) -> Any:
    """Names have an order only if they differ in one number, or in several that begin with a year."""
    if len(listed := times.unique()) == 1 or not any(isinstance(each, str) for each in listed):
        return times.drop_duplicates().sort_values()
    parts = {name: re.split(r"(\d+)", str(name)) for name in listed}
    (words, *others), first = {tuple(each[::2]) for each in parts.values()}, parts[listed[0]]
    if not others and (len(words) == 2 or (len(words) > 2 and len(first[1]) == 4)):
        ordered = sorted(listed, key=lambda name: list(map(int, parts[name][1::2])))
        may_count_down = ordered != list(listed) or re.search(r"(?i)(\bt| )-$", words[0])  # t-2, t-1
        is_distinct = len({tuple(map(int, each[1::2])) for each in parts.values()}) == len(parts)
        if is_distinct and not (words[0].endswith("-") and may_count_down):
            return ordered
    raise _no_order(listed)


def _check_ends(times: pd.Series, starts: list[Any], step: Any) -> None:
    """A record that starts or stops inside a period makes that wave look sparse."""
    usual_gap = (times.max() - times.min()) / max(times.nunique() - 1, 1)
    for side, wave in {"first": starts[0], "last": starts[-1]}.items():
        start, stop = (getattr(edge, "start_time", edge) for edge in (wave, wave + step))
        missed = times.min() - start if side == "first" else stop - times.max()
        if len(starts) > 1 and missed - usual_gap > _MOST_MISSED * (stop - start):
            warn(
                f"The events cover only {1 - missed / (stop - start):.0%} of the {side} wave, {wave}. If the "
                "record is cut short there, leave those events out, or the wave will look sparse.",
                DataWarning,
            )
