"""From what a method returns to draws of the parameters."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from sca_bayes.backend.params import Params
from sca_bayes.infer import Estimate
from sca_bayes.infer.target.density import Density
from sca_bayes.posterior.draws import DrawReader, Draws

Named = dict[str, np.ndarray]

_STARTS = 16


def points_of(estimate: Estimate, density: Density) -> np.ndarray:
    """(chain, draw, size); or (chain, draw, n_shared) if all the latents are given by their means and sds."""
    if (sites := estimate.sites) is not None:
        shape = next(iter(sites.values())).shape[:2]
        flat = [
            density.flatten({name: values[at] for name, values in sites.items()}) for at in np.ndindex(*shape)
        ]
        points = np.reshape(flat, (*shape, -1))
    else:
        points = np.asarray(estimate.points)
    size = density.size - (0 if estimate.item_effects is None else len(estimate.item_effects[0]))
    if points.ndim != 3 or points.shape[-1] != size or not points.size:
        raise ValueError(f"The method's points have shape {points.shape}; expected (chain, draw, {size}).")
    if not np.isfinite(points).all():
        raise FloatingPointError("The method's draws are not all finite.")
    if estimate.item_effects is not None and size > density.n_shared:
        mean, sd = estimate.item_effects
        noise = np.random.default_rng(0).standard_normal((*points.shape[:2], len(mean)))
        return np.concatenate([points, mean + sd * noise], axis=-1)
    return points


def _for_each(points: np.ndarray, density: Density, evaluate: Callable[[np.ndarray], Named]) -> Named:
    first = evaluate(density.centre)
    store = {name: np.empty((*points.shape[:2], *array.shape), array.dtype) for name, array in first.items()}
    for at in np.ndindex(*points.shape[:2]):
        for name, value in evaluate(points[at][: density.n_shared]).items():
            store[name][at] = value
    return store


def log_priors_of(points: np.ndarray, density: Density) -> Named:
    return _for_each(points, density, density.prior.log_densities)


def points_from(draws: Draws, density: Density, ids: pd.Index, is_point: bool) -> np.ndarray:
    """Some of an earlier fit's draws, as (n, size) points of a density with the same sites and items."""
    reader, points = DrawReader(draws, ids, np.arange(len(ids)), is_point), []
    edges = np.cumsum([layout.width for layout in draws.layouts])
    for draw in draws.spaced(_STARTS).tolist():
        values = {name: draws.merged(each)[draw] for name, each in draws.sites.items()}
        for layout, own in zip(draws.layouts, np.split(reader.latents(draw), edges, 1) if len(edges) else []):
            values[layout.site] = own.reshape(-1, *layout.shape)
        points.append(density.flatten(values))
    return np.array(points)


def draws_of(points: np.ndarray, estimate: Estimate, density: Density) -> Draws:
    parts = _for_each(points, density, lambda shared: density.prior.parameters(shared).parts())
    sites = _for_each(points, density, density.prior.site_values)
    theta = Params(**parts)
    if theta.diagonal is not None and theta.diagonal.min() < 0:
        raise ValueError(
            "The prior allows a negative diagonal, and the fit found one; expected zero or more."
        )
    latents = sd = None
    if density.width and points.shape[-1] == density.size:
        latents = density.split(points)[1].astype(theta.leak.dtype, copy=False)
    elif density.width and estimate.item_effects is not None:
        mean, sd = (
            density.split(np.append(density.centre, x))[1].astype(theta.leak.dtype)
            for x in estimate.item_effects
        )
        latents = mean[None, None]
    component_sites = tuple(site.name for site in density.component_sites)
    return Draws(theta, density.joint_prior.layouts, latents, sd, sites, component_sites)
