"""A stick-breaking prior on strengths: each component is a fraction as strong as the one before.

model = sca.SCA(n_components=15, gate=StickBreaking())
"""

from dataclasses import dataclass

import pyro
import pyro.distributions as dist
import torch

import sca_bayes as sca


@dataclass
class StickBreaking(sca.priors.Gate):
    """The Indian buffet's construction. Endless strengths would sum to `alpha` on average."""

    alpha: float = 2.0
    exchangeable = False  # the strengths fall in order, so components must stay where they are

    def sample(self, n_components: int) -> tuple[torch.Tensor, torch.Tensor]:
        fractions = pyro.sample("fraction", dist.Beta(self.alpha, 1.0).expand([n_components]).to_event(1))
        return fractions.log().cumsum(0).exp(), pyro.sample("leak", dist.Beta(0.3, 6.0))
