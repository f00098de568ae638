"""A group-sparse prior: a component takes or leaves each of your columns whole, with all its levels.

model = sca.SCA(metric=GroupSparse())
"""

from dataclasses import dataclass

import pyro
import pyro.distributions as dist
import torch

import sca_bayes as sca


@dataclass
class GroupSparse(sca.priors.MetricPrior):
    """A heavy-tailed weight per component and column, from which the column's levels vary a little."""

    scale: float = 0.1
    level_sd: float = 0.2

    def sample(self, n_components: int, features: sca.priors.Features) -> sca.Metric:
        sizes = torch.tensor([len(columns) for columns in features.groups.values()])
        group = pyro.sample(
            "group", dist.HalfCauchy(self.scale).expand([n_components, len(sizes)]).to_event(2)
        )
        level = pyro.sample(
            "level", dist.LogNormal(0.0, self.level_sd).expand([n_components, len(features)]).to_event(2)
        )
        column_of_level = torch.arange(len(sizes)).repeat_interleave(sizes)
        return sca.Metric(diagonal=group[:, column_of_level].square() * level)
