"""Text that marks a missing value where an id, a rater or a layer is expected."""

import numpy as np
import pandas as pd

from sca_bayes.data.read.schema import describe_row, has_header
from sca_bayes.data.read.spelling import without_blanks
from sca_bayes.errors import DataWarning, some, warn

# Case matters, since Nan, Nat and Null are people's names.
MISSING_MARKERS = ["null", "NULL", "None", "nan", "NaN", "NAN", "NaT", "<NA>", "undefined", "\\N", "(null)"]
MISSING_MARKERS += ["N/A", "n/a", "#N/A", "#NA", "#REF!", "#VALUE!", "#NULL!"]
_AMBIGUOUS_MARKERS = ["NA", "na", "Null", "none", "NONE", "nil", "missing", "?", "-", "--", "."]


def find_missing(values: pd.Series) -> np.ndarray:
    """Return a mask of the missing values. Among numbers, an ambiguous marker such as NA is one too."""
    codes, distinct = pd.factorize(values)
    names = without_blanks(pd.Series(np.asarray(distinct)))
    is_missing, is_ambiguous = names.isna() | names.isin(MISSING_MARKERS), names.isin(_AMBIGUOUS_MARKERS)
    if is_ambiguous.any():
        others = names[~is_missing & ~is_ambiguous].astype(str)
        if len(others) and pd.to_numeric(others, errors="coerce").notna().all():
            is_missing |= is_ambiguous
    return np.append(is_missing, True)[codes]


def require_ids(table: pd.DataFrame) -> None:
    """Check the id columns from which the items are collected, where no table of items lists them."""
    if table.empty or all(isinstance(dtype, np.dtype) and dtype.kind in "iu" for dtype in table.dtypes):
        return
    values = pd.Series(table.to_numpy().ravel())
    is_missing = find_missing(values)
    if not (is_reported := is_missing if is_missing.any() else values.isin(_AMBIGUOUS_MARKERS)).any():
        return
    position = int(is_reported.argmax())
    row, column = divmod(position, table.shape[1])
    has_names = has_header(table) or table.index.name == "line"
    location = describe_row(table, row, table.columns[column] if has_names else None)
    value = some([values[position]])
    if is_missing.any():
        raise ValueError(
            f"{location} has a blank in place of an id: {value} ({is_missing.sum():,} such in all). "
            "Drop such rows; or if it is an id, list it in a table of items."
        )
    warn(
        f"{location} has {value}, which is read as an id. If it is a missing value, drop the row.",
        DataWarning,
    )
