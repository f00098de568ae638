"""Coordinates in which the posterior is about equally wide in every direction.

Scaling each coordinate is not enough for what adds to the log odds. Graph terms are nearly collinear,
and a trait's coefficient can rise while the item effects fall to match. So take the coefficients and the
leak, add the moves of the item effects that the curvature H couples to them, and give that subspace the
covariance H⁻¹. The log density is nearly quadratic there, unlike along strengths, metrics and scales.
"""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from sca_bayes.infer.target.density import Density

_MOST_COEFFICIENTS, _MOST_CELLS = (
    300,
    10**7,
)  # each costs six gradients a point, and a move of the item effects
_ROUNDS = 2  # of applying H to the newest directions
_STEP = 0.2  # of a finite difference, in sds
_LEAST_COUPLING = 0.01  # for a new direction to count
_LEAST_STRETCH = 0.2  # in logs; a direction that is nearer its right width than this is not worth its cost
_SOFTEST = 0.003  # a direction widens by at most the inverse root of this


class Whitening(NamedTuple):
    """From whitened coordinates: stretch by `1 + extra` along the `directions`, and then by `sd`.

    It holds arrays or tensors, and acts on the last axis of the same kind.
    """

    sd: Any
    places: Any  # (n,) the coordinates that the directions involve
    directions: Any  # (R, n), orthonormal
    extra: Any  # (R,)

    @classmethod
    def diagonal(cls, sd: np.ndarray) -> "Whitening":
        return cls(sd, np.empty(0, int), np.empty((0, 0)), np.empty(0))

    @classmethod
    def at(cls, density: Density, points: np.ndarray, sd: np.ndarray) -> "Whitening":
        """By the mean curvature at some typical draws. `sd` is a coordinate's spread, given the others."""
        count = int(
            np.clip(_MOST_CELLS // max(len(density.latent_places("offsets")), 1), 30, _MOST_COEFFICIENTS)
        )
        leak = [
            site.place.start for site in density.sites if site.declared.get("intercept") and not site.shape
        ]
        shared = np.append(density.places("linear")[-count:], leak).astype(int)
        places, axes, curvature = curvature_of(density, points, sd, shared, _STEP)
        stretch = np.maximum(np.abs(curvature), _SOFTEST) ** -0.5
        matters = np.abs(np.log(stretch)) > _LEAST_STRETCH
        return cls(sd, places, axes[matters], stretch[matters] - 1)

    def within(self, kept: np.ndarray, sd: np.ndarray) -> "Whitening":
        """The same over some sorted coordinates, which hold all of `places`, with new sds."""
        return Whitening(sd, np.searchsorted(kept, self.places), self.directions, self.extra)

    def _stretch(self, x: Any) -> Any:
        own = x[..., self.places]
        x[..., self.places] = own + (own @ self.directions.T * self.extra) @ self.directions
        return x

    def move(self, whitened: Any) -> Any:
        return self.sd * self._stretch(1 * whitened)

    def gradient(self, plain: Any) -> Any:
        return self._stretch(self.sd * plain)


def curvature_of(
    density: Density, points: np.ndarray, sd: np.ndarray, shared: np.ndarray, step: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """H at the points, in units of `sd`, among the `shared` places and the item effects coupled to them.

    Returns:
        The places, which begin with `shared`; the (R, places) eigenvectors; and the (R,) eigenvalues.
    """
    places = np.append(shared, density.latent_places("offsets"))

    def times_curvature(directions: np.ndarray) -> np.ndarray:
        changes = np.zeros(directions.shape)
        for (change, direction), z, side in product(zip(changes, directions), points, (-1, 1)):
            moved = z.copy()
            moved[places] += side * step * sd[places] * direction
            change -= side * density(moved)[1][places]
        return np.nan_to_num(sd[places] * changes / (2 * step * len(points)), posinf=0, neginf=0)

    basis = np.eye(len(shared), len(places))
    images = newest = times_curvature(basis)
    for _ in range(_ROUNDS if 0 < len(shared) < len(places) else 0):
        _, sizes, block = scipy.linalg.svd(newest - (newest @ basis.T) @ basis, full_matrices=False)
        if not len(block := block[sizes > _LEAST_COUPLING]):
            break
        newest = times_curvature(block)
        basis, images = np.vstack([basis, block]), np.vstack([images, newest])
    projected = basis @ images.T
    curvature, axes = np.linalg.eigh((projected + projected.T) / 2)
    return places, axes.T @ basis, curvature


def shared_by_components(density: Density, sd: np.ndarray) -> np.ndarray:
    """Components trade roles, and each chain has them in its own order. So all get their mean curvature."""
    sd, count = sd.copy(), density.joint_prior.n_components
    groups = [site.places.reshape(count, -1).T for site in density.component_sites]
    if len(positions := density.latent_places("coordinates")) and density.joint_prior.exchangeable:
        groups.append(positions.reshape(density.n_items, -1))
    for places in groups:
        sd[places] = np.mean(sd[places] ** -2, axis=1, keepdims=True) ** -0.5
    return sd
