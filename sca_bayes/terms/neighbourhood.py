"""Likeness of the company that two items keep."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sca_bayes.data.graph import row_products, unit_rows
from sca_bayes.terms.pairs import Pairs
from sca_bayes.terms.paths import PathTerm
from sca_bayes.terms.usual import with_unknown_ties


@dataclass(repr=False)
class Neighbourhood(PathTerm):
    """Cosines between features that have been smoothed over the training links, without the pair's own.

    It asks whether the two items keep like company, and whether each is like those that the other links to.

    Args:
        prior: of each coefficient, per standard deviation of its column; or a dict by name, per unit.
        positive_prior: if given, it takes the place of `prior` for each column with which links do not
            clearly fall. `SCA()` gives one beside positions, which a negative coefficient can feed on.
    """

    links_in_pattern = 2

    def columns(self, pairs: Pairs) -> dict[str, Any]:
        """The cosines."""
        return with_unknown_ties(_cosines, pairs, are_sums=False)

    def why_unsuitable(self, pairs: Pairs) -> str | None:
        """It needs features."""
        return None if pairs.items.encoder.columns else "the items have no features"

    def is_default(self, pairs: Pairs) -> bool:
        """Where there are features of one mode, and labels say which pairs are tied."""
        return super().is_default(pairs) and not pairs.two_mode and pairs.ties.observation.has_natural_ties


def _cosines(pairs: Pairs) -> dict[str, np.ndarray]:
    graph, rows = pairs.graph, pairs.rows

    def company() -> tuple[np.ndarray, ...]:
        own = unit_rows(pairs.items.fitted.summary)
        sought = unit_rows(graph.arcs @ own)
        seekers = unit_rows(graph.arcs.T @ own) if pairs.directed else sought
        return own, sought, seekers, unit_rows(graph.spread(own, steps=2))

    own, sought, seekers, smoothed = graph.remember("company", company)
    as_source, as_target = row_products(own, seekers, rows), row_products(sought, own, rows)
    if pairs.directed or pairs.two_mode:
        columns = {"like the target's sources": as_source, "like the source's targets": as_target}
    else:
        columns = {"like the other's neighbours": (as_source + as_target) / 2}
    return columns | {"smoothed features": row_products(smoothed, smoothed, rows)}
