"""Shifting draws of log odds until their mean chance is a given one."""

from typing import Any

import numpy as np

from sca_bayes.lanes import kernel

_MOST_STEPS, _CLOSE = 50, 1e-9


def shifts_to(means: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    """(P,) numbers to add to (draws, P) log odds. The `means` are log odds too."""
    side = np.where(means > 0, -1.0, 1.0)  # the rarer one, where chances keep their precision
    return side * _shifts(np.exp(-side[:, None] * log_odds.T, order="C"), side * means)


@kernel
def _shifts(odds_against: Any, means: Any) -> Any:
    """By Newton's method, within a bracket."""
    shifts, count = np.empty(len(means)), odds_against.shape[1]
    for p, own in enumerate(odds_against):
        low, high = means[p] + np.log(own.min()), means[p] + np.log(own.max())
        shift = max(means[p] + np.log(count / (1 / own).sum()), low)
        for _ in range(_MOST_STEPS):
            factor, mean, squares = np.exp(-shift), 0.0, 0.0
            for each in own:
                chance = 1 / (1 + each * factor)
                mean, squares = mean + chance / count, squares + chance * chance / count
            gap = np.log(mean / (1 - mean)) - means[p]
            if abs(gap) < _CLOSE:
                break
            low, high = (low, shift) if gap > 0 else (shift, high)
            shift -= gap * mean * (1 - mean) / (mean - squares)
            shift = shift if low <= shift <= high else (low + high) / 2
        shifts[p] = shift
    return shifts
