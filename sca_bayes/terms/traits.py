"""Where the two items are, and not only their difference."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from sca_bayes.data.encode.features import find_columns
from sca_bayes.data.items import Items
from sca_bayes.priors.base import Hyperparameter, draw
from sca_bayes.terms.base import CoefficientPrior, Term, with_tails
from sca_bayes.terms.pairs import Pairs

_DIRECTIONS = 12  # of a wide table, for each mode
_MOST_CELLS = 50_000_000  # 200 MB of columns


@dataclass(repr=False)
class Traits(Term):
    """An item's own features make it more active or more sought: a coefficient per column and end.

    Without direction, the two ends share a coefficient. A category's levels are compared with its first.

    Args:
        features: the columns to use. The default is all of them or, beyond 40 encoded columns, the
            table's twelve leading singular directions.
        prior: of each coefficient, per standard deviation of its column; or a dict by name, per unit.
        scale: multiplies the coefficients that have no prior by name. A distribution lets the data say how
            much the traits matter as a whole.
    """

    features: Sequence[str] | None = None
    prior: CoefficientPrior = field(default_factory=lambda: with_tails(0.3))
    scale: Hyperparameter = field(default=1.0, kw_only=True)

    def sample(self, names: list[str]) -> torch.Tensor:
        """The scale, times a coefficient for each column."""
        return draw(f"{self.name}_scale", self.scale, variance_component=True) * super().sample(names)

    def columns(self, pairs: Pairs) -> dict[str, Any]:
        """The ends' features, in the user's units."""
        places, names, units = self._chosen(pairs.items)
        is_wide = self.features is None and pairs.items.directions is not None
        source, target = (end.T * units[:, None] for end in pairs.encoded(places, is_wide))
        if not pairs.directed:  # across two modes, one of the two is zero
            return dict(zip(names, source + target))
        ends = {"sender": source, "receiver": target}
        return {f"{end} {name}": column for end in ends for name, column in zip(names, ends[end])}

    def _chosen(self, items: Items) -> tuple[list[int], list[str], np.ndarray]:
        encoder = items.encoder
        if self.features is None and items.directions is not None:
            of_targets = items.directions[encoder.n_source_features or len(encoder.names) :].any(axis=0)
            modes = {"": np.flatnonzero(~of_targets), "target ": np.flatnonzero(of_targets)}
            named = {f"{m}direction {i}": j for m in modes for i, j in enumerate(modes[m][:_DIRECTIONS])}
            return list(named.values()), list(named), np.ones(len(named))
        asked = encoder.columns if self.features is None else self.features
        references = {encoder.groups[name][0] for name in encoder.levels if name in asked}
        places = [j for j in find_columns(encoder.names, encoder.groups, asked) if j not in references]
        return places, [encoder.names[j] for j in places], encoder.scale[places]

    def why_unsuitable(self, pairs: Pairs) -> str | None:
        """Traits need features."""
        return None if pairs.items.encoder.columns else "the items have no features"

    def is_default(self, pairs: Pairs) -> bool:
        """Unless the columns would take too much memory."""
        width = len(self._chosen(pairs.items)[0]) * (1 + pairs.directed)
        return 0 < len(pairs) * width <= _MOST_CELLS

    def saved_settings(self) -> dict[str, Any]:
        """The chosen features."""
        features = self.features
        return {"features": features if features is None or isinstance(features, str) else list(features)}
