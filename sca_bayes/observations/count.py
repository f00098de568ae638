"""How often something passed between two items."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch.nn.functional import softplus

from sca_bayes.errors import DataWarning, setting, warn
from sca_bayes.observations.base import Observation

_RARE = -20.0  # below these log odds, λ equals the odds


@dataclass(frozen=True)
class Count(Observation):
    """Negative binomial with mean `rate` × λ, where λ = -log P(no link), so that the causes add.

    The variance is mean + dispersion × mean², which is Poisson's as the dispersion falls to 0.
    """

    kind = "count"
    habits: ClassVar = {"level": 0.5}
    ratio_name = "rate_ratio"
    shifts_odds = False
    typical: float  # the mean of the counts above zero

    @classmethod
    def read(cls, values: Any, n_possible: int) -> tuple[np.ndarray, None]:
        counts = super().read(values, n_possible)[0]
        if len(negative := np.flatnonzero(counts < 0)):
            raise ValueError(
                f"A count cannot be negative, but pair {negative[0]} has {counts[negative[0]]:g}."
            )
        if len(broken := np.flatnonzero(counts % 1)):
            raise ValueError(
                f"A count is a whole number, but pair {broken[0]} has {counts[broken[0]]}. "
                "For measurements, use " + setting("kind", "rating") + "."
            )
        if 0 < len(counts) < n_possible and 0 < counts.min() < counts.max():  # as in a weighted edge list
            warn(
                f"None of the {len(counts):,} counts is zero. The other pairs of the {n_possible:,} are "
                "taken as unobserved; if their count is zero, list them too.",
                DataWarning,
            )
        return counts, None

    @classmethod
    def for_labels(cls, labels: np.ndarray, levels: list[Any] | None) -> Self:
        return cls(float(labels[labels > 0].mean()))

    def sample_parameters(self) -> torch.Tensor:
        rate = pyro.sample("count_rate", dist.LogNormal(math.log(self.typical), 1.0), infer={"linear": True})
        return torch.stack([rate, pyro.sample("count_dispersion", dist.LogNormal(-2.0, 1.5))])

    def with_habits(self, parameters: torch.Tensor, moves: dict[str, torch.Tensor]) -> torch.Tensor:
        return parameters * (moves["level"][:, None] * torch.tensor([1, 0])).exp()

    def named(self, parameters: Any) -> dict[str, Any]:
        return {"count_rate": parameters[..., 0], "count_dispersion": parameters[..., 1]}

    def to_additive(self, log_odds: torch.Tensor) -> torch.Tensor:
        """log λ, so that an offset multiplies the mean."""
        return _log_causes(log_odds)

    def from_additive(self, values: torch.Tensor) -> torch.Tensor:
        """The odds of a link are e^λ - 1."""
        causes = values.clamp(min=_RARE).exp()
        return torch.where(values < _RARE, values, causes + (-torch.expm1(-causes)).log())

    def distribution(self, log_odds: torch.Tensor, parameters: Any, rates: Any = 1.0) -> Any:
        rate, dispersion = parameters.to(log_odds).unbind(-1)
        logits = _log_causes(log_odds) + (rate * dispersion).log()
        return dist.NegativeBinomial(1 / dispersion, logits=logits, validate_args=False)

    def as_predictor(self, labels: np.ndarray) -> np.ndarray:
        return np.log1p(labels)


def _log_causes(log_odds: torch.Tensor) -> torch.Tensor:
    return torch.where(log_odds < _RARE, log_odds, softplus(log_odds.clamp(min=_RARE), threshold=40).log())
