"""The interface between the chance of a link and what is recorded."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch

from sca_bayes.errors import setting, some


@dataclass(frozen=True)
class Observation(ABC):
    """A distribution of a row's label, given the log odds of links. Fields are plain data, and are saved.

    For P rows, `log_odds` is (..., P × W): those of the W pairs that it `compares`, row after row.
    `parameters` is (..., P, n), or (..., 1, n) if all rows have the same, after the same axes of draws.
    """

    kind: ClassVar[str]
    row_noun: ClassVar[str] = "pair"
    ends: ClassVar[tuple[str, ...]] = ("source", "target")  # what a row's items are called
    compares: ClassVar[tuple[tuple[int, int], ...]] = ((0, 1),)  # the pairs that a row needs, among those
    habits: ClassVar[dict[str, float]] = {}  # in which raters differ, with the usual sd of each among them
    mean_name: ClassVar[str] = "mean"
    ratio_name: ClassVar[str] = "odds_ratio"  # what e^coefficient is
    is_binary: ClassVar[bool] = False  # whether the label is the gate's own output, so that `s` explains it
    shifts_odds: ClassVar[bool] = True  # whether `combined` is a sum
    has_natural_ties: ClassVar[bool] = True  # whether `ties` needs no arbitrary threshold

    @property
    def of_pairs(self) -> "Observation":
        """What answers a question about pairs."""
        return self

    @classmethod
    def read(cls, values: Any, n_possible: int) -> tuple[np.ndarray, list[Any] | None]:
        """The user's values of P of the possible pairs, as labels; and any levels that those number."""
        return as_numbers(values, "For named levels, use " + setting("kind", "ordinal") + "."), None

    @classmethod
    @abstractmethod
    def for_labels(cls, labels: np.ndarray, levels: list[Any] | None) -> Self:
        """The observation whose priors suit the size of these training labels."""

    @abstractmethod
    def sample_parameters(self) -> torch.Tensor | None:
        """Draw its (n,) own parameters, with `pyro.sample`."""

    def with_habits(self, parameters: Any, moves: dict[str, torch.Tensor]) -> torch.Tensor | None:
        """(R, n) parameters for raters, from the (n,) common ones and the (R,) moves in each habit."""
        raise ValueError(f"kind={self.kind!r} does not say how raters differ.")

    @abstractmethod
    def named(self, parameters: Any) -> dict[str, Any]:
        """The parameters by name, for ArviZ."""

    @abstractmethod
    def distribution(self, log_odds: torch.Tensor, parameters: Any, rates: Any = 1.0) -> Any:
        """The Pyro distribution of labels, for pairs whose non-links were kept at `rates`."""

    def combined(self, plain: torch.Tensor, offset: torch.Tensor) -> torch.Tensor:
        """The log odds of a link, from the components' own and from what terms and item effects add."""
        return self.from_additive(self.to_additive(plain) + offset)

    def to_additive(self, log_odds: torch.Tensor) -> torch.Tensor:
        """On the scale on which terms and item effects add."""
        return log_odds

    def from_additive(self, values: torch.Tensor) -> torch.Tensor:
        return values

    def mean(self, log_odds: torch.Tensor, parameters: Any) -> torch.Tensor:
        """The expected value, in the user's units."""
        return self.distribution(log_odds, parameters).mean

    def variance(self, log_odds: torch.Tensor, parameters: Any) -> torch.Tensor:
        """Of a value around its mean, in the user's units."""
        return self.distribution(log_odds, parameters).variance

    def values(self, labels: np.ndarray) -> np.ndarray:
        """Labels as numbers in the user's units."""
        return labels.astype(np.float64)

    def renumbered(self, labels: np.ndarray, levels: list[Any] | None) -> np.ndarray:
        """Labels that were read from other data, as this fit has them."""
        return labels

    def as_predictor(self, labels: np.ndarray) -> np.ndarray:
        """Labels, or NaN, on a scale that suits log odds."""
        return labels

    def ties(self, labels: np.ndarray) -> np.ndarray:
        """Which pairs are the edges of the network."""
        return labels > 0

    def statistics(self, labels: np.ndarray) -> dict[str, float]:
        """What goodness of fit should judge, beside the values' mean and sd."""
        values = self.values(labels)
        skewness = np.mean((values - values.mean()) ** 3) / (values.std() ** 3 or np.nan)
        smallest = {} if self.has_natural_ties else {"smallest": values.min()}
        return {"skewness": skewness, **smallest, "largest": values.max()}


def as_numbers(values: Any, advice: str) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind in "cMm":
        raise ValueError(f"values must be real numbers, not {array.dtype}.")
    numbers = np.asarray(pd.to_numeric(array, errors="coerce"), dtype=np.float64)
    if len(odd := np.flatnonzero(~np.isfinite(numbers))):
        raise ValueError(
            f"Pair {odd[0]} has the value {some(array[odd[:1]])}, which is not a finite number. " + advice
        )
    return numbers
