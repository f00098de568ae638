"""A component's distances, taken apart by the user's columns."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from sca_bayes.backend.params import Arrays, diagonals
from sca_bayes.data.encode.features import thinned
from sca_bayes.data.rows import Rows

_LOWEST_BIAS = -20.0  # from here down, the chance of being alike is e^-d to within rounding


class Split(NamedTuple):
    """Of one component's distances for P pairs, before the decay."""

    parts: np.ndarray  # (columns, P); with `positions`, they add up to the distance
    losses: np.ndarray  # (columns, P): how much less the distance would be if the column's gap were 0
    positions: np.ndarray  # (P,)

    @property
    def total(self) -> np.ndarray:
        return self.parts.sum(axis=0) + self.positions


class Gaps:
    """The differences between the ends of some rows; or the sums of the two, each less the mean item.

    With Δ a gap less any shift, column c's part is Δ_cᵀ(MΔ)_c, and its loss is twice that less Δ_cᵀM_ccΔ_c.
    A blank has the imputation that `copy` picks.
    """

    def __init__(self, rows: Rows, copy: int = 0, are_sums: bool = False) -> None:
        layout, items, self._basis = rows.layout, rows.items, rows.items.basis
        self._ends, self._novel, self._is_shifted = layout.ends.T, rows.novel_gaps, not are_sums
        groups, pairs = (
            items.encoder.groups,
            layout.pairs + layout.is_imputed[layout.pairs] * (copy % layout.copies),
        )
        self._categories = [
            (c, slice(places[0], places[-1] + 1))
            for c, (name, places) in enumerate(groups.items() if items.encoder.levels else ())
            if name in items.encoder.levels
        ]
        starts, width = [places[0] for places in groups.values()], len(items.encoder.names)
        ones = np.ones(width, layout.values.dtype)
        self._owners = sp.csr_array((ones, np.arange(width), [*starts, width]), (len(starts), width))

        def of(scaled: Callable[[Any], Any]) -> Any:
            source, target = (scaled(layout.values[end]) for end in pairs.T)
            if are_sums:
                return (
                    _dense(source + target) - 2 * scaled(thinned(items.fitted.seen_values)).mean(axis=0)
                ).T
            gaps = (target - source).T
            return sp.csr_array(gaps) if sp.issparse(gaps) else np.ascontiguousarray(gaps)

        self._for_factor = plain = of(lambda values: values)
        self._squares, self.n_columns = plain**2, len(starts)
        if self._basis is not None and self._basis.cosine:
            self._for_factor = of(self._basis.scaled)

    def __len__(self) -> int:
        return self._ends.shape[1]

    def _by_column(self, weights: np.ndarray, values: Any) -> np.ndarray:
        return _dense(self._owners @ (values * weights[:, None]))

    def split(self, params: Arrays, k: int) -> Split:
        """The latents are those of the rows' touched items."""
        gaps, squares, like = self._for_factor, self._squares, params.bias
        if params.shift is not None and self._is_shifted:
            gaps = _dense(gaps) - params.shift[k, :, None]
            squares = gaps**2
        parts = losses = np.zeros((self._owners.shape[0], gaps.shape[1]), like.dtype)
        if params.diagonal is not None:
            parts = losses = self._by_column(params.diagonal[k], squares)
        if params.factor is not None:
            if sp.issparse(gaps):
                gaps = self._for_factor = gaps.toarray()
            factor = self._factor(params.factor[k])
            pull = self._owners @ (gaps * (factor @ (factor.T @ gaps)))
            own = self._by_column(np.square(factor).sum(axis=1), squares if self._basis is None else gaps**2)
            for c, places in self._categories:
                own[c] = np.square(factor[places].T @ gaps[places]).sum(axis=0)
            parts, losses = parts + pull, losses + 2 * pull - own
        for (c, places), novel in zip(self._categories, [] if self._novel is None else self._novel.T):
            # A label that training never saw has its column's mean weight.
            parts[c] += novel * diagonals(params, self._basis, self._owners.shape[1])[k, places].mean()
        if (positions := params.positions()) is None:
            return Split(parts, losses, np.zeros(gaps.shape[1], like.dtype))
        source, target = np.ascontiguousarray(positions[..., k].T).take(self._ends, axis=1).swapaxes(0, 1)
        return Split(parts, losses, np.square(target - source).sum(axis=0))

    def swapped(self, params: Arrays, k: int, donors: np.ndarray) -> np.ndarray:
        """(columns, P): how much more the distance would be if the column's gap were the donor pair's."""
        change: Any = 0
        if params.diagonal is not None:
            parts = self._by_column(params.diagonal[k], self._squares)
            change = parts[:, donors] - parts
        for direction in () if params.factor is None else self._factor(params.factor[k]).T:
            parts = self._by_column(direction, self._for_factor)
            along = parts.sum(axis=0)
            change = change + np.square(along + parts[:, donors] - parts) - np.square(along)
        return change

    def _factor(self, factor: np.ndarray) -> np.ndarray:
        return factor if self._basis is None else self._basis.matrix @ factor


def _dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sp.issparse(matrix) else matrix


def alike(d: np.ndarray, bias: Any, decay: Any) -> np.ndarray:
    """The chance that a component finds a pair alike, from its distance before the decay."""
    bias, d = np.maximum(bias, _LOWEST_BIAS), np.maximum(d, 0)
    with np.errstate(over="ignore", divide="ignore"):
        raised = d if decay is None else np.exp(decay * np.log(d))
        return (1 + np.exp(-bias)) / (1 + np.exp(raised - bias))
