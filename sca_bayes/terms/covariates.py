"""The user's own numbers about pairs."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sca_bayes.errors import setting
from sca_bayes.terms.base import CoefficientPrior, Term, with_tails
from sca_bayes.terms.pairs import Pairs


@dataclass(repr=False)
class Covariates(Term):
    """A coefficient for each of the data's `covariates`.

    A blank counts as the training pairs' mean. Where many are blank, a further column, such as "km unknown",
    gives them a level of their own, so that they do not shrink the coefficient.

    Args:
        prior: of each coefficient, per standard deviation of its covariate; or a dict by name, per unit.
    """

    prior: CoefficientPrior = field(default_factory=with_tails)

    def columns(self, pairs: Pairs) -> dict[str, Any]:
        """The covariates, and a flag for the blanks of those that have many."""
        values = {name: pairs.covariate(name) for name in pairs.covariates}
        flags = {
            f"{name} unknown": np.isnan(values[name]) for name in pairs.items.covariate_rules.often_blank
        }
        return values | {name: flag for name, flag in flags.items() if name not in values}

    def why_unsuitable(self, pairs: Pairs) -> str | None:
        """There must be some."""
        return None if pairs.covariates else "the data were made without " + setting("covariates")
