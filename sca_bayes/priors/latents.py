"""The base class of per-item latent variables."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Literal

import torch

from sca_bayes.data.pairs import PairSpace
from sca_bayes.priors.base import Prior


@dataclass(frozen=True)
class LatentLayout:
    """How a latent variable is laid out. It is plain data, so a saved fit needs no class to read it.

    Each item has standard normals of `shape`, in the sample site `site`. As "coordinates" they are
    (rank, K), and add to distances. As "offsets" they add to log odds, and `reported` names the places in
    `Params.item_offsets` that `Result.items` and ArviZ show.
    """

    site: str
    shape: tuple[int, ...]
    role: Literal["coordinates", "offsets"]
    reported: dict[str, int] = field(default_factory=dict)

    @property
    def width(self) -> int:
        return torch.Size(self.shape).numel()


class ItemLatent(Prior, ABC):
    """A non-centred latent variable that every item has. Inference and prediction see only this interface."""

    @abstractmethod
    def layout(self, n_components: int, space: PairSpace) -> LatentLayout:
        """Its site, shape and role."""

    @abstractmethod
    def sample_scale(self, n_components: int, space: PairSpace) -> torch.Tensor:
        """What multiplies the standard normals: (K, rank) for coordinates, a loading for offsets."""
