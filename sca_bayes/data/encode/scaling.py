"""The centre, scale and range of each encoded column."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.utils.sparsefuncs import mean_variance_axis, min_max_axis

from sca_bayes.errors import DataWarning, some, warn

_FURTHEST = 1e6  # encoded values beyond this grow as a logarithm, so that their squares stay finite


def scaling(raw: Any) -> tuple[np.ndarray, np.ndarray, bool]:
    """Centre, scale, and whether most cells are zero. The same for a dense table and a sparse one.

    Multiplying a column by a positive number multiplies its centre and scale, and changes nothing else.
    """
    n_items, n_columns = raw.shape
    if sp.issparse(raw):
        raw = _for_sklearn(raw)
        mean, variance = mean_variance_axis(raw, axis=0)
        low, high = min_max_axis(raw, axis=0, ignore_nan=True)
        is_filled = np.abs(raw.data) > 0
        filled = np.bincount(raw.indices, is_filled, n_columns)
        is_flag = (
            np.bincount(raw.indices, is_filled & (raw.data != high.clip(0)[raw.indices]), n_columns) == 0
        )
        observed = n_items - np.bincount(raw.indices, np.isnan(raw.data), n_columns)
    else:
        statistics = np.array([_dense_statistics(raw[:, j]) for j in range(n_columns)]).T
        mean, variance, low, high, filled, is_flag, observed = statistics
        is_flag = is_flag.astype(bool)
    varies = high > low
    # A flag has one positive value beside 0, and is encoded as 0 and 1.
    scale = np.select([is_flag & (high > 0), varies], [high, np.sqrt(variance)], 1.0).astype(np.float64)
    # Standardising would inflate the rarest words, so their scale is the size of their non-zero values.
    counts = varies & ~is_flag & (filled < observed)
    if filled[~is_flag].sum() < observed[~is_flag].sum() / 2:
        scale[counts] = np.sqrt((variance + mean**2)[counts] * observed[counts] / filled[counts])
    return np.where(is_flag, 0.0, np.nan_to_num(mean)), scale, bool(filled.sum() < n_items * n_columns / 2)


def _for_sklearn(raw: Any) -> Any:
    return sp.csr_array((raw.data, raw.indices.astype(np.int32), raw.indptr.astype(np.int32)), raw.shape)


def _dense_statistics(column: np.ndarray) -> tuple[Any, ...]:
    x = column.astype(np.float64)
    x = x[~np.isnan(x)]
    if len(x) == 0:
        return 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0
    is_flag = ((x == 0) | (x == max(x.max(), 0))).all()
    return x.mean(), x.var(), x.min(), x.max(), np.count_nonzero(x), is_flag, len(x)


def expected_range(raw: Any, stretch: np.ndarray, pooled: bool) -> np.ndarray:
    """(2, D) limits past which a value is far out: the range seen, and `stretch` times its width each side.

    Columns of word counts are `pooled`, since a rare word's own range says little.
    """
    if sp.issparse(raw):
        low, high = min_max_axis(_for_sklearn(raw), axis=0, ignore_nan=True)
    else:
        low, high = np.fmin.reduce(raw, axis=0), np.fmax.reduce(raw, axis=0)
    low, high = (np.nan_to_num(limit.astype(np.float64)) for limit in (low, high))
    with np.errstate(over="ignore"):
        width = np.where(high > low, high - low, np.maximum(abs(high), 1))
        width = np.maximum(width, 10 * np.median(width)) if pooled else width
        return np.stack([low - stretch * width, high + stretch * width])


def warn_of_far_values(raw: Any, limits: np.ndarray, names: list[str], ids: pd.Index) -> None:
    if sp.issparse(raw):
        cells = np.flatnonzero((raw.data < limits[0, raw.indices]) | (raw.data > limits[1, raw.indices]))
        rows, columns = np.searchsorted(raw.indptr, cells, side="right") - 1, raw.indices[cells]
    else:
        rows, columns = np.nonzero((raw < limits[0]) | (raw > limits[1]))
    if len(rows):
        more = f" ({len(rows):,} such cells in all)" if len(rows) > 1 else ""
        warn(
            f"Column {names[columns[0]]!r} is {raw[rows[0], columns[0]]:.10g} for item "
            f"{some(ids[rows[:1]])}, far outside the training range{more}. "
            "Check its units, and use NaN for a missing value. An outlier is moved to just beyond the "
            "training range; any other such value is extrapolated to.",
            DataWarning,
        )


def keep_finite(values: np.ndarray) -> None:
    far = (values > _FURTHEST) | (values < -_FURTHEST)
    sizes = np.nan_to_num(np.abs(values[far]))
    values[far] = np.sign(values[far]) * _FURTHEST * (1 + np.log(sizes / _FURTHEST))


def roundest(numbers: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Drop the digits that are smaller than each number's error."""
    decimals = np.nan_to_num(np.floor(-np.log10(2 * error))).clip(-300, 300)
    up, down = 10.0 ** np.maximum(decimals, 0), 10.0 ** np.maximum(-decimals, 0)
    rounded = np.round(numbers * up / down) * down / up + 0.0  # adding zero turns -0.0 into 0.0
    return np.where(abs(rounded - numbers) <= error, rounded, numbers)
