"""What a prior may know about the encoded columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.utils.extmath import randomized_svd

from sca_bayes.data.encode.encoding import Encoder
from sca_bayes.data.encode.missing import zero_blanks
from sca_bayes.errors import some

_SAMPLE = 5000  # items enough to estimate spreads and principal directions


@dataclass(frozen=True, eq=False)
class Basis:
    matrix: np.ndarray  # (D, m)
    cosine: bool

    def project(self, values: Any) -> np.ndarray:
        """(N, m) coordinates; of unit length under `cosine`, so that only an item's direction counts."""
        coordinates = values @ self.matrix
        if self.cosine:
            coordinates /= np.maximum(np.linalg.norm(coordinates, axis=1, keepdims=True), 1e-12)
        return coordinates

    def scaled(self, values: Any) -> Any:
        """The rows, each divided by what `project` divides it by under `cosine`."""
        return sp.diags_array(1 / np.maximum(np.linalg.norm(values @ self.matrix, axis=1), 1e-12)) @ values


class Features:
    """The D encoded, scaled columns that a prior is over; `len(features)` is D.

    Attributes:
        names: (D,) encoded names, such as "age" and "office=Boston".
        groups: the positions of the encoded columns, by the name of the user's column.
        numeric: the positions of the columns that are not levels of a category.
        scale: (D,) tensor. An encoded column is the user's divided by this, so a metric M in the user's
            units is `scale[:, None] * M * scale` here.
        spread: (D,) tensor, the mean squared difference between two random items. A diagonal metric v
            puts them at a mean distance of `v @ spread`.
    """

    def __init__(self, encoder: Encoder, values: Any) -> None:
        self.names = encoder.names
        self.groups = encoder.groups
        self.numeric = [places[0] for name, places in self.groups.items() if name not in encoder.levels]
        self._sample = thinned(values)
        self.scale = torch.tensor(encoder.scale, dtype=torch.get_default_dtype())
        self.spread = _spread(self._sample)
        self._directions: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"Features({some(self.names)})"

    def positions(self, names: Any) -> list[int]:
        """Positions in 0..D-1 of the named columns: the user's names or encoded ones."""
        return find_columns(self.names, self.groups, names)

    def directions(self, count: int) -> tuple[torch.Tensor, torch.Tensor]:
        """The (D, m) leading directions in which items differ, m <= count, and their (m,) spreads.

        The spreads are those of coordinates scaled to unit length, as `Metric(cosine=True)` uses them.
        """
        if count not in self._directions:
            basis = Basis(leading_directions(self._sample, count), cosine=True)
            self._directions[count] = torch.from_numpy(basis.matrix), _spread(basis.project(self._sample))
        return self._directions[count]


def thinned(values: Any) -> Any:
    """Some of the rows, with no blanks."""
    return zero_blanks(values[:: -(-values.shape[0] // _SAMPLE)])


def leading_directions(sample: Any, count: int) -> np.ndarray:
    size = min(count, *sample.shape)
    matrix = randomized_svd(sample, size, n_iter=4, random_state=0)[2].T
    first = sample @ matrix[:, 0]
    if size > 1 and first.mean() ** 2 > first.var():  # uncentred: it is what items have in common
        matrix = matrix[:, 1:]
    return np.ascontiguousarray(matrix)


def find_columns(encoded: list[str], groups: dict[str, list[int]], names: Any) -> list[int]:
    names = [names] if isinstance(names, str) else [str(name) for name in names]
    if unknown := [name for name in names if name not in groups and name not in encoded]:
        raise ValueError(f"Unknown features: {some(unknown)}. The columns are {some(list(groups), 10)}.")
    return [j for name in names for j in groups.get(name) or [encoded.index(name)]]


def spread_of(values: Any) -> np.ndarray:
    values = values.astype(np.float64)
    squares = values.multiply(values) if sp.issparse(values) else values**2
    return 2 * np.maximum(squares.mean(axis=0) - values.mean(axis=0) ** 2, 0)


def _spread(values: Any) -> torch.Tensor:
    return torch.tensor(spread_of(values), dtype=torch.get_default_dtype())
