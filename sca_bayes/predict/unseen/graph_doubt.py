"""How far graph terms would move a new item's pairs, if its other ties were known."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from sca_bayes.data.encode.missing import hash_ids
from sca_bayes.data.rows import Rows
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict.one_draw import with_terms

_BINS, _QUANTILES = 8, 1024


def added_by_graph(posterior: Posterior, rows: Rows) -> np.ndarray:
    """(P,) mean shifts of seen pairs of one group. A newcomer's ties in past waves are in no doubt."""
    terms, values = posterior.terms[group := rows.group[0]], posterior.draws.flat.coefficients
    counts = terms.by_column("follows_paths") if posterior.groups.in_time else terms.from_graph
    if values is None or posterior.is_point or not counts.any():
        return np.zeros(len(rows))
    return with_terms(posterior, rows).columns @ (values[:, group, : len(terms)].mean(axis=0) * counts)


@dataclass(frozen=True, eq=False)
class GraphDoubt:
    """What they added to hidden items' pairs. It is skewed, and varies most where links are likely."""

    edges: np.ndarray  # between bins of the learned answer
    quantiles: np.ndarray  # (bins, Q), shuffled

    @classmethod
    def fit(cls, answers: np.ndarray, added: np.ndarray, weights: np.ndarray) -> Self:
        bins = np.array_split(np.argsort(answers), min(_BINS, len(answers)))
        levels = (np.random.default_rng(0).permutation(_QUANTILES) + 0.5) / _QUANTILES
        found = [np.quantile(added[x], levels, weights=weights[x], method="inverted_cdf") for x in bins]
        return cls(answers[[each[0] for each in bins[1:]]], np.array(found, np.float32))

    def sample(self, answers: np.ndarray, rows: Rows, draws: np.ndarray) -> np.ndarray:
        """(draws, P). They come from the ids and the draw alone, so a pair is the same in every question."""
        keys = hash_ids(rows.items.ids[rows.touched])[rows.layout.ends].sum(axis=1) % _QUANTILES
        turns = pd.util.hash_array(draws.astype(np.int64)) % _QUANTILES
        starts = np.searchsorted(self.edges, answers) * 2 * _QUANTILES + keys.astype(int)
        return np.tile(self.quantiles, 2).take(starts + turns.astype(int)[:, None])
