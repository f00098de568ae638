"""What an item's features suggest about its place in a network."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.linear_model import RidgeCV

from sca_bayes.data.encode.features import leading_directions
from sca_bayes.data.graph import unit_rows
from sca_bayes.data.pairs import spaced

_LOOKALIKES = 50
_SHARPNESS = 4  # the power of a lookalike's cosine that is its weight
_FITTED_ITEMS = 5000
_PENALTIES = np.logspace(-1.5, 2.5, 9)
_CELLS = 2**22


class Profile(NamedTuple):
    """Of some items."""

    traits: np.ndarray  # the features in a few directions, at unit length
    place: np.ndarray
    popularity: np.ndarray


class Profiler:
    """Ridge regressions on the features of some `rows` of one mode.

    It finds its own `directions`. The fit's were found with the hidden items, which they describe far better
    than any new one.

    Products are taken in float64 and then rounded. In float32 their rounding depends on the number of rows,
    so an item's cached nearest neighbours would depend on the query in which it first appeared.
    """

    def __init__(self, weighted: Any, rows: np.ndarray, directions: int | None, *targets: np.ndarray) -> None:
        self._weighted, self._rows, self._targets = weighted, rows, targets
        sample = weighted[fitted := spaced(rows, _FITTED_ITEMS)]
        self._varies = len(rows) > 2 and abs(sample[1:] - sample[:-1]).sum() > 0
        self._directions = np.eye(weighted.shape[1] if directions is None else 0, dtype=np.float32)
        if directions is not None:
            self._directions = leading_directions(sample, directions) if self._varies else sample[:0].T
        self._centre = (sample @ self._directions).sum(axis=0) / max(len(fitted), 1)
        if self._varies:
            x = self.traits(sample).astype(np.float64)
            self._regressions = [RidgeCV(_PENALTIES).fit(x, y[fitted]) for y in targets]

    def traits(self, weighted: Any) -> np.ndarray:
        """An empty row says nothing, so it is at the centre."""
        projected = weighted.astype(np.float64) @ self._directions
        return unit_rows(projected - self._centre * _is_filled(weighted)).astype(np.float32)

    def __call__(self, weighted: Any) -> Profile:
        traits = self.traits(weighted)
        if not self._varies:
            return Profile(traits, *(np.zeros((len(traits), y.shape[1]), np.float32) for y in self._targets))
        found = (traits @ np.atleast_2d(r.coef_).T + r.intercept_ for r in self._regressions)
        return Profile(traits, *(each.astype(np.float32) for each in found))

    @cached_property
    def _known(self) -> list[Any]:
        own = self._weighted[self._rows]
        both = sp.csr_array(own.T) if sp.issparse(own) else own.T, unit_rows(self(own).place).T
        return [each.astype(np.float64) for each in both]

    def lookalikes(self, weighted: Any) -> tuple[np.ndarray, np.ndarray]:
        """(items, 2, count) weights and rows: of the nearest in features, and in predicted place."""
        if not (count := min(_LOOKALIKES, len(self._rows)) * self._varies):
            return np.zeros(shape := (weighted.shape[0], 2, 0), np.float32), np.zeros(shape, np.int32)
        found = []
        for start in range(0, weighted.shape[0], size := 1 + _CELLS // len(self._rows)):
            part = weighted[start : start + size]
            both = (own @ known for own, known in zip([part, unit_rows(self(part).place)], self._known))
            tops = [torch.from_numpy(x.toarray() if sp.issparse(x) else x).float().topk(count) for x in both]
            found.append([np.stack(each, axis=1) for each in zip(*tops)])
        cosines, best = map(np.concatenate, zip(*found))
        weights = cosines.clip(0) ** _SHARPNESS
        weights[:, 1] /= np.arange(count) + 2  # by rank too, since predictions crowd into a few directions
        weights = _is_filled(weighted)[:, None] * weights / weights.sum(axis=2, keepdims=True).clip(1e-30)
        return weights.astype(np.float32), self._rows[best].astype(np.int32)


def _is_filled(rows: Any) -> np.ndarray:
    return (abs(rows).sum(axis=1) > 0)[:, None]
