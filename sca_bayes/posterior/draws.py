"""Draws of the parameters, shaped (chain, draw, ...), whichever method made them."""

from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

from sca_bayes.backend.params import Arrays, Params
from sca_bayes.data.encode.missing import hash_ids
from sca_bayes.priors.latents import LatentLayout

_QUANTILES = 2**16


@dataclass(frozen=True, eq=False)
class Draws:
    """Metrics are over the encoded columns. Latents are standardised, and cover the seen items."""

    parameters: Arrays  # without the latents
    layouts: tuple[LatentLayout, ...] = ()
    latents: np.ndarray | None = None  # (chain, draw, seen, W); or (1, 1, seen, W) means, with `latent_sd`
    latent_sd: np.ndarray | None = None
    sites: dict[str, np.ndarray] = field(default_factory=dict)
    component_sites: tuple[str, ...] = ()
    share: np.ndarray | None = None  # (chain, draw, group, K)
    agreement: np.ndarray | None = None  # (K,): how alike several runs find each component, from 0 to 1
    log_priors: dict[str, np.ndarray] = field(default_factory=dict)  # by site, in the unconstrained space
    role: np.ndarray | None = None  # (chain, draw, K), as in `roles.py`; the oldest files have none

    @property
    def shape(self) -> tuple[int, int]:
        chains, draws = self.parameters.leak.shape[:2]
        return chains, draws

    @property
    def n_components(self) -> int:
        return self.parameters.bias.shape[-1]

    def __len__(self) -> int:
        return self.shape[0] * self.shape[1]

    def spaced(self, count: int) -> np.ndarray:
        """Up to `count` evenly spaced draw numbers, counting through the chains."""
        return np.linspace(0, len(self) - 1, min(count, len(self))).round().astype(int)

    def merged(self, array: np.ndarray) -> np.ndarray:
        """(chain, draw, ...) as (draws, ...)."""
        return array.reshape(array.shape[0] * array.shape[1], *array.shape[2:])

    @cached_property
    def flat(self) -> Arrays:
        return self.parameters.map(self.merged)

    @property
    def roles(self) -> np.ndarray:
        """(draws, K)."""
        each = np.arange(self.n_components)
        return np.broadcast_to(each, (len(self), len(each))) if self.role is None else self.merged(self.role)

    @property
    def is_reason(self) -> np.ndarray:
        """(draws, K)."""
        return self.roles == np.arange(self.n_components)

    @property
    def has_shared_positions(self) -> bool:
        """Whether all draws take their positions from one mean, so that they must keep one order."""
        return self.latent_sd is not None and self.parameters.position_scale is not None

    def permuted(self, order: np.ndarray) -> "Draws":
        """With each draw's components rearranged by the (chain, draw, K) `order`."""

        def along(array: np.ndarray, axis: int) -> np.ndarray:
            others = [each for each in range(2, array.ndim) if each != 2 + axis]
            return np.take_along_axis(array, np.expand_dims(order, others), 2 + axis)

        parts = {
            name: along(part, axes.index("component")) if "component" in (axes := Params.AXES[name]) else part
            for name, part in self.parameters.parts().items()
        }
        moved = replace(
            self,
            parameters=Params(**parts),
            sites=self.sites | {name: along(self.sites[name], 0) for name in self.component_sites},
            share=None if self.share is None else along(self.share, 1),
        )
        if self.role is not None:
            role = along(self.role, 0)
            renumbered = np.take_along_axis(order.argsort(axis=-1), role.clip(0), -1)
            moved = replace(moved, role=np.where(role < 0, role, renumbered).astype(role.dtype))
        if self.latents is None or self.parameters.position_scale is None:
            return moved
        columns = np.tile(np.arange(self.latents.shape[-1]), (*self.latents.shape[:2], 1))
        for first in range(0, self.parameters.position_scale[0, 0].size, self.n_components):
            columns[..., first : first + self.n_components] = first + order[:, : self.latents.shape[1]]
        latents = np.take_along_axis(self.latents, columns[:, :, None], axis=-1)
        sd = None if self.latent_sd is None else self.latent_sd[:, columns[0, 0]]
        return replace(moved, latents=latents, latent_sd=sd)


@cache
def _normal_rows(width: int) -> np.ndarray:
    """Each column has the normal's quantiles: the last in order, and the others shuffled by a fixed hash."""
    quantiles = ndtri((np.arange(_QUANTILES) + 0.5) / _QUANTILES).astype(np.float32)
    orders = pd.util.hash_array(np.arange(_QUANTILES * (width - 1))).reshape(-1, _QUANTILES).argsort(axis=1)
    return np.ascontiguousarray(np.vstack([quantiles[orders], quantiles]).T)


class DrawReader:
    """Each draw's parameters for some items. `places` are theirs among the seen items, or -1."""

    def __init__(self, draws: Draws, ids: pd.Index, places: np.ndarray, is_point: bool) -> None:
        self._draws, self._places, self._seen = draws, places, (places >= 0)[:, None]
        if draws.latents is not None:
            seen_sd = 0.0 if draws.latent_sd is None else draws.latent_sd[places]
            # An unseen item draws its latents from the prior; a point estimate takes the prior's mode.
            self._sd = np.where(self._seen, seen_sd, 0.0 if is_point else 1.0).astype(np.float32)
            self._keys = hash_ids(ids) if self._sd.any() else None
            self._latents = draws.merged(draws.latents)
            self._mean = self._stored(0) if len(self._latents) == 1 else None

    def _stored(self, draw: int) -> np.ndarray:
        return self._latents[draw].take(self._places, axis=0) * self._seen

    def latents(self, draw: int) -> np.ndarray:
        raw = self._stored(draw) if self._mean is None else self._mean
        if self._keys is None:
            return raw
        # Noise comes from the id and the draw alone: an item is the same in every query and process.
        bits = pd.util.hash_array(self._keys + np.uint64(draw)) >> np.uint64(48)
        return raw + self._sd * _normal_rows(raw.shape[1]).take(bits.view(np.int64), axis=0)

    def __getitem__(self, draw: int) -> Arrays:
        theta = self._draws.flat.map(lambda array: array[draw])
        return theta if self._draws.latents is None else replace(theta, latents=self.latents(draw))
