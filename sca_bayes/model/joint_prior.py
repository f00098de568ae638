"""A model's priors, with every default settled, on one set of training data."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch

from sca_bayes.backend.params import Tensors, as_tensors
from sca_bayes.data.encode.features import Features
from sca_bayes.data.groups import COMMON
from sca_bayes.data.pairs import PairSpace
from sca_bayes.model.variation import Variation
from sca_bayes.observations import Observation
from sca_bayes.priors import Gate, MetricPrior, Shift
from sca_bayes.priors.base import Hyperparameter, draw, is_exchangeable
from sca_bayes.priors.combinators import sample_metric
from sca_bayes.priors.gates import check_gate
from sca_bayes.priors.latents import ItemLatent, LatentLayout
from sca_bayes.terms.grouped import Terms

_VARIED = "strength", "leak", "observation", "offset_loading"


@dataclass(frozen=True, eq=False)
class JointPrior:
    n_components: int
    metric: MetricPrior | None  # None with no features, or no components
    gate: Gate
    bias: Hyperparameter
    decay: Hyperparameter
    shift: Shift | None
    latents: tuple[ItemLatent, ...]  # coordinates before offsets
    terms: Terms
    observation: Observation
    features: Features
    space: PairSpace
    variation: Variation

    @property
    def exchangeable(self) -> bool:
        return all(is_exchangeable(prior) for prior in (self.metric, self.gate, self.bias, *self.latents))

    @cached_property
    def layouts(self) -> tuple[LatentLayout, ...]:
        return tuple(
            self.variation.layout(each.layout(self.n_components, self.space)) for each in self.latents
        )

    def sample_shared(self) -> Tensors:
        """Everything but the items' own standard normals."""
        count, metric = self.n_components, None
        if self.metric is not None:
            metric = sample_metric(self.metric, count, self.features)
        is_free = getattr(self.bias, "support", None) is dist.constraints.real
        bias = (
            draw("bias", self.bias, count, per_component=True, threshold=is_free) if count else torch.zeros(0)
        )
        strength, leak = self.gate.sample(count or 1)  # a gate need not cope with no components
        scales: dict[str, list[torch.Tensor]] = {"coordinates": [], "offsets": []}
        for latent, layout in zip(self.latents, self.layouts):
            scales[layout.role].append(latent.sample_scale(count, self.space))
        coefficients = self.terms.sample()
        theta = as_tensors(
            metric,
            bias=bias,
            strength=strength if count else bias,
            leak=leak,
            shift=None if self.shift is None else self.shift.sample(count, self.features),
            position_scale=_joined(scales["coordinates"], 1),
            offset_loading=_joined(scales["offsets"], 0),
            coefficients=coefficients,
            observation=self.observation.sample_parameters(),
            decay=draw("decay", self.decay) if count and self.decay != 1 else None,
        )
        if torch.distributions.Distribution._validate_args:
            check_gate(theta.strength, theta.leak, count, f"The result of {type(self.gate).__name__}.sample")
        common = {name: part[None] for name, part in theta.parts().items() if name in _VARIED}
        theta = self.variation.sample(replace(theta, **common))
        if theta.offset_loading is None or self._kept_ends.all():
            return theta
        return replace(theta, offset_loading=theta.offset_loading * torch.tensor(self._kept_ends))

    @cached_property
    def _kept_ends(self) -> np.ndarray:
        """(groups, 1, 2): the ends that have item effects."""
        is_replaced: Any = self.terms.mask("replaces_sender_effects").any(axis=1)
        is_replaced[COMMON] &= len(is_replaced) == 1
        return ~(is_replaced[:, None, None] & [True, False])

    def sample(self, n_items: int) -> Tensors:
        theta, standard = self.sample_shared(), dist.Normal(0.0, 1.0)
        raw = [
            pyro.sample(each.site, standard.expand([n_items, *each.shape]).to_event())
            for each in self.layouts
        ]
        return replace(theta, latents=_joined([values.reshape(n_items, -1) for values in raw], 1))


def _joined(parts: list[torch.Tensor], axis: int) -> torch.Tensor | None:
    return torch.cat(parts, axis) if parts else None
