"""Links and non-links."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pyro.distributions as dist
import torch

from sca_bayes.observations.base import Observation


def among_kept(probability: np.ndarray, non_link_rate: Any) -> np.ndarray:
    """The chance that a pair is a link, given that sampling kept it."""
    return probability / (probability + non_link_rate * (1 - probability))


class Bernoulli(dist.Bernoulli):
    """Torch's Bernoulli has the wrong gradient, and rounds log(1 - p) away, at very large logits."""

    def log_prob(self, value: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.logsigmoid((2 * value - 1) * self.logits)


@dataclass(frozen=True)
class Link(Observation):
    """Where non-links are kept at rate ρ, a kept pair is a link with odds P / (ρ(1 - P))."""

    kind = "link"
    habits: ClassVar = {"level": 0.7}
    mean_name = "probability"
    is_binary = True

    @classmethod
    def read(cls, values: Any, n_possible: int) -> tuple[np.ndarray, None]:
        return values, None

    @classmethod
    def for_labels(cls, labels: np.ndarray, levels: list[Any] | None) -> Self:
        return cls()

    def sample_parameters(self) -> None:
        return None

    def with_habits(self, parameters: None, moves: dict[str, torch.Tensor]) -> None:
        """The label is the gate's own output, so the level moves the gate."""
        return None

    def named(self, parameters: Any) -> dict[str, Any]:
        return {}

    def distribution(self, log_odds: torch.Tensor, parameters: Any, rates: Any = 1.0) -> Any:
        shift = torch.as_tensor(np.log(rates)).to(log_odds) if np.ndim(rates) else math.log(rates)
        return Bernoulli(logits=log_odds - shift, validate_args=False)

    def mean(self, log_odds: torch.Tensor, parameters: Any) -> torch.Tensor:
        return log_odds.sigmoid()
