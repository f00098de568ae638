"""The increasing map from a fit's log odds to those of the whole network, where non-links were sampled."""

from itertools import pairwise

import numpy as np


def compute_spline_basis(log_odds: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """(len(knots) + 1, ...): the part of `log_odds` in each interval that the sorted `knots` make.

    The parts sum to `log_odds` minus the middle knot, so slopes of 1 give a pure shift.
    """
    edges, centre = [-np.inf, *knots, np.inf], knots[len(knots) // 2]
    return np.array([log_odds.clip(*pair) - np.clip(centre, *pair) for pair in pairwise(edges)])


def calibrate(log_odds: np.ndarray, spline: np.ndarray) -> np.ndarray:
    """Apply a linear spline, given as its n knots, its value at the middle one, and its n + 1 slopes."""
    knots, (intercept,), slopes = np.split(spline, [len(spline) // 2 - 1, len(spline) // 2])
    return intercept + np.einsum("j,j...->...", slopes, compute_spline_basis(log_odds, knots))
