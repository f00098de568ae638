"""Ordered levels, such as "stranger", "acquaintance" and "friend"."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch
from scipy.special import logit
from torch.nn.functional import logsigmoid, pad

from sca_bayes.chance import safe_log
from sca_bayes.errors import setting
from sca_bayes.observations.base import Observation, as_numbers

_MOST_LEVELS, _FEW_LEVELS = 100, 10
_WIDENING = 1.4  # of the cuts, since the labels' own spread leaves out what the model will explain


@dataclass(frozen=True)
class Ordinal(Observation):
    """Proportional odds on the link's own log odds: P(level > j) = σ(logit P - cut_j). Labels count from 0.

    One cut is fixed at 0, so that P is the chance of a tie: a level above the median one. Where most pairs
    have the lowest level, that is the first cut.
    """

    kind = "ordinal"
    habits: ClassVar = {"level": 0.7, "spread": 0.3}
    has_natural_ties = False

    levels: list[Any]
    lowest_tie: int
    gaps: list[float]  # between the cuts, as the labels alone suggest

    @classmethod
    def read(cls, values: Any, n_possible: int) -> tuple[np.ndarray, list[Any]]:
        if isinstance(values, pd.Categorical):
            codes, levels = values.codes, values.categories.tolist()
            levels = [level if isinstance(level, str | int | float) else str(level) for level in levels]
        else:
            advice = "Give named levels their order with pd.Categorical(values, categories, ordered=True)."
            numbers, codes = np.unique(as_numbers(values, advice), return_inverse=True)
            levels = (numbers if (numbers % 1).any() else numbers.astype(np.int64)).tolist()
        if len(levels) > _MOST_LEVELS:
            fault = f"values has {len(levels):,} levels, and at most {_MOST_LEVELS} can be ordered. Use "
            raise ValueError(fault + setting("kind", "rating") + ".")
        return codes.astype(np.int64), levels

    @classmethod
    def for_labels(cls, labels: np.ndarray, levels: list[Any] | None) -> Self:
        assert levels is not None
        counts = np.bincount(labels, minlength=len(levels)) + 0.5
        gaps = _WIDENING * np.diff(logit(np.cumsum(counts)[:-1] / counts.sum()))
        return cls(levels, int(min(np.median(labels) + 1, labels.max())), gaps.tolist())

    def sample_parameters(self) -> torch.Tensor:
        """The cuts."""
        if not self.gaps:
            return torch.zeros(1)
        spacing = dist.LogNormal(torch.tensor(self.gaps).log(), 0.7).to_event(1)
        gaps = pyro.sample("level_gaps", spacing, infer={"per_component": False, "linear": True})
        cuts = pad(gaps, (1, 0)).cumsum(0)
        return cuts - cuts[self.lowest_tie - 1]

    def with_habits(self, parameters: torch.Tensor, moves: dict[str, torch.Tensor]) -> torch.Tensor:
        """Cuts that are closer together spread the answers over more levels."""
        return parameters * (-moves["spread"][:, None]).exp() - moves["level"][:, None]

    def named(self, parameters: Any) -> dict[str, Any]:
        return {"level_cuts": parameters}

    def distribution(self, log_odds: torch.Tensor, parameters: Any, rates: Any = 1.0) -> Any:
        cuts = parameters.to(log_odds)
        above = log_odds[..., None] - cuts
        # σ(a) - σ(b) = σ(a) σ(-b) (1 - e^(b - a)), which keeps its accuracy in the tails.
        between = pad(safe_log(-torch.expm1(-cuts.diff(dim=-1))), (1, 1))
        logits = pad(logsigmoid(above), (1, 0)) + pad(logsigmoid(-above), (0, 1)) + between
        return dist.Categorical(logits=logits, validate_args=False)

    def mean(self, log_odds: torch.Tensor, parameters: Any) -> torch.Tensor:
        return self.distribution(log_odds, parameters).probs @ self._values.to(log_odds)

    def variance(self, log_odds: torch.Tensor, parameters: Any) -> torch.Tensor:
        chances, values = self.distribution(log_odds, parameters).probs, self._values.to(log_odds)
        return (chances * (values - (chances @ values)[..., None]) ** 2).sum(-1)

    @property
    def _values(self) -> torch.Tensor:
        """The levels themselves if they are numbers, else their places in the order."""
        numeric = all(isinstance(level, Real) for level in self.levels)
        values = self.levels if numeric else range(len(self.levels))
        return torch.tensor(values, dtype=torch.float64, device="cpu")

    def values(self, labels: np.ndarray) -> np.ndarray:
        return self._values.numpy()[labels.astype(int)]

    def renumbered(self, labels: np.ndarray, levels: list[Any] | None) -> np.ndarray:
        assert levels is not None
        if ((places := pd.Index(self.levels).get_indexer(levels)[labels]) < 0).any():
            level = levels[labels[places.argmin()]]
            raise ValueError(f"The test pairs have the level {level!r}, and the fit has not.")
        return places

    def ties(self, labels: np.ndarray) -> np.ndarray:
        return labels >= self.lowest_tie

    def statistics(self, labels: np.ndarray) -> dict[str, float]:
        if len(self.levels) > _FEW_LEVELS:
            return super().statistics(labels)
        return {f"level {name}": np.mean(labels == j) for j, name in enumerate(self.levels)}
