"""Effects that depend on each other."""

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations
from typing import Any, Self

import numpy as np
import torch

from sca_bayes.devices import make_cpu_factory
from sca_bayes.priors.base import Hyperparameter, check, draw
from sca_bayes.priors.from_normal import AbsNormal, SinhNormal
from sca_bayes.terms import variables
from sca_bayes.terms.base import CoefficientPrior, Term
from sca_bayes.terms.pairs import Pairs

_FEW = 8  # variables, up to which traits multiply each other too; components cover much of that


@dataclass(repr=False)
class Products(Term):
    """Lets covariates and numeric traits interact, by products of two at a time.

    Each is centred first, so a linear coefficient is the slope where the others are at their means. The
    products share a scale, which shrinks them to nothing unless the data ask for them. Where there would be
    many, only those with a covariate are tried, and only those that clearly matter are kept.

    Args:
        scale: of the coefficients, in log odds per standard deviation of a product.
        prior: of each coefficient, in units of that scale.
    """

    scale: Hyperparameter = field(default_factory=make_cpu_factory(AbsNormal, 0.1))
    prior: CoefficientPrior = field(default_factory=make_cpu_factory(SinhNormal, 0.0, 1.0, 0.8))
    _means: dict[str, float] = field(default_factory=dict, kw_only=True)
    _factors: list[Any] = field(default_factory=list, kw_only=True)
    is_quoted = False

    def __post_init__(self) -> None:
        check("scale", self.scale)

    def fitted_to(self, pairs: Pairs) -> Self:
        """With its products chosen."""
        sample = variables.sample_of(pairs)
        known = variables.variables(pairs)
        values = {name: np.ma.masked_invalid(each.values(sample).sum(axis=0)) for name, each in known.items()}
        centred = replace(
            self, _means={n: float(v.mean()) for n, v in values.items() if v.count() and v.std()}
        )
        factors = list(combinations(centred._means, 2))
        if len(centred._means) > _FEW or not variables.is_cheap(pairs, len(factors)):
            factors = [(a, b) for a, b in factors if not (known[a].ends and known[b].ends)]
        if not variables.is_cheap(pairs, len(factors)):
            factors = variables.screened(pairs, {each: partial(centred._one, each) for each in factors})
        return replace(centred, _factors=factors)

    def columns(self, pairs: Pairs) -> dict[str, Any]:
        """The products, such as "km × age"."""
        values = {name: self._centred(name, pairs) for name in set().union(*self._factors)}
        return {f"{a} × {b}": values[a] * values[b] for a, b in self._factors}

    def _centred(self, name: str, pairs: Pairs) -> np.ndarray:
        values = variables.variables(pairs)[name].values(pairs)
        return np.nan_to_num(values.sum(axis=0) - self._means[name])

    def _one(self, factors: tuple[str, str], pairs: Pairs) -> np.ndarray:
        return (self._centred(factors[0], pairs) * self._centred(factors[1], pairs))[:, None]

    def sample(self, names: list[str]) -> torch.Tensor:
        """One scale, times a standardised coefficient for each product."""
        scale = draw("Products_scale", self.scale, variance_component=True)
        return scale * draw("Products_raw", self.prior, len(names), per_component=False)

    def why_unsuitable(self, pairs: Pairs) -> str | None:
        """It needs two numbers."""
        return None if len(variables.variables(pairs)) > 1 else "it needs two covariates or numeric traits"

    def is_default(self, pairs: Pairs) -> bool:
        """Where there is something to multiply."""
        return super().is_default(pairs) and bool(self.fitted_to(pairs)._factors)

    def saved_settings(self) -> dict[str, Any]:
        """The chosen products."""
        return {"_means": self._means, "_factors": self._factors}
