"""How much each column's agreement or difference changed a pair's chance: its Shapley value.

Begin with random pairs. Give them this pair's part of every component's distance, one column at a time, in
random orders, and credit each column with the change in the mean chance. The last step ends at the pair.

On a wide table, a pair's few most telling columns take part one by one, and the others together. A word that
both ends have adds nothing to their gap, yet it is what brought them to one place. With x and y centred,
d = xᵀMx + yᵀMy - 2xᵀMy. So a word is credited with its part of the last term, which is 0 on average: how far
it moves its own item towards the other. A random pair has the first two terms as well, so only their excess
over the usual is laid on the words. A shortfall is due to words that both lack, and goes to the others.
"""

from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from sca_bayes.analyse.gaps import Gaps, alike
from sca_bayes.analyse.relevance import random_pairs
from sca_bayes.backend.params import Arrays
from sca_bayes.data.encode.encoding import WIDE
from sca_bayes.data.rows import Rows
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict.one_draw import reader

_BACKGROUND = 40  # random pairs for each draw
_TELLING = 20  # columns


class Steps(NamedTuple):
    """For one pair. The players are its `columns`, any others together, and the positions."""

    columns: np.ndarray
    chances: np.ndarray  # (steps + 1,) mean chances from the components and the leak
    credits: np.ndarray  # (steps, players): how they share each step's change


class Likeness:
    """For rows at one level of the parameters' axis of groups, under some draws."""

    def __init__(self, posterior: Posterior, level: int, draws: np.ndarray) -> None:
        self._is_wide, self._theta = (
            len(posterior.items.encoder.columns) > WIDE,
            posterior.draws.flat.map(lambda a: a[draws]),
        )
        self._group = level
        rows, weights = random_pairs(posterior, _BACKGROUND * len(draws))
        chosen = np.resize(np.random.default_rng(0).permutation(len(rows)), (len(draws), _BACKGROUND))
        self._weights, parts = weights[chosen] / weights[chosen].sum(dtype=np.float64), []
        for draw, own in zip(draws.tolist(), map(rows.take, chosen)):
            found = _parts(Gaps(own), reader(posterior, own)[draw])
            parts.append(
                np.stack([found[:, :-1].sum(axis=1), found[:, -1]], axis=1) if self._is_wide else found
            )
        self._background = np.array(parts)  # (draws, K, players, background)

    def steps(self, worlds: list[tuple[Arrays, Rows]]) -> list[Steps]:
        """For each of some rows, given them and their parameters under each draw."""
        rows = worlds[0][1]

        def by_draw(are_sums: bool) -> np.ndarray:
            copies = range(rows.layout.copies if rows.layout.has_blank.any() else 1)
            gaps = [Gaps(rows, copy, are_sums) for copy in copies]
            return np.array([_parts(own, theta) for own, (theta, _) in zip(cycle(gaps), worlds)])

        parts = by_draw(False)
        if not self._is_wide:
            columns = np.arange(parts.shape[2] - 1)
            return [self._walk(columns, parts[..., p], self._background) for p in range(len(rows))]
        pulls = self._pulls(parts[:, :, :-1], by_draw(True)[:, :, :-1])
        sizes = np.einsum("sk,skcp->cp", self._theta.strength[:, self._group], pulls)
        found = []
        for p, size in enumerate(np.abs(sizes.T) * self._may_tell(rows)):
            columns = np.argsort(-size, kind="stable")[: min(_TELLING, np.count_nonzero(size))]
            telling, positions = pulls[:, :, columns, p], parts[:, :, -1:, p]
            others = parts[:, :, :-1, p].sum(axis=2, keepdims=True) - telling.sum(axis=2, keepdims=True)
            background = np.pad(self._background, [(0, 0), (0, 0), (len(columns), 0), (0, 0)])
            found.append(
                self._walk(columns, np.concatenate([telling, others, positions], axis=2), background)
            )
        return found

    def _pulls(self, of_gaps: np.ndarray, of_sums: np.ndarray) -> np.ndarray:
        """(draws, K, columns, P): what each word is credited with, of the distances."""
        lengths, usual = (of_gaps + of_sums) / 2, self._background[:, :, :1].mean(axis=-1, keepdims=True)
        excess = 1 - usual / lengths.sum(axis=2, keepdims=True).clip(1e-30)
        return (of_gaps - of_sums) / 2 + lengths * excess.clip(0)

    def _may_tell(self, rows: Rows) -> Any:
        """(P, columns): of words, those that either end has."""
        if not sp.issparse(values := rows.items.values):
            return 1
        starts = [places[0] for places in rows.items.encoder.groups.values()]
        present = (abs(values[rows.pairs[:, 0]]) + abs(values[rows.pairs[:, 1]])).toarray() > 0
        return np.logical_or.reduceat(present, starts, axis=1)

    def _walk(self, columns: np.ndarray, own: np.ndarray, background: np.ndarray) -> Steps:
        theta, (n_draws, _, n_players, count) = self._theta, background.shape
        half = np.random.default_rng(0).random((n_draws, 1, n_players, count // 2)).argsort(axis=2)
        order = np.concatenate([half, half[:, :, ::-1]], axis=-1)
        moves = np.take_along_axis(own[..., None] - background, order, 2)
        d = np.concatenate([background.sum(axis=2, keepdims=True), moves], axis=2).cumsum(
            axis=2, dtype=np.float64
        )
        decay = None if theta.decay is None else theta.decay[:, None, None, None]
        fires = theta.strength[:, self._group, :, None, None] * alike(d, theta.bias[..., None, None], decay)
        chances = 1 - (1 - theta.leak[:, self._group, None, None].astype(np.float64)) * (1 - fires).prod(
            axis=1
        )
        chances *= self._weights[:, None]
        cells = np.arange(n_players)[:, None] * n_players + order[:, 0]
        credits = np.bincount(cells.ravel(), np.diff(chances, axis=1).ravel(), n_players**2)
        return Steps(columns, chances.sum(axis=(0, 2)), credits.reshape(n_players, n_players))


def _parts(gaps: Gaps, theta: Arrays) -> np.ndarray:
    """(K, columns + 1, P), with the positions' last."""
    splits = (gaps.split(theta, k) for k in range(len(theta.bias)))
    found = [np.vstack([each.parts, each.positions]) for each in splits]
    return np.reshape(found, (len(found), gaps.n_columns + 1, len(gaps)))
