"""What a fit learns about its covariates, so that it reads later ones as it read its own."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp

from sca_bayes.data.encode.missing import hash_ids, permute_by_hash
from sca_bayes.data.encode.outliers import OutlierBounds, compute_outlier_bounds
from sca_bayes.data.encode.warps import OUTLIER_RATIO, is_code, tame_limits
from sca_bayes.data.read.covariates import look_up
from sca_bayes.data.read.ends import Ends
from sca_bayes.errors import DataWarning, some, warn

COVARIATE_IMPUTATIONS = 16
_SAMPLED_ENTRIES = 20_000
_ENOUGH = 10  # ties, and as many other pairs, to learn anything from


@dataclass(frozen=True, eq=False)
class CovariateRules:
    limits: dict[str, list[float]] = field(default_factory=dict)  # of the covariates that have wild cells
    often_blank: list[str] = field(default_factory=list)  # covariates whose blanks have a level of their own

    @classmethod
    def learn(cls, covariates: dict[str, Any], ends: Ends, rows: np.ndarray, is_tie: np.ndarray) -> Self:
        rules = cls()
        for name, matrix in covariates.items():
            values = look_up(matrix, rows, ends.space.n_sources)
            # A wild cell may be in no training pair, and would still spoil its own prediction.
            every = np.append(values, _extremes(matrix, ends.space.two_mode))
            low, high = tame_limits(every)
            if len(wild := np.flatnonzero((every < low) | (every > high))):
                rules.limits[name] = [low, high]
                pair = f" for ({some(ends.pair_ids(rows[wild[:1]])[0])})" if wild[0] < len(rows) else ""
                fate = "count as blanks" if is_code(every[wild[0]]) else "are moved to just beyond the rest"
                warn(
                    f"Covariate {name!r} is {every[wild[0]]:.10g}{pair}, far from its other values. "
                    f"Such cells {fate}. Use NaN for a value that is missing.",
                    DataWarning,
                )
            values = rules.tamed(name, values)
            if min(np.isnan(values[side]).sum() for side in (is_tie, ~is_tie)) >= _ENOUGH:
                rules.often_blank.append(name)
            if _gives_labels_away(values, is_tie):
                warn(
                    f"Covariate {name!r} has values for the links alone, or for the non-links alone, so it "
                    "gives the labels away. Give it for every pair, or leave it out.",
                    DataWarning,
                )
        return rules

    def tamed(self, name: str, values: np.ndarray) -> np.ndarray:
        if name not in self.limits:
            return values
        moved = values.clip(self.limits[name][0], self.limits[name][1])
        return np.where((moved != values) & is_code(values), np.nan, moved)

    def summarise(self, name: str, matrix: Any, two_mode: bool) -> "CovariateSummary":
        """From random entries of the fit's `matrix`, and its extremes."""
        rng, extremes = np.random.default_rng(0), _extremes(matrix, two_mode)
        rows, columns = rng.integers(matrix.shape, size=(_SAMPLED_ENTRIES, 2)).T
        sample = matrix[rows, columns][two_mode | (rows != columns)]
        values = self.tamed(name, np.append(sample, extremes).astype(np.float64))
        observed = np.sort(values[~np.isnan(values)])
        # Means of equal strata keep the mean of a skewed or mostly-zero covariate, where quantiles would not.
        strata = np.array_split(observed.repeat(COVARIATE_IMPUTATIONS), COVARIATE_IMPUTATIONS)
        imputations = np.array([stratum.mean() if len(stratum) else np.nan for stratum in strata])
        order = permute_by_hash(hash_ids(pd.Index([name])), COVARIATE_IMPUTATIONS)[0]
        return CovariateSummary(compute_outlier_bounds(values[:, None], OUTLIER_RATIO), imputations[order])


class CovariateSummary(NamedTuple):
    """What a query needs of one covariate's training values."""

    bounds: OutlierBounds
    imputations: np.ndarray  # equally likely values, in an order of the covariate's own

    def winsorise(self, values: np.ndarray) -> np.ndarray:
        """(P,) `values` without outliers. One that is a code for a missing value becomes NaN."""
        winsorised = self.bounds.winsorise(values[:, None])[:, 0]
        return np.where((winsorised != values) & is_code(values), np.nan, winsorised)


def _extremes(matrix: Any, two_mode: bool) -> list[float]:
    cells = matrix.data if sp.issparse(matrix) else matrix
    if not (sp.issparse(matrix) or two_mode):  # a view without the diagonal
        cells = matrix.ravel("K")[1:].reshape(len(matrix) - 1, -1)[:, :-1]
    return [np.fmin.reduce(cells, None), np.fmax.reduce(cells, None)] if cells.size else []


def _gives_labels_away(values: np.ndarray, is_tie: np.ndarray) -> bool:
    """Whether the non-links all have one filler, or the links are all blank, and most of the others not."""
    links, others = values[is_tie], values[~is_tie]
    if min(len(links), len(others)) < _ENOUGH:
        return False
    if np.isnan(links).all():
        return bool(np.isnan(others).mean() < 0.5)
    filler = others[~np.isnan(others)]
    is_filled = len(filler) == 0 or filler.min() == filler.max()
    return bool(is_filled and (~np.isnan(links) & ~np.isin(links, filler[:1])).mean() > 0.5)
