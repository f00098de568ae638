"""Outliers in values that the encoder was not fitted to, which are winsorised as training ones are."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from sca_bayes.data.encode.features import spread_of
from sca_bayes.data.encode.missing import zero_blanks
from sca_bayes.data.encode.warps import OUTLIER_MARGIN_SDS


class OutlierBounds(NamedTuple):
    """(D,) arrays. A value beyond a threshold is replaced by that side's replacement."""

    low_threshold: np.ndarray
    high_threshold: np.ndarray
    low_replacement: np.ndarray
    high_replacement: np.ndarray

    def winsorise(self, values: Any) -> Any:
        """(N, D) dense or CSR `values` without outliers. It returns `values` itself if there are none."""
        entries, columns = (values.data, values.indices) if sp.issparse(values) else (values, slice(None))
        low, high, low_replacement, high_replacement = (each[columns] for each in self)
        if not ((is_low := entries < low) | (is_high := entries > high)).any():
            return values
        entries = np.select([is_low, is_high], [low_replacement, high_replacement], entries)
        if sp.issparse(values):
            return sp.csr_array((entries.astype(values.dtype), values.indices, values.indptr), values.shape)
        return entries.astype(values.dtype)


def compute_outlier_bounds(training: Any, ratio: float, frees_constants: bool = True) -> OutlierBounds:
    """From (N, D) dense or CSR values. An outlier is `ratio` times as far from the median as any of them.

    A fit learns nothing about a constant column. Unless `frees_constants`, other values become that constant.
    """
    if sp.issparse(training):
        statistics = _compute_sparse_statistics(sp.csc_array(training, dtype=np.float64))
    else:
        statistics = np.array([_compute_statistics(column) for column in training.T]).reshape(-1, 4).T
    minimum, median, maximum, sd = statistics
    distance = ratio * np.maximum(maximum - median, median - minimum)
    distance, margin = np.where((distance == 0) & frees_constants, np.inf, distance), OUTLIER_MARGIN_SDS * sd
    return OutlierBounds(median - distance, median + distance, minimum - margin, maximum + margin)


def _compute_statistics(column: np.ndarray) -> list[float]:
    """The minimum, median, maximum and standard deviation."""
    observed = column[~np.isnan(column)].astype(np.float64)
    return (
        [*np.quantile(observed, [0, 0.5, 1], method="nearest"), observed.std()] if len(observed) else [0] * 4
    )


def _compute_sparse_statistics(matrix: sp.csc_array) -> np.ndarray:
    """(4, D). Only the columns that are at least half full are made dense, since the others' median is 0."""
    filled = zero_blanks(matrix)
    minimum, maximum = (extreme(axis=0).toarray().ravel() for extreme in (filled.min, filled.max))
    statistics = np.array([minimum, np.zeros_like(minimum), maximum, np.sqrt(spread_of(filled) / 2)])
    for column in np.flatnonzero(2 * np.diff(matrix.indptr) >= matrix.shape[0]).tolist():
        statistics[:, column] = _compute_statistics(matrix[:, [column]].toarray()[:, 0])
    return statistics
