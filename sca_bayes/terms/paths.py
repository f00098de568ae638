"""What the terms that follow paths share: a guard against reading the label that they predict.

Positions can be fitted to any graph, so that linked items are near each other, and so are the ends of paths.
Two near items with few paths between them are then near because of their own link. A negative coefficient
would read that, and a fit to pure noise would find strong positions, with a component to hold them.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression

from sca_bayes.priors.base import Hyperparameter, check, draw
from sca_bayes.terms.base import CoefficientPrior, Term, with_tails
from sca_bayes.terms.pairs import Pairs
from sca_bayes.terms.usual import degree_columns

_SCREENED_PAIRS = 50_000
_CLEAR = 4.0  # standard errors, which are too small where a path is counted for each of its links


@dataclass(repr=False)
class PathTerm(Term):
    prior: CoefficientPrior = field(default_factory=with_tails)
    positive_prior: Hyperparameter | None = field(default=None, kw_only=True)
    _falling: list[str] = field(default_factory=list, kw_only=True)
    uses_graph = follows_paths = True

    def __post_init__(self) -> None:
        if self.positive_prior is not None:
            check("positive_prior", self.positive_prior)

    @property
    def has_plain_prior(self) -> bool:
        """Unless some coefficients are kept above zero."""
        return self.positive_prior is None

    def fitted_to(self, pairs: Pairs) -> Self:
        """Knowing with which columns links clearly fall, if that matters."""
        return self if self.positive_prior is None else replace(self, _falling=_falling(self, pairs))

    def sample(self, names: list[str]) -> torch.Tensor:
        """A coefficient for each column."""
        if self.positive_prior is None:
            return super().sample(names)
        is_free = np.isin(names, self._falling)
        sites = {"coefficients": (self.prior, is_free), "positive": (self.positive_prior, ~is_free)}
        found = [
            draw(f"{self.name}_{site}", prior, int(own.sum()), per_component=False, linear=True)
            for site, (prior, own) in sites.items()
            if own.any()
        ]
        return torch.cat(found)[np.argsort(~is_free, kind="stable").argsort().tolist()]


def _falling(term: Term, pairs: Pairs) -> list[str]:
    """The columns whose slopes are clearly negative, in a logistic regression on them and the degrees."""
    tables, count = [], 0
    for index, part in pairs.blind_to_own_links():
        degrees = pd.DataFrame(degree_columns(part), index).add_prefix("degree ")
        tables.append(degrees.assign(**term.columns(part)))
        if (count := count + len(index)) > _SCREENED_PAIRS:
            break
    table = pd.concat(tables).astype(float)
    table, ties = (table / table.std()).loc[:, table.std() > 0], pairs.ties.is_tie[table.index]
    if table.empty or ties.all() or not ties.any():
        return []
    x = (table - table.mean()).to_numpy()
    fit = LogisticRegression(solver="newton-cholesky").fit(x, ties)
    weights = fit.predict_proba(x).prod(axis=1)
    x = x - np.average(x, axis=0, weights=weights)
    errors = np.sqrt(np.diag(np.linalg.inv(x.T * weights @ x + np.eye(x.shape[1]))))
    return table.columns[fit.coef_[0] < -_CLEAR * errors].tolist()
