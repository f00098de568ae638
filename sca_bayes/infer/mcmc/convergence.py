"""R-hat and ESS, as Vehtari et al. (2021) define them and ArviZ computes them.

ArviZ takes one quantity at a time, which would cost more than the chains that are checked as they run.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.special import ndtri
from scipy.stats import rankdata

R_HAT_LIMIT = 1.05
_ESS_PER_CHAIN, _COUNTED_CHAINS = 50, 2  # with less ESS than this, R-hat is itself unreliable
_TAILS = (0.05, 0.95)  # the ends of the usual interval


class Worst(NamedTuple):
    r_hat: float  # NaN for one chain
    ess: float
    tail_ess: float


def ess_needed(n_chains: int) -> int:
    return _ESS_PER_CHAIN * min(n_chains, _COUNTED_CHAINS)


def _split(draws: np.ndarray) -> np.ndarray:
    """(n, 2 × chains, draws / 2)."""
    half = draws.shape[1] // 2
    return np.moveaxis(np.concatenate([draws[:, :half], draws[:, draws.shape[1] - half :]]), -1, 0)


def r_hat_and_ess(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rank-normalised split R-hat and bulk ESS of (chain, draw, n) values. One chain has no R-hat."""
    split = _split(draws)
    bulk = _normal_scores(split)
    tails = _normal_scores(np.abs(split - np.median(split, (1, 2), keepdims=True)))
    with np.errstate(all="ignore"):
        r_hat = np.fmax(_r_hat(bulk), _r_hat(tails))
        return r_hat if len(draws) > 1 else r_hat * np.nan, _ess(bulk)


def tail_ess(draws: np.ndarray) -> np.ndarray:
    """The lesser ESS of the 5% and 95% quantiles. A tail in which every draw has one value has no error."""
    with np.errstate(all="ignore"):
        each = [
            _ess(_split(draws <= bound).astype(float)) for bound in np.quantile(draws, _TAILS, axis=(0, 1))
        ]
    return np.nan_to_num(np.fmin(*each), nan=draws[..., 0].size)


def worst(draws: np.ndarray) -> Worst:
    """Of the quantities that vary. If none does, the chains are stuck."""
    varies = np.ptp(draws, axis=(0, 1)) > 0
    if not varies.any() or draws.shape[1] < 4:
        return Worst(np.inf, 0.0, 0.0)
    r_hat, ess = r_hat_and_ess(draws := draws[..., varies])
    return Worst(float(r_hat.max()), float(np.nan_to_num(ess).min()), float(tail_ess(draws).min()))


def shortfall(draws: np.ndarray) -> float:
    """How many times as long the chains would have to be to pass; 1 or less if they do.

    ESS grows with their length, and R-hat's excess over 1 falls as its inverse.
    """
    found = worst(draws)
    by_ess = ess_needed(len(draws)) / max(min(found.ess, found.tail_ess), 1e-9)
    return float(np.fmax(by_ess, (found.r_hat - 1) / (R_HAT_LIMIT - 1)))


def _normal_scores(values: np.ndarray) -> np.ndarray:
    ranks = rankdata(values.reshape(len(values), -1), axis=1)
    return ndtri((ranks - 3 / 8) / (ranks.shape[1] + 1 / 4)).reshape(values.shape)


def _r_hat(values: np.ndarray) -> np.ndarray:
    within, between = values.var(axis=2, ddof=1).mean(axis=1), values.mean(axis=2).var(axis=1, ddof=1)
    return np.sqrt(between / within + 1 - 1 / values.shape[2])


def _ess(values: np.ndarray) -> np.ndarray:
    """Autocorrelations are summed in pairs, while those stay positive, and no pair exceeds the one before."""
    _, n_chains, n = values.shape
    spectrum = fft.rfft(values - values.mean(axis=2, keepdims=True), 2 * n)
    covariance = fft.irfft(np.abs(spectrum) ** 2)[..., :n].mean(axis=1) / n
    total = covariance[:, :1] + values.mean(axis=2).var(axis=1, ddof=1)[:, None]
    rho = 1 - (covariance[:, :1] * n / (n - 1) - covariance) / total
    rho[:, 0] = 1
    pairs = np.minimum.accumulate(rho[:, : n - n % 2].reshape(len(rho), -1, 2).sum(axis=2), axis=1)
    return n_chains * n / np.maximum(2 * pairs.clip(0).sum(axis=1) - 1, 1 / np.log10(n_chains * n))
