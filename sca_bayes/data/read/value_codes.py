"""Outliers and missing-value codes among counts, ratings or ordered levels."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from sca_bayes.data.encode.warps import is_code, tame_limits
from sca_bayes.errors import DataWarning, warn

_MAX_CODE_COUNT = 3  # distinct negative codes, such as -7, -8 and -9
_MIN_SCALE_LEVELS = 4  # distinct values that establish a non-negative scale


def find_missing_codes(values: Any, kind: str, describe_pair: Callable[[int], str]) -> np.ndarray:
    """Return a mask of the values that are codes for a missing answer. Warn about those and outliers."""
    if isinstance(values, pd.Categorical):
        return np.zeros(len(values), bool)
    numbers = np.asarray(pd.to_numeric(values, errors="coerce"), dtype=np.float64)
    low, high = tame_limits(numbers)
    is_outlier = np.isfinite(numbers) & ((numbers < low) | (numbers > high))
    is_missing = is_outlier & is_code(numbers)
    if kind != "count":
        codes, possible_codes = _find_off_scale_values(np.unique(numbers[np.isfinite(numbers) & ~is_missing]))
        is_missing |= np.isin(numbers, codes)
        is_outlier |= np.isin(numbers, possible_codes)
    outcomes = {
        "It is taken for a missing value, and such pairs are left out": is_missing,
        "It is kept, and may outweigh them; if it is a mistake or a code, leave the pair out": is_outlier
        & ~is_missing,
    }
    for outcome, mask in outcomes.items():
        if mask.any():
            index = int(mask.argmax())
            message = f"The value {numbers[index]:.10g}, of ({describe_pair(index)}), is far from the rest"
            warn(f"{message} ({mask.sum():,} such in all). {outcome}.", DataWarning)
    return is_missing


def _find_off_scale_values(distinct: np.ndarray) -> tuple[list[float], list[float]]:
    """Return the codes and the possible codes among the sorted `distinct` values.

    Codes are a few negative integers that a gap separates from a non-negative scale, as -9 beside 1 to 7.
    A lone -1 beside 0 to 10, or a 9 beside 1 to 5, could also be a level.
    """
    negative, scale = distinct[distinct < 0], distinct[distinct >= 0]
    if len(scale) < _MIN_SCALE_LEVELS or len(negative) > _MAX_CODE_COUNT or (negative % 1).any():
        return [], []
    steps = np.diff(scale)
    is_top_isolated = scale[-1] in (9, 99) and steps[-1] > 2 * steps[:-1].max()
    possible_codes = [scale[-1]] if is_top_isolated else []
    if (
        len(negative)
        and scale[0] - negative[-1] > np.median(steps)
        and (len(negative) == 1 or negative[-1] < -1)
    ):
        return list(negative), possible_codes
    return [], [*possible_codes, *(negative if len(negative) == 1 else [])]
