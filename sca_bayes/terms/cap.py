"""Surveys that let a person name only so many others."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.stats import binom

from sca_bayes.data.ties import Ties
from sca_bayes.errors import setting
from sca_bayes.terms.base import CoefficientPrior, Term, with_tails
from sca_bayes.terms.pairs import Pairs

_CHANCE = 0.01  # that equally active senders would all stay under the largest count
_FOLDS = 4


@dataclass(repr=False)
class Cap(Term):
    """For directed links with a cap on nominations: how many names the sender has left.

    Given all of a sender's other answers, a full list fixes the last one, and nothing else could be learned.
    So a known pair is counted as a held-out one is: with a part of the sender's pairs out of view.
    It takes the place of the senders' effects. `SCA()` takes it for the layers that seem capped.

    Args:
        limit: the most that anyone could name. The default is the most that anyone did, if senders stop
            there far more often than chance allows; otherwise the term adds nothing.
        prior: of each coefficient, per standard deviation of its column; or a dict by name, per unit.
    """

    limit: int | None = None
    prior: CoefficientPrior = field(default_factory=with_tails)
    uses_graph = replaces_sender_effects = True

    def fitted_to(self, pairs: Pairs) -> Self:
        """With its limit found."""
        return replace(self, limit=self.limit or _limit(pairs.ties))

    def columns(self, pairs: Pairs) -> dict[str, Any]:
        """The share named of the pairs in view, the names left for each other pair, and whether none is."""
        if self.limit is None:
            return {}
        ties, senders, n_others = pairs.ties, pairs.rows[:, 0], pairs.ties.space.n_items - 1
        by_fold, known = np.zeros((n_others + 1, _FOLDS)), ties.known_shares[senders]
        np.add.at(by_fold, ((links := ties.space.rows(ties.link_keys))[:, 0], _fold(ties, links)), 1)
        is_known = ties.is_known(pairs.rows)
        named = by_fold.sum(axis=1)[senders] - is_known * by_fold[senders, _fold(ties, pairs.rows)]
        in_view, left = n_others * known * (1 - is_known / _FOLDS), self.limit - named
        return {
            "share named": np.where(in_view >= 1, named / np.maximum(in_view, 1), np.nan),
            "names left": np.log(np.maximum(left, 1) / np.maximum(n_others - in_view, 1)),
            "at the cap": left <= 0,
        }

    def why_unsuitable(self, pairs: Pairs) -> str | None:
        """Only senders name others, and a wave does not see its own count."""
        if pairs.groups.in_time:
            return "a wave is predicted from earlier ones only; History has their degrees"
        return None if pairs.directed else "the data were made without " + setting("directed", True)

    def is_default(self, pairs: Pairs) -> bool:
        """For a layer that seems capped."""
        return pairs.groups.noun == "layer" and super().is_default(pairs) and _limit(pairs.ties) is not None

    def saved_settings(self) -> dict[str, Any]:
        """The limit."""
        return {"limit": self.limit}


def _fold(ties: Ties, pairs: np.ndarray) -> np.ndarray:
    return pd.util.hash_array(ties.space.keys(pairs)).view(np.int64) // 2**20 % _FOLDS


def _limit(ties: Ties) -> int | None:
    """Senders who differ only make the largest count larger, so the test errs towards no cap."""
    senders, is_tie = ties.pairs[:, 0], ties.is_tie
    named = np.bincount(senders, is_tie)
    asked = named + np.bincount(senders, ~is_tie) / ties.non_link_rate
    if ties.non_link_rate < 1:  # a sender's own sample is too small to go by
        asked = np.where(asked > 0, asked.sum() / np.count_nonzero(asked), 0)
    chance = binom.logcdf(named.max(), asked.round(), named.sum() / asked.sum()).sum()
    return int(named.max()) if chance < np.log(_CHANCE) else None
