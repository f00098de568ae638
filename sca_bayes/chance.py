"""Probabilities held as logs, with their complements."""

from typing import NamedTuple

import torch
from torch.nn.functional import softplus

IMPOSSIBLE = -1e30  # log(0), kept finite so that gradients are never NaN


class Chance(NamedTuple):
    """The logs of a probability and of its complement, each accurate when the other is near 1."""

    yes: torch.Tensor
    no: torch.Tensor

    @classmethod
    def of(cls, log_odds: torch.Tensor) -> "Chance":
        return cls(-softplus(-log_odds, threshold=40), -softplus(log_odds, threshold=40))

    @property
    def log_odds(self) -> torch.Tensor:
        return self.yes - self.no


def safe_log(x: torch.Tensor) -> torch.Tensor:
    positive = x > torch.finfo(x.dtype).tiny
    return torch.where(positive, torch.where(positive, x, 1.0).log(), IMPOSSIBLE)


def log_add(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """log(e^a + e^b). The second derivative of torch's `logaddexp` is NaN where the two are far apart."""
    is_first = a > b
    larger = torch.where(is_first, a, b)
    return larger + (torch.where(is_first, b, a) - larger).exp().log1p()


def both(a: Chance, b: Chance) -> Chance:
    return Chance(a.yes + b.yes, log_add(a.no, a.yes + b.no))


def either(a: Chance, b: Chance) -> Chance:
    return Chance(log_add(a.yes, a.no + b.yes), a.no + b.no)
