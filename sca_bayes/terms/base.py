"""The base class of terms."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, TypeAlias

import pyro.distributions as dist
import torch

from sca_bayes.devices import use_cpu_by_default
from sca_bayes.priors.base import Hyperparameter, Prior, draw
from sca_bayes.terms.pairs import Pairs

CoefficientPrior: TypeAlias = Hyperparameter | Mapping[str, Hyperparameter]


@use_cpu_by_default()
def with_tails(scale: float = 1.0) -> dist.StudentT:
    """It shrinks a faint effect as a normal would, and lets a strong one be."""
    return dist.StudentT(3.0, 0.0, scale)


class Term(Prior, ABC):
    """Subclass this and write `columns`; the term then works under every inference method.

    Write `fitted_to` as well if its columns depend on the training data, and `sample` if its coefficients
    have a joint prior.

    Attributes:
        prior: the distribution of each coefficient, per standard deviation of its column. Or a dict of
            distributions by column, in that column's own units; the others then keep the usual prior.
        uses_graph: set it to True to read `pairs.graph` or `pairs.reverse`.
        grows_with_degree: set it too if busy items have larger values. Where the model has item effects,
            that trend is then left to them, since the two together would give training labels away.
        follows_paths: set it if a pair's value rests on its ends' other ties. Where those are unknown, it is
            then moved by what the other terms' columns lead one to expect.
        links_in_pattern: how many links make what a graph term looks for, as 3 make a triangle. Each of them
            counts it as fresh evidence, so `effects` widens the term's intervals by the root of this.
        is_quoted: False leaves its coefficients out of `effects` and of the verdict on a fit, where they
            mean little one by one.
        replaces_sender_effects: set it if the columns count the sender's other links. A sender's effect knows
            their total, and the two together would give training labels away.
    """

    prior: CoefficientPrior = with_tails()
    uses_graph: bool = False
    grows_with_degree: bool = False
    follows_paths: bool = False
    links_in_pattern: int = 1
    is_quoted: bool = True
    replaces_sender_effects: bool = False

    @property
    def name(self) -> str:
        """What `effects` and `contributions` call the term: its class's name."""
        return type(self).__name__

    @property
    def is_built_in(self) -> bool:
        """Whether its code is the package's own."""
        return type(self).__module__.startswith("sca_bayes.")

    @property
    def has_plain_prior(self) -> bool:
        """Whether each coefficient is simply a draw from `prior`."""
        return type(self).sample is Term.sample

    def fitted_to(self, pairs: Pairs) -> "Term":
        """A copy of the term that has learned what it needs from the training pairs, such as knots."""
        return self

    def sample(self, names: list[str]) -> torch.Tensor:
        """Draw a coefficient for each of these columns, per standard deviation, with `pyro.sample`."""
        return draw(f"{self.name}_coefficients", self.prior, len(names), per_component=False, linear=True)

    @abstractmethod
    def columns(self, pairs: Pairs) -> Mapping[str, Any]:
        """(P,) numbers by name, with the same names for any pairs. NaN stands for the training mean."""

    def why_unsuitable(self, pairs: Pairs) -> str | None:
        """Why the term makes no sense for these training pairs, if it does not."""
        return None

    def is_default(self, pairs: Pairs) -> bool:
        """Whether `SCA()` takes a built-in term for these training pairs."""
        return self.why_unsuitable(pairs) is None

    def saved_settings(self) -> dict[str, Any]:
        """The arguments that a built-in term needs to give the same columns after loading."""
        return {}
