"""A column of a file, in which every cell is text, as the numbers or labels that it spells."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sca_bayes.data.read import columns
from sca_bayes.data.read.columns import BLANK
from sca_bayes.data.read.dates import as_dates, is_dates, refuse_dotted_months
from sca_bayes.data.read.spelling import is_text
from sca_bayes.errors import DataWarning, setting, warn

_TRUTH = {"true": 1.0, "false": 0.0}


@dataclass(frozen=True)
class Notation:
    """What a file cannot say of itself."""

    decimal: str = "."
    thousands: str | None = None
    day_first: bool | None = None

    def plain(self, text: pd.Series) -> pd.Series:
        """As Python writes numbers. Other cells come out as no number."""
        if self.thousands:
            mark = r"\s" if self.thousands == " " else re.escape(self.thousands)
            grouped = text.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({mark}\d{{3}})+([{self.decimal}]\d+)?")
            text = text.mask(grouped, text.str.replace(mark, "", regex=True))
        return text.str.translate(str.maketrans("−,.", "-.," if self.decimal == "," else "-,."))

    def numbers(self, text: pd.Series) -> pd.Series:
        """NaN for a cell that is not a number."""
        return pd.to_numeric(self.plain(text), errors="coerce").astype(np.float64)

    def with_plain_numbers(self, column: pd.Series) -> pd.Series:
        """Still text, for `data` to judge."""
        if not is_text(column) or self == Notation(day_first=self.day_first):
            return column
        return self.plain(column).where(self.numbers(column).notna(), column)

    def typed(self, column: pd.Series, as_labels: bool = False, as_numbers: bool = False) -> pd.Series:
        """With neither `as_labels` nor `as_numbers`, the column is judged by what it holds."""
        if not is_text(column):
            return column.astype("category") if as_labels else column
        name, text = str(column.name), column.astype(object).where(column.notna(), "").str.strip()
        lower = text.str.lower()
        # "NA" may be North America or Namibia, so among labels it stays one.
        labels, present = text.mask(lower.isin(BLANK)), text[~lower.isin(BLANK | {"na"})]
        if as_labels:
            return labels.astype("category")
        if lower.isin({*_TRUTH, *BLANK, "na"}).all():
            return lower.map(_TRUTH).astype(float)
        if (numbers := self.numbers(present)).notna().all():
            if as_numbers or not (present.str.fullmatch(r"\d+").all() and present.str.match(r"0\d").any()):
                refuse_dotted_months(present)
                return self.numbers(text)
            warn(f"Column {name!r} has leading zeros, so it is read as labels.", DataWarning)
        elif is_dates(present):
            dates = text.where(text.isin(present))
            # As text, new items' dates are read in the order of the fit's.
            return dates if self.day_first is None else as_dates(name, dates, self.day_first)
        elif not as_numbers and columns.find_unsupported_content(present):
            return labels  # not as categories, which would declare them to be labels
        elif as_numbers or columns.is_mostly_numbers(present, numbers.notna()):
            odd = present[numbers.isna()]
            raise columns.stray_cell(name, odd, self._advice(odd), may_be_labels=not as_numbers)
        elif (text == "NA").any():
            warn(f"Column {name!r}: 'NA' is read as a label. Leave a missing value blank.", DataWarning)
        return labels.astype("category")

    def _advice(self, odd: pd.Series) -> str | None:
        """The first notation that fits, keeping the decimal mark if it can: 31,000 is not 31."""
        dressed, other = odd[odd.str.fullmatch(r"[-+]?[\d\s.,'’]+")], "," if self.decimal == "." else "."
        tried = [Notation(self.decimal, mark) for mark in (other, " ", "'", "’")]
        for each in [*tried, *(Notation(other, mark) for mark in (None, self.decimal, " "))]:
            if odd.index[0] in dressed.index and (numbers := each.numbers(dressed)).notna().all():
                advice = f"If that means {numbers.iloc[0]:.15g}, pass"
                for mark in ("decimal", "thousands"):
                    if getattr(each, mark) not in (None, getattr(self, mark)):
                        advice = advice + " " + setting(mark, getattr(each, mark))
                return advice + " to read it so."
        return None
