"""Choices among three items: which of two is nearer to the third, or which is the odd one out."""

from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar, Self

import numpy as np
import torch

from sca_bayes.chance import log_add
from sca_bayes.observations.base import Observation
from sca_bayes.observations.link import Bernoulli, Link


@dataclass(frozen=True)
class Choice(Observation):
    """One of the pairs on offer is picked as the most alike, by a softmax of sharpness × their log odds.

    A triplet is written with the picked pair first, and the label 1 says that it was answered as written.
    """

    row_noun = "triplet"
    mean_name = "probability"
    has_natural_ties = False
    habits: ClassVar = {"sharpness": 0.3}
    answers: ClassVar[tuple[tuple[int, ...], ...]]  # the orders of a triplet that are its possible answers

    @property
    def of_pairs(self) -> Observation:
        return Link()

    @classmethod
    def for_labels(cls, labels: np.ndarray, levels: list[Any] | None) -> Self:
        return cls()

    def pairs(self, triplets: np.ndarray) -> np.ndarray:
        """The (P × W, 2) pairs that (P, 3) triplets compare."""
        return triplets[:, self.compares].reshape(-1, 2)

    def picks(self, labels: np.ndarray) -> np.ndarray:
        """Labels for those pairs: a triplet's own for its first, and 0 for the others."""
        return np.outer(labels, np.arange(len(self.compares)) == 0).ravel()

    def sample_parameters(self) -> torch.Tensor:
        """The common sharpness is 1. Distances and the leak can do its work, so chains would crawl."""
        return torch.ones(1)

    def with_habits(self, parameters: torch.Tensor, moves: dict[str, torch.Tensor]) -> torch.Tensor:
        return parameters * moves["sharpness"].exp()[:, None]

    def named(self, parameters: Any) -> dict[str, Any]:
        return {"sharpness": parameters[..., 0]}

    def distribution(self, log_odds: torch.Tensor, parameters: Any, rates: Any = 1.0) -> Any:
        by_triplet = log_odds.unflatten(-1, (-1, len(self.compares))).unbind(-1)
        picked, *others = (parameters[..., 0].to(log_odds) * each for each in by_triplet)
        return Bernoulli(logits=picked - reduce(log_add, others), validate_args=False)


class Nearer(Choice):
    kind = "nearer"
    ends = "anchor", "nearer", "further"
    compares = (0, 1), (0, 2)
    answers = (0, 1, 2), (0, 2, 1)


class Odd(Choice):
    kind = "odd"
    ends = "one", "another", "odd"
    compares = (0, 1), (0, 2), (1, 2)
    answers = (0, 1, 2), (0, 2, 1), (1, 2, 0)
