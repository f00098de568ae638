"""Columns that standardising alone would flatten: those with wild cells, a long tail or an absurd unit."""

import sys
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.optimize import nnls

from sca_bayes.errors import DataWarning, some, warn

_LARGEST = sys.float_info.max
OUTLIER_RATIO = 10.0  # an outlier is this many times as far from the median as any other value
OUTLIER_RATIO_IN_COUNTS = 1000.0  # where one document may well use a rare word thirty times
OUTLIER_MARGIN_SDS = 2.0  # an outlier is moved to this far beyond the other values
_SKEW = 2.5  # a long tail makes the sd this many times what the quartiles suggest
_QUARTILE_RATIO = 20.0  # or the upper quartile of positive values is this many times the lower one
_COMPOSITION_SAMPLE = 1000  # rows, and the most columns, in which to look for proportions
_COMPOSITION_TOLERANCE = 0.02  # of the rows' total, for rounding
_ORDINARY_SIZES = 1e-18, 1e19  # beyond these, a weight in the user's units does not fit in a float32


@dataclass(frozen=True)
class Warp:
    """x becomes clip(gain · asinh((x - origin) / knee), low, high) / unit; with no knee, clip(x) / unit.

    `gain` makes the slope 1 at the median, so that weights there are still in the user's units.
    """

    origin: float = 0.0
    knee: float = 0.0
    gain: float = 1.0
    low: float = -_LARGEST
    high: float = _LARGEST
    unit: float = 1.0

    def apply(self, x: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            bent = self.gain * np.arcsinh((x - self.origin) / self.knee) if self.knee else x
            return np.clip(bent, self.low, self.high) / self.unit

    def undo(self, y: np.ndarray) -> np.ndarray:
        """A clipped cell comes back at its limit."""
        y = y * self.unit
        return self.origin + self.knee * np.sinh(y / self.gain) if self.knee else y


def _column(raw: Any, place: int) -> np.ndarray:
    return (raw[:, [place]].toarray()[:, 0] if sp.issparse(raw) else raw[:, place]).astype(np.float64)


def apply_warps(raw: Any, warps: dict[int, Warp]) -> Any:
    if not warps:
        return raw
    if not sp.issparse(raw):
        raw = raw.astype(np.float64)
        for place, warp in warps.items():
            raw[:, place] = warp.apply(raw[:, place])
        return raw
    raw, blocks, start = sp.csc_array(raw), [], 0
    for place in sorted(warps):
        blocks += [raw[:, start:place], sp.csc_array(warps[place].apply(_column(raw, place))[:, None])]
        start = place + 1
    return sp.hstack([*blocks, raw[:, start:]], format="csr")


def learn_warps(raw: Any, numeric: dict[int, str], ids: pd.Index, is_counts: bool) -> dict[str, Warp]:
    """The warps that the `numeric` columns need, by name, with a warning for each kind."""
    if is_counts:
        suspect = _has_unlike_sizes(sp.csr_array(raw))
        numeric = {place: name for place, name in numeric.items() if suspect[place]}
    if numeric and sp.issparse(raw):
        raw = sp.csc_array(raw)
    warps, skewed, wild, rescaled = {}, [], [], []
    proportions = cache(lambda: _find_proportions(raw, list(numeric)))
    for place, name in numeric.items():
        x = _column(raw, place)
        present = np.flatnonzero(~np.isnan(x))
        x = x[present]
        with np.errstate(over="ignore", invalid="ignore"):
            warp = _learn(x, is_counts)
        if warp == Warp() or (warp.unit == 1 and not is_counts and place in proportions()):
            continue
        warps[name] = warp
        clipped = np.flatnonzero(replace(warp, low=-_LARGEST, high=_LARGEST).apply(x) != warp.apply(x))
        if len(clipped):
            wild.append(f"{name!r} is {x[clipped[0]]:.10g} for item {some(ids[present[clipped]], 1)}")
        if warp.knee:
            furthest = np.abs(x - warp.origin).argmax()
            skewed.append(f"{name!r} (to {x[furthest]:.10g} for item {some(ids[present[[furthest]]])})")
        if warp.unit != 1:
            rescaled.append(f"{name!r} in units of {warp.unit:.0e}")
    notes = {
        "Cells far from the rest of their column: {}. They are moved to just beyond the rest; "
        "if one is a mistake or a code for a missing value, make it NaN.": wild,
        "Heavily skewed, so compared on a log scale: {}.": skewed,
        "Values too large or too small to compute with: weights are for {}.": rescaled,
    }
    for text, found in notes.items():
        if found:
            more = f"; and {len(found) - 5:,} more columns" if len(found) > 5 else ""
            warn(text.format("; ".join(found[:5]) + more), DataWarning)
    return warps


def _find_proportions(raw: Any, columns: list[int]) -> set[int]:
    """Those of `columns` whose sum, or sum of squares, is the same in every row, in some units.

    Topic proportions and their square roots are such. Their few large values are the information, so they
    are not warped.
    """
    sample = raw[:: -(-raw.shape[0] // _COMPOSITION_SAMPLE)][:, columns]
    sample = (sample.toarray() if sp.issparse(sample) else sample).astype(np.float64)
    sample = np.ma.masked_invalid(sample)
    sample = sample / abs(sample).max(axis=0)
    # A nearly constant column would have such a total by itself.
    is_candidate = ((sample.min(axis=0) >= 0) & (sample.std(axis=0) > sample.mean(axis=0) / 4)).filled(False)
    sample = np.ma.compress_rows(sample[:, is_candidate])
    if not 1 < is_candidate.sum() <= min(_COMPOSITION_SAMPLE, len(sample)):
        return set()
    for power in (1, 2):
        weights, residual = nnls(sample**power, np.ones(len(sample)))
        if residual < _COMPOSITION_TOLERANCE * len(sample) ** 0.5:
            return set(np.array(columns)[is_candidate][weights > _COMPOSITION_TOLERANCE].tolist())
    return set()


def _has_unlike_sizes(counts: Any) -> np.ndarray:
    """Which columns of a CSR array are worth a closer look."""
    sizes = np.abs(counts.data.astype(np.float64))
    filled = sizes > 0
    smallest, largest = np.full(counts.shape[1], np.inf), np.zeros(counts.shape[1])
    np.minimum.at(smallest, counts.indices[filled], sizes[filled])
    np.maximum.at(largest, counts.indices[filled], sizes[filled])
    absurd = (smallest <= _ORDINARY_SIZES[0]) | (largest >= _ORDINARY_SIZES[1])
    return absurd | (largest / OUTLIER_RATIO_IN_COUNTS > smallest)


def _learn(x: np.ndarray, is_counts: bool) -> Warp:
    warp = Warp()
    if len(x) == 0:
        return warp
    gap = OUTLIER_RATIO_IN_COUNTS if is_counts else OUTLIER_RATIO
    if not is_counts and _has_outliers(x):
        warp = _bend(x[_tame(x, gap)])
    low, high = _tame_range(warp.apply(x) if warp.knee else x, gap)
    warp = replace(warp, low=low, high=high)
    size = np.abs(warp.apply(np.array([x.min(), x.max()]))).max()
    if size == 0 or _ORDINARY_SIZES[0] < size < _ORDINARY_SIZES[1]:
        return warp
    return replace(warp, unit=float(f"1e{max(-307, int(np.floor(np.log10(size))))}"))


def tame_limits(x: np.ndarray) -> tuple[float, float]:
    """`_tame_range` for numbers about pairs, which may have blanks and are never bent."""
    x = x[np.isfinite(x)]
    return _tame_range(x, OUTLIER_RATIO) if len(x) else (-_LARGEST, _LARGEST)


def _tame_range(x: np.ndarray, gap: float) -> tuple[float, float]:
    """The limits that wild cells are moved to: two standard deviations beyond the rest."""
    if not _has_outliers(x) or (tame := _tame(x, gap)).all():
        return -_LARGEST, _LARGEST
    size = np.abs(x[tame]).max()
    low, high, margin = x[tame].min(), x[tame].max(), OUTLIER_MARGIN_SDS * size * (x[tame] / size).std()
    return float(low - margin) if x.min() < low else -_LARGEST, float(
        high + margin
    ) if x.max() > high else _LARGEST


def is_code(x: Any) -> Any:
    """Whether numbers are all nines, as 999 and -9999 are. A wild one stands for a missing value."""
    return np.isin(np.abs(x), 10.0 ** np.arange(1, 16) - 1)


def _has_outliers(x: np.ndarray) -> bool:
    """A quick look, which spares ordinary columns the sorting."""
    low, high = np.quantile(x[:: len(x) // 10_000 + 1], [0.25, 0.75], method="nearest")
    return bool(max(x.max() - high, low - x.min()) > 4 * (high - low))


def _tame(x: np.ndarray, gap: float) -> np.ndarray:
    """False for cells beyond a wide gap: up to 5% of them, or up to a quarter if they are one code."""
    distance = np.abs(x - np.quantile(x, 0.5, method="nearest"))
    ordered = np.sort(distance[distance > 0])
    for last in np.flatnonzero(ordered[1:] > gap * ordered[:-1]).tolist():
        n_wild, is_code = len(ordered) - last - 1, ordered[last + 1] == ordered[-1]
        if last + 1 >= max(5, 3 * n_wild) and (is_code or n_wild <= max(2, len(x) / 20)):
            return distance <= ordered[last]
    return np.ones(len(x), dtype=bool)


def _bend(x: np.ndarray) -> Warp:
    """A logarithm from the short end of a long-tailed column, or from the middle if both tails are long."""
    body = x[x != 0] if np.count_nonzero(x) < len(x) / 2 else x
    if len(body) < 8:
        return Warp()
    low, median, high = np.quantile(body, [0.25, 0.5, 0.75])
    if high == low:
        return Warp()
    distance = (body - median) / (high - low)
    # A small second cluster inflates the sd too, but it ends where a tail would go on.
    goes_on = np.abs(distance).max() > 2 * np.quantile(np.abs(distance), 0.9)
    spans_decades = body.min() > 0 and high > _QUARTILE_RATIO * low
    if not spans_decades and (len(body) < 20 or 1.349 * distance.std() < _SKEW or not goes_on):
        return Warp()
    origin, knee = median, high - low
    for end, quartile in ((body.min(), low), (body.max(), high)):
        if abs(quartile - end) < high - low:
            origin = end
    is_magnitude = body.min() >= 0 and low < high - low  # such as a mass, whose natural origin is 0
    if body is not x or is_magnitude:
        origin = 0.0
    if origin != median:
        knee = np.quantile(np.abs(body - origin)[body != origin], 0.1)
    if is_magnitude and x.min() > 0:  # asinh is a logarithm above its knee, so equal ratios are equal steps
        knee = max(x.min() / 4, knee / 100)
    return Warp(float(origin), float(knee), float(np.hypot(knee, median - origin)))
