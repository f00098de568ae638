"""Each item's own popularity."""

from dataclasses import dataclass, field

import pyro.distributions as dist
import torch

from sca_bayes.data.pairs import PairSpace
from sca_bayes.devices import make_cpu_factory
from sca_bayes.priors.base import Hyperparameter, check, draw
from sca_bayes.priors.latents import ItemLatent, LatentLayout


@dataclass(repr=False)
class ItemEffects(ItemLatent):
    """A popularity per item, (N,), normal with mean 0. A pair's two effects add to its log odds.

    On directed pairs an item has a sender effect and a receiver effect, with a learned correlation. Across
    two modes, each mode has a scale of its own.

    Args:
        scale: the effects' standard deviation.
    """

    scale: Hyperparameter = field(default_factory=make_cpu_factory(dist.LogNormal, -0.7, 0.6))

    def __post_init__(self) -> None:
        check("scale", self.scale)

    def layout(self, n_components: int, space: PairSpace) -> LatentLayout:
        """One effect an item, or one for each end of a pair where the ends differ."""
        if not (space.directed or space.two_mode):
            return LatentLayout("item_effect_raw", (), "offsets", {"item": 0})
        return LatentLayout("item_effect_raw", (2,), "offsets", {"sender": 0, "receiver": 1})

    def sample_scale(self, n_components: int, space: PairSpace) -> torch.Tensor:
        """The loading of the one or two standard normals on the offsets."""
        as_source, as_target = torch.eye(2)
        if not (space.directed or space.two_mode):
            return (draw("item_scale", self.scale, variance_component=True) * (as_source + as_target))[None]
        sender = draw("sender_scale", self.scale, variance_component=True) * as_source
        receiver = draw("receiver_scale", self.scale, variance_component=True) * as_target
        if space.two_mode:
            return torch.stack([sender, receiver])
        correlation = 2 * draw("sender_receiver_agreement", dist.Beta(2.0, 2.0), variance_component=True) - 1
        return torch.stack([sender + correlation * receiver, (1 - correlation**2).sqrt() * receiver])
