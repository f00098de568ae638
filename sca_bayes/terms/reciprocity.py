"""Whether a tie is returned."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sca_bayes.errors import setting
from sca_bayes.terms.base import CoefficientPrior, Term, with_tails
from sca_bayes.terms.pairs import Pairs


@dataclass(repr=False)
class Reciprocity(Term):
    """For directed pairs: the training label of the reverse pair, and whether that is unknown.

    A count enters as log(1 + count).

    Args:
        prior: of each coefficient, per standard deviation of its column; or a dict by name, per unit.
    """

    prior: CoefficientPrior = field(default_factory=with_tails)
    uses_graph = True
    links_in_pattern = 2

    def columns(self, pairs: Pairs) -> dict[str, Any]:
        """The reverse label, and a flag where there is none."""
        reverse = pairs.reverse()
        return {
            "reverse": pairs.read.observation.as_predictor(reverse),
            "reverse unknown": np.isnan(reverse),
        }

    def why_unsuitable(self, pairs: Pairs) -> str | None:
        """Only directed pairs have a reverse."""
        return None if pairs.directed else "the data were made without " + setting("directed", True)
