"""How alike two items were judged, on a continuous scale."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pyro
import pyro.distributions as dist
import torch

from sca_bayes.observations.base import Observation


@dataclass(frozen=True)
class Rating(Observation):
    """Normal, around a mean that rises from `floor` by `span` as the chance of a link goes from 0 to 1.

    Its parameters are held as fractions of the training ratings' range, so the units do not matter.
    """

    kind = "rating"
    habits: ClassVar = {"level": 0.08, "spread": 0.3, "noise": 0.3}
    has_natural_ties = False
    lowest: float
    highest: float
    median: float

    @classmethod
    def for_labels(cls, labels: np.ndarray, levels: list[Any] | None) -> Self:
        return cls(float(labels.min()), float(labels.max()), float(np.median(labels)))

    def sample_parameters(self) -> torch.Tensor:
        floor = pyro.sample("rating_floor_raw", dist.Normal(0.0, 0.25), infer={"linear": True})
        span = pyro.sample("rating_span_raw", dist.LogNormal(0.0, 0.5))
        return torch.stack(
            [floor, span, pyro.sample("rating_noise_raw", dist.LogNormal(math.log(0.05), 1.0))]
        )

    def with_habits(self, parameters: torch.Tensor, moves: dict[str, torch.Tensor]) -> torch.Tensor:
        """A rater's ratings spread out from the median one."""
        (floor, span, noise), spread = parameters, moves["spread"].exp()
        middle = (self.median - self.lowest) / (self.highest - self.lowest)
        own = middle + moves["level"] + (floor - middle) * spread, span * spread, noise * moves["noise"].exp()
        return torch.stack(own, 1)

    def named(self, parameters: Any) -> dict[str, Any]:
        floor, span, noise = ((self.highest - self.lowest) * parameters[..., i] for i in range(3))
        return {"rating_floor": self.lowest + floor, "rating_span": span, "rating_noise": noise}

    def distribution(self, log_odds: torch.Tensor, parameters: Any, rates: Any = 1.0) -> Any:
        floor, span, noise = self.named(parameters.to(log_odds)).values()
        return dist.Normal(floor + span * log_odds.sigmoid(), noise, validate_args=False)

    def ties(self, labels: np.ndarray) -> np.ndarray:
        return labels > self.median if self.median < self.highest else labels == self.highest
