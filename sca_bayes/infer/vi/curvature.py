"""The coefficients' covariance from the log posterior's curvature, where a guide would make it too small.

A guide's sd is a parameter's spread with the others held fixed. But graph terms are nearly collinear, and a
trait's coefficient can rise while the item effects fall to match. With enough pairs the log posterior is
quadratic in all of those, so the inverse of its curvature is their covariance.
"""

from dataclasses import replace

import numpy as np

from sca_bayes.infer.mcmc.whitening import curvature_of
from sca_bayes.infer.target.density import Density
from sca_bayes.infer.variational import Approximation

_STEP = 0.5  # in sds; the difference is central, and a shorter one would drown in rounding
_SOFTEST = 1e-6


def redraw_coefficients(
    density: Density, q: Approximation, points: np.ndarray, rng: np.random.Generator
) -> None:
    """In the (draws, n_shared) points, in place."""
    if not len(own := _coefficient_places(density, q.mean[0], rng)):
        return
    mean, sd = density.join(*q.mean), density.join(*q.sd)
    # The gate is summed out too, since it sets the level that the terms add to.
    gate = np.setdiff1d(np.append(density.places("intercept"), density.places("linear")), own)
    typical = mean + sd * rng.standard_normal(len(sd))
    _, axes, curvature = curvature_of(density, typical[None], sd, np.append(own, gate), _STEP)
    axes = axes[:, : len(own)] * np.maximum(np.abs(curvature), _SOFTEST)[:, None] ** -0.5
    points[:, own] = mean[own] + sd[own] * (rng.standard_normal((len(points), len(axes))) @ axes)


def _coefficient_places(density: Density, shared: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The coordinates that move the terms' coefficients, but for scales, in which nothing is quadratic."""
    nothing = density.prior.like.map(np.zeros_like)
    if nothing.coefficients is None:
        return np.empty(0, int)
    pulled = replace(nothing, coefficients=rng.standard_normal(nothing.coefficients.shape))
    moves = density.prior.pull_back(shared, pulled)[1] != density.prior.pull_back(shared, nothing)[1]
    return np.setdiff1d(np.flatnonzero(moves), density.places("variance_component"))
