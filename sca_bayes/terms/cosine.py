"""Likeness of the two ends' own features, over all the columns of a wide table."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sca_bayes.data.encode.encoding import WIDE
from sca_bayes.terms.base import CoefficientPrior, Term, with_tails
from sca_bayes.terms.pairs import Pairs


@dataclass(repr=False)
class Cosine(Term):
    """The cosine between the ends' features, in which a column counts for more the fewer items have it.

    A metric of low rank sees a wide table's broad topics. This sees a rare word that two items share.

    Args:
        prior: of each coefficient, per standard deviation of its column; or a dict by name, per unit.
    """

    prior: CoefficientPrior = field(default_factory=with_tails)

    def columns(self, pairs: Pairs) -> dict[str, Any]:
        """The cosine, and its root, since the first word in common tells most."""
        cosines = pairs.cosines()
        return {"cosine": cosines, "root of the cosine": np.sqrt(cosines.clip(0))}

    def why_unsuitable(self, pairs: Pairs) -> str | None:
        """The ends must have the same columns."""
        if pairs.two_mode:
            return "items and targets share no column"
        return None if pairs.items.encoder.columns else "the items have no features"

    def is_default(self, pairs: Pairs) -> bool:
        """On a wide table. On a narrow one, the metrics see every column."""
        return super().is_default(pairs) and len(pairs.items.encoder.columns) > WIDE
