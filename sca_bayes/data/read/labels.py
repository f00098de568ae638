"""What was observed of each pair: a link, a count, a rating or an ordered level."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sca_bayes.data.read.columns import as_answers
from sca_bayes.data.read.frames import plain
from sca_bayes.data.read.pair_tables import find_documented_endpoints
from sca_bayes.data.read.schema import find_columns
from sca_bayes.errors import DataWarning, setting, some, warn
from sca_bayes.observations import BY_KIND

_DISSIMILARITY = re.compile(r"dissim|distance|differen", re.I)


def as_values(values: Any, name: str, pairs: Any, listed: np.ndarray, id_columns: Sequence[Any] = ()) -> Any:
    """A (P,) array in the order of `pairs`, whose ids are `listed`; or a Categorical, if it is ordered."""
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, pd.Series):
        values = _matched(values, name, pairs, listed, id_columns)
    values = plain(values)
    if isinstance(getattr(values, "dtype", None), pd.CategoricalDtype) and values.dtype.ordered:
        return pd.Categorical(values)
    array = np.array(values)
    if array.ndim != 1:
        raise ValueError(f"{name} must have shape (P,), not {array.shape}.")
    return array


def _matched(
    values: pd.Series, name: str, pairs: Any, listed: np.ndarray, id_columns: Sequence[Any]
) -> pd.Series:
    """A Series is matched by its index: to that of a table of pairs, or to the pairs themselves."""
    rows = pairs.index if isinstance(pairs, pd.DataFrame | pd.Series) else None
    if rows is not None and rows.equals(values.index):
        return values
    candidates = []
    if len(levels := list(values.index.names)) == 2:
        endpoints = find_columns(levels, id_columns) or find_documented_endpoints(levels)
        is_reversed = endpoints is not None and endpoints != levels
        candidates = [pd.MultiIndex.from_arrays(list(listed.T[:: -1 if is_reversed else 1]))]
    for wanted in [*candidates, rows]:
        if wanted is None or wanted.nlevels != values.index.nlevels:
            continue
        if wanted.equals(values.index):
            return values
        if values.index.is_unique and (places := values.index.get_indexer(wanted)).min(initial=0) >= 0:
            if wanted is rows:
                warn(
                    f"{name} and pairs have their rows in different orders, and are matched by index. "
                    f"To match by position, pass {name}.to_numpy().",
                    DataWarning,
                )
            return values.iloc[places]
    if (rows is not None or candidates) and len(values) == len(listed):
        warn(
            f"The index of {name} does not match the pairs, so they are matched by position. "
            f"If that is right, pass {name}.to_numpy().",
            DataWarning,
        )
    return values


def warn_if_dissimilarity(column: Any, parameter: str) -> None:
    """This is only a warning, since a Series keeps its name when it is negated."""
    if _DISSIMILARITY.search(str(column)):
        warn(
            f"The {parameter} are named {column!r}, but a higher value is read as more similar. If they are "
            "dissimilarities, reverse them; if that is done, rename them.",
            DataWarning,
        )


def read_labels(
    values: Any, kind: str, n_possible: int, describe_value: Callable[[int], str]
) -> tuple[np.ndarray, list[Any] | None]:
    """The numbers that a model of this kind observes, and any levels that they stand for."""
    if kind == "link":
        values = _binary(np.asarray(values), describe_value)
    elif (is_blank := pd.isna(values)).any():
        raise ValueError(
            f"{describe_value(is_blank.argmax())} has a blank (NaN) value ({is_blank.sum():,} such in all). "
            "Leave those pairs out."
        )
    try:
        return BY_KIND[kind].read(values, n_possible)
    except ValueError as error:  # it has an index into `values`, and the user needs a row of the table
        numbers = as_answers(np.asarray(values))
        is_invalid = np.isinf(numbers)
        if kind == "count" and not is_invalid.any():
            is_invalid = (numbers < 0) if (numbers < 0).any() else (numbers % 1 > 0)
        if is_invalid.any():
            error.args = (error.args[0] + f" {describe_value(is_invalid.argmax())} has that value.",)
        raise


def _binary(array: np.ndarray, describe_value: Callable[[int], str]) -> np.ndarray:
    numbers = as_answers(array)
    found = set(pd.unique(numbers).tolist())
    if not (found <= {0, 1} or found <= {-1, 1}):
        is_invalid = ~np.isin(numbers, (0, 1) if 0 in found else (-1, 1))
        raise ValueError(
            "labels must be binary (0/1, booleans, yes/no or ±1), but they include "
            f"{some(pd.unique(array[is_invalid]))}. {describe_value(int(is_invalid.argmax()))} has the "
            "first. For counts, ratings or levels, use "
            + setting("values", text="PairData.from_values")
            + "."
        )
    return (numbers == 1).astype(np.int8)


def is_constant(labels: np.ndarray) -> bool:
    return len(labels) == 0 or bool(labels.min() == labels.max())
