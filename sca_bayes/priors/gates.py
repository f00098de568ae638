"""Priors on how alike components turn into a link."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import torch

from sca_bayes.devices import make_cpu_factory
from sca_bayes.priors.base import Hyperparameter, Prior, check, draw
from sca_bayes.priors.from_normal import LogitNormal, SinhFourthOdds


class Gate(Prior, ABC):
    """A prior on `P(no link) = (1 - leak) * prod_k (1 - strength[k] * p[k])`.

    Set `exchangeable = False` if the components differ in the prior, so that they are never reordered.
    """

    @abstractmethod
    def sample(self, n_components: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Draw the (K,) strengths and the scalar leak, all between 0 and 1."""


class OR(Gate):
    """The poster's gate: all (K,) strengths are 1 and there is no leak, so identical items must link."""

    def sample(self, n_components: int) -> tuple[torch.Tensor, torch.Tensor]:
        return torch.ones(n_components), torch.zeros(())


@dataclass(repr=False)
class NoisyOR(Gate):
    """An alike component links a pair with chance `strength`, and any pair links with chance `leak`.

    Args:
        strength: a number or a distribution for each of the (K,) strengths. A spare component switches
            off by shrinking its strength. None gives odds that are usually near zero and now and then large.
            They are smaller for a larger K, so that offering more components does not make more active.
        leak: a number or a distribution.
    """

    strength: Hyperparameter | None = None
    leak: Hyperparameter = field(default_factory=make_cpu_factory(LogitNormal, -4.5, 1.5))

    def __post_init__(self) -> None:
        if self.strength is not None:
            check("strength", self.strength, 0, 1, closed=True)
        check("leak", self.leak, 0, 1, closed=True)

    def sample(self, n_components: int) -> tuple[torch.Tensor, torch.Tensor]:
        prior = (
            SinhFourthOdds(min(100 / n_components**2, 3.0), 0.5) if self.strength is None else self.strength
        )
        strength = draw("strength", prior, n_components, per_component=True, intercept=True)
        return strength, draw("leak", self.leak, intercept=True)


def check_gate(strength: torch.Tensor, leak: torch.Tensor, n_components: int, source: str) -> None:
    if strength.shape != (n_components,) or leak.shape != ():
        raise ValueError(
            f"{source} has strengths of shape {tuple(strength.shape)} and a leak of shape "
            f"{tuple(leak.shape)}; expected ({n_components},) and ()."
        )
    if not (((strength >= 0) & (strength <= 1)).all() and 0 <= leak <= 1):
        raise ValueError(
            f"{source} has strengths {strength.tolist()} and leak {leak.item()}; expected 0 to 1."
        )
