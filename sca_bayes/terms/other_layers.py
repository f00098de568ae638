"""What the other relations say about a pair."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sca_bayes.terms.base import CoefficientPrior, Term, with_tails
from sca_bayes.terms.closure import shared_neighbours
from sca_bayes.terms.pairs import Pairs
from sca_bayes.terms.usual import with_unknown_ties

_FEW = 8  # other layers; every column is there for every two layers


@dataclass(repr=False)
class OtherLayers(Term):
    """For layers: the same pair's tie in each other layer, both ways, and its shared neighbours there.

    A column has its layer's name, so its odds ratio is how much a tie there raises the odds here. A tie that
    is not known counts as that layer's mean, and has a flag.

    Args:
        prior: of each coefficient, per standard deviation of its column; or a dict by name, per unit.
    """

    prior: CoefficientPrior = field(default_factory=with_tails)
    uses_graph = True

    def columns(self, pairs: Pairs) -> dict[str, Any]:
        """The ties, and with few layers the flags and shared neighbours too."""
        columns, others = {}, pairs.groups.others(pairs.group)
        for name, other in others.items():
            columns[str(name)] = ties = other.values(pairs.rows)
            if pairs.directed:
                columns[f"{name}, reversed"] = other.values(pairs.rows[:, ::-1])
            if len(others) <= _FEW:
                columns[f"{name} unknown"] = np.isnan(ties)
                there = replace(pairs, group=pairs.groups.ties.index(other), _graph=other.graph)
                columns[f"shared neighbours in {name}"] = with_unknown_ties(_shared, there)["shared"]
        return columns

    def why_unsuitable(self, pairs: Pairs) -> str | None:
        """There must be layers."""
        return None if pairs.groups.noun == "layer" else "the data were not made with PairData.from_layers"


def _shared(pairs: Pairs) -> dict[str, np.ndarray]:
    return {"shared": shared_neighbours(pairs.graph, pairs.rows)}
