"""Everything that the density depends on, and what it gives."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
import torch

from sca_bayes.data.encode.features import Basis
from sca_bayes.priors.metric import Metric

T = TypeVar("T", np.ndarray, torch.Tensor)
U = TypeVar("U", np.ndarray, torch.Tensor)

TOUCHING = 1e-20  # a distance below this is 0, where a power under 1 has no finite slope


@dataclass(frozen=True, eq=False)
class Params(Generic[T]):
    """Parameters over the encoded columns, or a gradient in them. A part that the model lacks is None.

    Each has the axes that `AXES` names, after any leading ones of chains or draws. Terms, per-item latent
    variables and observations reach the density through these fields alone, so a new one needs no new field.
    Raters lie along the axis of groups, as in `Rows.level`. A part with one level there is the same in all.
    """

    bias: T
    strength: T
    leak: T
    diagonal: T | None = None
    factor: T | None = None
    shift: T | None = None  # the target minus the source at which a component's distance is least
    coefficients: T | None = None  # of the terms' standardised columns; zeros where a group has fewer
    observation: T | None = None  # the observation's own parameters
    position_scale: T | None = None  # times the first rank × K latents, it gives extra coordinates
    offset_loading: T | None = None  # the last latents times it give `item_offsets`
    decay: T | None = None  # the power of every distance; without it, the poster's 1
    latents: T | None = None  # standard normal in the prior

    AXES: ClassVar = {
        "bias": ("component",),
        "strength": ("group", "component"),
        "leak": ("group",),
        "diagonal": ("component", "feature"),
        "factor": ("component", "coordinate", "rank"),
        "shift": ("component", "feature"),
        "coefficients": ("group", "column"),
        "observation": ("group", "own"),
        "position_scale": ("component", "rank"),
        "offset_loading": ("group", "latent", "end"),
        "decay": (),
        "latents": ("item", "latent"),
    }

    def parts(self) -> dict[str, T]:
        return {name: part for name, part in vars(self).items() if part is not None}

    def map(self, function: Callable[[T], U]) -> "Params[U]":
        return Params(**{name: function(part) for name, part in self.parts().items()})

    def for_items(self, places: Any) -> Self:
        return self if self.latents is None else replace(self, latents=self.latents[..., places, :])

    def observation_at(self, level: Any) -> Any:
        """(..., P, n) parameters of the observation for rows at these (P,) levels, as it takes them."""
        own: Any = self.observation
        return own if own is None or own.shape[-2] == 1 else own[..., level, :]

    def positions(self) -> Any:
        """The (..., N, rank, K) coordinates that items have beside their features, or None."""
        if self.position_scale is None or self.latents is None:
            return None
        count, rank = self.position_scale.shape[-2:]
        latents: Any = self.latents[..., : rank * count]
        standard = latents.reshape((*latents.shape[:-1], rank, count))
        return standard * self.position_scale.mT[..., None, :, :]

    def item_offsets(self, group: int) -> Any:
        """(..., N, 2) shifts of a link's log odds, as its source and as its target; or None."""
        if self.offset_loading is None or self.latents is None:
            return None
        loading: Any = self.offset_loading[..., group, :, :]
        return self.latents[..., -loading.shape[-2] :] @ loading


Arrays: TypeAlias = Params[np.ndarray]
Tensors: TypeAlias = Params[torch.Tensor]


class LogOdds(NamedTuple):
    """For P rows, after the parameters' leading axes. An observation combines the first two."""

    plain: Any  # logit P₀, from the components and the leak; for a blank, what gives the mean chance
    offset: Any  # η, from terms and item effects
    reasons: Any = None  # (K + 1, P): given a link, the chance that each component, then the leak, fired
    distances: Any = None  # (K, P), to the power of the decay, under the first imputation
    # For one value in arrays: from gradients in `plain`, `offset` and any `distances`, to the parameters'.
    # It gives None where they are beyond the kernels' range.
    pull_back: Any = None


def diagonals(params: Arrays, basis: Basis | None, width: int) -> np.ndarray:
    """One draw's (K, D) diagonals of M over the encoded columns."""
    weights = (
        np.zeros((len(params.bias), width), params.bias.dtype) if params.diagonal is None else params.diagonal
    )
    if params.factor is not None:
        factor = params.factor if basis is None else basis.matrix @ params.factor
        weights = weights + np.einsum("...r,...r->...", factor, factor)
    return weights


def as_tensors(metric: Metric | None, **others: Any) -> Tensors:
    parts = others if metric is None else {"diagonal": metric.diagonal, "factor": metric.factor, **others}
    dtype = torch.get_default_dtype()
    return Params(**{n: torch.as_tensor(p, dtype=dtype) for n, p in parts.items() if p is not None})


def on_device(params: Arrays, device: str) -> Tensors:
    return params.map(lambda array: torch.tensor(array, device=device))


def zeros_like(params: Arrays) -> Arrays:
    return params.map(lambda part: np.zeros(part.shape, part.dtype))
