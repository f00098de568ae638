"""One value of the parameters that stands for all the draws, for screening many pairs quickly."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.extmath import randomized_svd

from sca_bayes.backend.params import Arrays
from sca_bayes.posterior.draws import DrawReader, Draws
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict.unseen.answers import Learned

_RANK = 16  # a mean of squares has a higher rank than any one draw
_POSITION_RANK = 4
_DRAWS = 50
_CELLS = 2**25


def with_median_weights(posterior: Posterior) -> Arrays:
    """The flat draws, with each metric's features stretched so that its diagonal is the median one.

    Any large weight acts alike, so a few wild draws would rule a mean. A factor in a basis has no rows for
    features, and is left as it is.
    """
    flat = posterior.draws.flat
    if "median weights" not in posterior.derived:
        factor = None if posterior.items.basis is not None else flat.factor
        squares = None if factor is None else np.einsum("skdr,skdr->skd", factor, factor)
        if parts := [part for part in (flat.diagonal, squares) if part is not None]:
            weights = np.sum(parts, axis=0)
            ratio = np.median(weights, axis=0) / weights.clip(1e-30)
            flat = replace(flat, diagonal=None if flat.diagonal is None else flat.diagonal * ratio)
            flat = flat if factor is None else replace(flat, factor=factor * np.sqrt(ratio)[..., None])
        posterior.derived["median weights"] = flat
    return posterior.derived["median weights"]


def typical(posterior: Posterior, group: int) -> Posterior:
    """A point estimate for one group. Factors and positions rotate freely, so it averages their squares."""
    draws = posterior.draws
    if posterior.is_point:
        return posterior
    flat = with_median_weights(posterior)
    theta, latents = flat.map(lambda array: array.mean(axis=0)), []
    if flat.factor is not None:
        sample = flat.factor[draws.spaced(_DRAWS)]
        theta = replace(theta, factor=_mean_root(sample, max(_RANK, sample.shape[-1])))
    if draws.latents is not None:
        positions, offsets = _items(posterior, posterior.level(group))
        if positions is not None:
            theta = replace(
                theta, position_scale=np.ones((len(positions), positions.shape[-1]), positions.dtype)
            )
            latents.append(positions.transpose(1, 2, 0).reshape(positions.shape[1], -1))
        if offsets is not None:
            theta = replace(
                theta,
                offset_loading=np.tile(
                    np.eye(offsets.shape[1], dtype=offsets.dtype), (posterior.groups.n_levels, 1, 1)
                ),
            )
            latents.append(offsets)
    point = Draws(
        theta.map(lambda array: np.asarray(array)[None, None]),
        latents=np.hstack(latents)[None, None] if latents else None,
        share=None if draws.share is None else draws.share.mean(axis=(0, 1), keepdims=True),
    )
    found = replace(posterior, run=replace(posterior.run, kind="point"), draws=point, sample_stats={})
    found.derived[Learned] = Learned.of(posterior)
    return found


def _items(posterior: Posterior, group: int) -> tuple[np.ndarray | None, np.ndarray | None]:
    """(K, seen, rank) positions, and (seen, 2) logs of mean odds multipliers, which count in their doubt."""
    draws, items = posterior.draws, posterior.items
    assert draws.latents is not None
    if draws.latent_sd is not None:  # one mode, so the means will do
        mean = replace(draws.flat.map(lambda array: array.mean(axis=0)), latents=draws.latents[0, 0])
        positions, offsets = mean.positions(), mean.item_offsets(group)
        if (loading := mean.offset_loading) is not None:
            offsets = offsets + draws.latent_sd[:, -loading.shape[1] :] ** 2 @ loading[group] ** 2 / 4
        return None if positions is None else positions.transpose(2, 0, 1), offsets
    reader = DrawReader(draws, items.ids[items.seen], np.arange(len(items.seen)), False)
    sample = [reader[s] for s in draws.spaced(int(np.clip(_CELLS // draws.latents[0, 0].size, 8, _DRAWS)))]
    positions = offsets = None
    if sample[0].position_scale is not None:
        stacked = np.array([theta.positions().transpose(2, 0, 1) for theta in sample])
        positions = _mean_root(stacked, max(_POSITION_RANK, stacked.shape[-1]))
    if sample[0].offset_loading is not None:
        stacked = np.array([theta.item_offsets(group) for theta in sample])
        offsets = stacked.mean(axis=0) + stacked.var(axis=0) / 4
    return positions, offsets


def _mean_root(sample: np.ndarray, rank: int) -> np.ndarray:
    """For (draws, K, m, r) matrices F, (K, m, rank) whose square is near the mean of F @ F.T."""
    side_by_side = sample.transpose(1, 2, 0, 3).reshape(*sample.shape[1:3], -1) / len(sample) ** 0.5
    return np.array([leading(matrix, min(rank, *matrix.shape)) for matrix in side_by_side])


def leading(matrix: Any, rank: int) -> np.ndarray:
    vectors, sizes, _ = randomized_svd(matrix, rank, random_state=0)
    return vectors * sizes
