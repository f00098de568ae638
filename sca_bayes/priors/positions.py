"""Where items are in ways that their features do not show."""

from dataclasses import dataclass, field

import torch

from sca_bayes.data.pairs import PairSpace
from sca_bayes.devices import make_cpu_factory
from sca_bayes.errors import require_count
from sca_bayes.priors.base import Hyperparameter, check, draw
from sca_bayes.priors.from_normal import AbsNormal
from sca_bayes.priors.latents import ItemLatent, LatentLayout


@dataclass(repr=False)
class Positions(ItemLatent):
    """Each item has `rank` latent coordinates in each component, whose squared gaps add to its distance.

    Args:
        rank: the number of coordinates.
        scale: their standard deviation. A distribution gives each of the K components its own.
    """

    rank: int = 2
    scale: Hyperparameter = field(default_factory=make_cpu_factory(AbsNormal, 0.7))

    def __post_init__(self) -> None:
        require_count("rank", self.rank)
        check("scale", self.scale)

    def layout(self, n_components: int, space: PairSpace) -> LatentLayout:
        """(rank, K) standard normals an item."""
        return LatentLayout("position_raw", (self.rank, n_components), "coordinates")

    def sample_scale(self, n_components: int, space: PairSpace) -> torch.Tensor:
        """The (K, rank) standard deviations."""
        scale = draw("position_scale", self.scale, n_components, variance_component=True, per_component=True)
        return scale[:, None].expand(n_components, self.rank)
