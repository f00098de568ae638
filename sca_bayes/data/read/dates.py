"""Columns of dates, held as dates or as text. pandas parses them, and this asks where it would guess."""

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from sca_bayes.data.read.spelling import first_cell, without_blanks
from sca_bayes.errors import setting, some

_TIME = r"(?:,?[ T]\d{1,2}:\d\d.*)?"
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_NO_VERSION = r"(?!\d\.\d+\.\d\d$)"  # such as 1.2.10
_YEAR_LAST = rf"^{_NO_VERSION}(\d\d?)([-/.])(\d\d?)[-/.]((\d\d(?:\d\d)?){_TIME})$"
_DATE = (
    rf"(?i)(?:\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}|\d{{4}}[-/ ]{_MONTH}[-/ ]\d{{1,2}}|{_MONTH}[- ]\d{{4}}"
    rf"|(?:[a-z]{{3,9}},? )?(?:{_DAY}[-/ ]?{_MONTH}|{_MONTH}[-/ ]{_DAY}),?[-/ ]?"
    rf"(?:\d{{4}}|(?<=\D)\d\d)){_TIME}|[a-z]{{3}} {_MONTH} +{_DAY}{_TIME} \d{{4}}|{_YEAR_LAST}"
)
# 2021, 20210103, 2021-01 and 01/2021 are dates only where the user has said that the column holds times.
SHORT_DATE = r"(?:19|20)\d\d(?:\d{4}|[-/]\d\d?)?|\d\d?[-/](?:19|20)\d\d"
_ZONE = r"^(.{6,}?\d:\d\d[\d:.,]*+(?: ?[AaPp][Mm]\b)?+) ?([-+A-Za-z].*?)( \d{4})?$"
_KNOWN_ZONE = r"Z|UTC|GMT|[-+]\d\d:?(?:\d\d)?"


def _texts(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """A code for each cell, -1 for a blank, and the text of each code."""
    codes, values = pd.factorize(without_blanks(column))
    return codes, pd.Series(list(map(str, values)), dtype=object)


def is_dates(column: pd.Series) -> bool:
    """Whether at least half of the cells are dates. The others are then errors."""
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return column.dtype.kind == "M"
    values = without_blanks(column.dropna().iloc[:: len(column) // 1000 + 1]).dropna()
    return (
        infer_dtype(values) == "period" or values.map(str).astype(object).str.fullmatch(_DATE).mean() >= 0.5
    )


def date_order(name: str, column: pd.Series) -> bool | None:
    """Whether 03/01/2021 has the day first, judging by the other cells. None if that does not arise."""
    return None if column.dtype.kind == "M" else _day_comes_first(name, _texts(column)[1], None)


def _day_comes_first(name: str, texts: pd.Series, default: bool | None) -> bool | None:
    if (parts := texts.str.extract(_YEAR_LAST).dropna()).empty:
        return default
    first, second, last = (parts[place].astype(int) for place in (0, 2, 4))
    if (first > 12).any() and (second > 12).any():
        both = some([texts[(first > 12).idxmax()], texts[(second > 12).idxmax()]])
        raise ValueError(f"Column {name!r} has dates with the day first and with the month first: {both}.")
    if (second > 12).any():
        return False
    if default is not None:
        return default or bool((first > 12).any())
    may_lead_with_year = np.ptp(first) <= np.ptp(last) and last.max() <= 31  # 21-03-01 to 21-03-09
    if (parts[1] == ".").all() or ((first > 12).any() and not may_lead_with_year):  # dots have the day first
        return True
    if (first == second).all():
        return None
    raise ValueError(
        f"Column {name!r} has dates such as {texts[(first != second).idxmax()]!r}, whose order is ambiguous. "
        "Write them as 2021-03-14; or if the year is last, read them with "
        + setting("date_order", "dmy", "pd.to_datetime(column, dayfirst=True)")
        + ", or "
        + setting("date_order", "mdy", "dayfirst=False")
        + "."
    )


def as_dates(
    name: str, column: pd.Series, day_first: bool | None, *, is_time: bool = False, local: bool = False
) -> pd.Series:
    """With no zone: in UTC, or if `local` as the clock showed them. NaT for a blank."""
    if infer_dtype(column) == "period":
        column = pd.Series(pd.PeriodIndex(column).to_timestamp(), column.index)
    if column.dtype.kind == "M":
        return (column if local else pd.to_datetime(column, utc=True)).dt.tz_localize(None)
    codes, texts = _texts(column)
    texts = texts.str.replace(r"(?<=[-+]\d{4}) \(?[A-Z]{3,5}\)?$", "", regex=True)  # the offset says it all

    def refuse(which: pd.Series, fault: str) -> None:
        if which.any():
            odd = first_cell(column[codes == which.idxmax()])
            raise ValueError(f"Column {name!r} holds dates, but {odd}, " + fault + ".")

    is_date = texts.str.fullmatch(f"{_DATE}|{SHORT_DATE}" if is_time else _DATE)
    if _day_comes_first(name, texts, day_first):  # pandas' dayfirst would turn 2021-03-01 round too
        texts = texts.str.replace(_YEAR_LAST, r"\3/\1/\4", regex=True)
    clocks = texts.str.replace(_ZONE, r"\1\3", regex=True)
    if not local:
        is_known = texts.str.extract(_ZONE)[1].fillna("Z").str.fullmatch(_KNOWN_ZONE)
        refuse(~is_known, "whose time zone is not certain. Write it as -05:00")
    given = (clocks if local else texts).where(is_date)
    dates = pd.to_datetime(given, format="mixed", utc=True, errors="coerce").dt.tz_localize(None)
    others = "" if is_time else ", leave it blank, or use " + as_category(name)
    refuse(dates.isna(), "which is not one. Write it as 2021-03-14" + others)
    ahead = clocks[dates > pd.Timestamp.now()]
    refuse(~ahead.str.contains(r"\d{4}"), "whose century is not certain. Write the year in full")
    return dates.reindex(codes).set_axis(column.index)


def as_days(name: str, column: pd.Series, day_first: bool | None) -> np.ndarray:
    """Days since 1970, with NaN for blanks."""
    elapsed = as_dates(name, column, day_first) - np.datetime64("1970-01-01")
    return (elapsed / np.timedelta64(1, "D")).to_numpy(np.float64, na_value=np.nan)


def refuse_dotted_months(column: pd.Series) -> None:
    """As decimals, 01.2021 would come before 11.2020, and 2020.10 would be 2020.1."""
    texts = _texts(column)[1]
    parts = texts.str.extract(r"^(?:19|20)\d\d\.([1-9]|[1-4]\d|5[0-3])$")[0]  # or weeks
    is_month_first = texts.str.fullmatch(r"(0?[1-9]|1[0-2])\.((19|20)\d\d|199|20[1-9])").all()
    if len(texts) > 1 and (is_month_first or (parts.notna().all() and parts.str.len().nunique() > 1)):
        raise ValueError(
            f"Column {column.name!r} may hold months or decimals: {first_cell(column.dropna())}. "
            "Write a month as 2020-11, or use other units."
        )


def as_category(name: str) -> str:
    return setting("categorical", name, "the 'category' dtype")
