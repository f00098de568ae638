"""What keeps a tie need not be what makes one."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch

from sca_bayes.devices import make_cpu_factory
from sca_bayes.priors.base import Hyperparameter, check, draw
from sca_bayes.priors.from_normal import AbsNormal, SinhNormal
from sca_bayes.terms.base import CoefficientPrior, Term
from sca_bayes.terms.closure import Closure
from sca_bayes.terms.covariates import Covariates
from sca_bayes.terms.history import History
from sca_bayes.terms.opposites import Opposites
from sca_bayes.terms.pairs import Pairs
from sca_bayes.terms.reciprocity import Reciprocity
from sca_bayes.terms.traits import Traits
from sca_bayes.terms.variables import TRAIT

_TIES = 20_000


@dataclass(repr=False)
class Lasting(Term):
    """For waves: how effects differ for a pair that was tied in the last wave.

    The other terms' coefficients are then those for forming a tie. Add this term's coefficient of the same
    name to get the one for keeping a tie. They share a scale, which shrinks them unless the data differ.

    Args:
        scale: of the coefficients, in log odds per standard deviation of a column.
        prior: of each coefficient, in units of that scale; or a dict by name, per unit.
    """

    scale: Hyperparameter = field(default_factory=make_cpu_factory(AbsNormal, 0.15))
    prior: CoefficientPrior = field(default_factory=make_cpu_factory(SinhNormal, 0.0, 1.0, 0.8))
    _means: dict[str, float] = field(default_factory=dict, kw_only=True)
    uses_graph = True

    def __post_init__(self) -> None:
        check("scale", self.scale)

    def fitted_to(self, pairs: Pairs) -> Self:
        """With its columns' means among the last wave's ties, so that "last tie" is for a usual one."""
        found = _described(pairs.others(pairs.read.some_pairs(_TIES, links_only=True)))
        means = {name: np.ma.masked_invalid(np.asarray(x, float)).mean() for name, x in found.items()}
        return replace(self, _means={name: float(np.ma.filled(mean, 0.0)) for name, mean in means.items()})

    def columns(self, pairs: Pairs) -> dict[str, Any]:
        """Other terms' columns and the ends' differences, for the pairs that were tied; zero for the rest."""
        was_tie, columns = pairs.read.values(pairs.rows) == 1, {}
        found = _described(pairs.take(was_tie)) if was_tie.any() else {}
        for name, mean in self._means.items():
            columns[name] = np.zeros(len(pairs), np.float32)
            columns[name][was_tie] = np.nan_to_num(found.get(name, mean) - mean)
        return columns

    def sample(self, names: list[str]) -> torch.Tensor:
        """One scale, times a standardised coefficient for each column."""
        scale = draw("Lasting_scale", self.scale, variance_component=True)
        return scale * draw("Lasting_raw", self.prior, len(names), per_component=False, linear=True)

    def why_unsuitable(self, pairs: Pairs) -> str | None:
        """There must be waves."""
        return History().why_unsuitable(pairs)

    def saved_settings(self) -> dict[str, Any]:
        """The means."""
        return {"_means": self._means}


def _described(pairs: Pairs) -> dict[str, Any]:
    terms: list[Term] = [Covariates(), Reciprocity(), Closure(), History()]
    if pairs.items.directions is None:
        terms = [Opposites(pairs.items.encoder.columns), Traits(), *terms]
    pairs = pairs.take(slice(None), pairs.read.graph)
    return {
        name + TRAIT * (isinstance(term, Traits) and name in pairs.covariates): column
        for term in terms
        if term.why_unsuitable(pairs) is None
        for name, column in term.columns(pairs).items()
        if "last tie" not in name
    }
