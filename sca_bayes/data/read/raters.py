"""Who gave each answer."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sca_bayes.data.read.id_columns import require_exact
from sca_bayes.data.read.labels import as_values
from sca_bayes.data.read.missing_ids import find_missing
from sca_bayes.data.read.schema import RATER_COLUMN, describe_row, find_column, resolve_role
from sca_bayes.data.read.spelling import normalize_names, warn_of_twins
from sca_bayes.errors import DataWarning, TooLargeError, setting, warn

MAX_RATERS = 50_000


class Raters(NamedTuple):
    codes: np.ndarray  # (P,) indices into `names`
    names: pd.Index

    def take(self, index: Any) -> "Raters":
        return Raters(self.codes[index], self.names)


def resolve_raters(
    table: pd.DataFrame | None, raters: Any, columns: Any, id_names: Collection[Any]
) -> tuple[Any, Any]:
    """As `resolve_role`. Without `raters` and `columns`, the raters are in any column named rater."""
    if raters is None and table is not None and (label := find_column(table, RATER_COLUMN)) is not None:
        if columns is None:
            return label, table[label]
        if label not in list(columns):
            message = f"Column {label!r} is not used, so all answers count as one rater's. To use it, pass "
            warn(message + setting("raters", label) + ".", DataWarning)
    return resolve_role(table, raters, "raters", id_names)


def read_raters(raters: Any, table: pd.DataFrame | None, ids: np.ndarray) -> Raters | None:
    """`ids` has the item ids in each row of `table`."""
    if raters is None:
        return None
    column = getattr(raters, "name", None)
    if isinstance(raters, list | tuple):
        raters = pd.Series(raters, dtype=object).to_numpy()
    values = pd.Series(np.asarray(as_values(raters, "raters", table, ids)))
    if len(values) != len(ids):
        raise ValueError(f"There are {len(ids):,} rows but {len(values):,} raters. Give one for each row.")
    if (is_missing := find_missing(values)).any():
        position = int(is_missing.argmax())
        raise ValueError(
            f"{describe_row(table, position, column)} has no rater: {values[position]!r}. "
            "Name one, or drop the row."
        )
    require_exact(values.to_numpy(), "raters")
    codes, names = pd.factorize(normalize_names(values), sort=True)
    if len(names) > MAX_RATERS:
        raise TooLargeError(
            setting("raters", text="raters")
            + f" has {len(names):,} distinct values, and the limit is {MAX_RATERS:,}. Check that it names "
            "people and not trials; or merge the raters who gave few answers, or fit without raters."
        )
    warn_of_twins("There are raters", names if names.dtype.kind == "O" else ())
    return Raters(codes, names.infer_objects().rename(None))
