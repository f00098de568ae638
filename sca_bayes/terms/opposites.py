"""Links between items that differ, which no component can explain."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from sca_bayes.devices import make_cpu_factory
from sca_bayes.priors.from_normal import SinhSquared
from sca_bayes.terms.base import CoefficientPrior, Term
from sca_bayes.terms.pairs import Pairs

_MOST_COLUMNS, _SCREENED_PAIRS = 100, 100_000  # each column screened costs a pass over the pairs
_CLEAR = 3.5  # standard errors; chance alone passes this once in 4,000 columns


@dataclass(repr=False)
class Opposites(Term):
    """Opposites attract, as buyers do sellers: a link's odds rise with the ends' difference in a column.

    Its coefficients cannot be negative, so likeness is left to the components.

    Args:
        features: the columns to use. The default is those in which the training links clearly differ more
            than the other pairs do, which is often none.
        prior: of each coefficient, per standard deviation of its column; or a dict by name, per unit.
    """

    features: Sequence[str] | None = None
    prior: CoefficientPrior = field(default_factory=make_cpu_factory(SinhSquared, 0.3, 0.8))

    def __post_init__(self) -> None:
        if isinstance(self.features, str):
            self.features = [self.features]

    def fitted_to(self, pairs: Pairs) -> Self:
        """With its columns chosen."""
        return replace(self, features=_attracting(pairs)) if self.features is None else self

    def columns(self, pairs: Pairs) -> dict[str, Any]:
        """For a category, whether the labels differ; for a number, the gap."""
        return {f"difference in {name}": _difference(pairs, name) for name in self.features or []}

    def why_unsuitable(self, pairs: Pairs) -> str | None:
        """The two ends must share columns."""
        if pairs.two_mode:
            return "an item and a target have no column in common"
        return None if pairs.items.encoder.columns else "the items have no features"

    def is_default(self, pairs: Pairs) -> bool:
        """Only if the data ask for it."""
        return super().is_default(pairs) and bool(_attracting(pairs))

    def saved_settings(self) -> dict[str, Any]:
        """The chosen features."""
        return {"features": list(self.features or [])}


def _difference(pairs: Pairs, name: str) -> np.ndarray:
    source, target = pairs.feature(name)
    if name not in pairs.items.encoder.levels:
        return np.abs(source - target)
    return np.where(pd.isna(source) | pd.isna(target), np.nan, source != target)


def _attracting(pairs: Pairs) -> list[str]:
    """By a score test, once what each item has with all its partners is taken out of both sides.

    Judgements of one pair share whatever made it alike, so they count as one in the standard error.
    """
    if len(pairs.items.encoder.columns) > _MOST_COLUMNS:
        return []
    chosen = slice(None, None, 1 + len(pairs) // _SCREENED_PAIRS)
    pairs, found = pairs.take(chosen), []
    ties = _within_items(pairs.ties.is_tie[chosen].astype(float), pairs.rows)
    pair = np.unique(pairs.items.space.keys(pairs.rows), return_inverse=True)[1]
    for name in pairs.items.encoder.columns:
        gaps = _difference(pairs, name)
        gaps = gaps / (np.nanmax(gaps, initial=0) or 1)  # so that the column's unit does not matter
        products = ties * _within_items(gaps, pairs.rows) if np.isfinite(gaps).any() else 0 * ties
        if products.sum() > _CLEAR * np.linalg.norm(np.bincount(pair, products)) + 1e-9:
            found.append(name)
    return found


def _within_items(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    values = np.nan_to_num(values - np.nanmean(values))
    for end in (*rows.T, *rows.T):
        values = values - (np.bincount(end, values) / np.maximum(np.bincount(end), 1))[end]
    return values
