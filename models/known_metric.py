"""A prior centred on metrics that you already have, from theory or from an earlier fit.

known = earlier_result.metrics().to_numpy()
model = sca.SCA(len(known), AroundKnownMetric(known))
"""

import numpy as np
import pyro
import pyro.distributions as dist
import torch

import sca_bayes as sca


class AroundKnownMetric(sca.priors.MetricPrior):
    """Adds noise of relative size `sd` to the square roots of (K, D, D) metrics in your units."""

    exchangeable = False  # component k stays the one that began as known[k]

    def __init__(self, known: np.ndarray, sd: float = 0.3) -> None:
        values, vectors = np.linalg.eigh(known)
        self._root = torch.tensor(vectors * np.sqrt(values.clip(0))[:, None], dtype=torch.get_default_dtype())
        self.sd = sd

    def sample(self, n_components: int, features: sca.priors.Features) -> sca.Metric:
        centre = features.scale[:, None] * self._root  # from your units to the encoded columns
        size = centre.square().mean(dim=(1, 2), keepdim=True).sqrt()
        noise = pyro.sample("noise", dist.Normal(0.0, 1.0).expand(centre.shape).to_event(3))
        return sca.Metric(factor=centre + self.sd * size * noise)
