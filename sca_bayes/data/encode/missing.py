"""Seeded imputations of blanks, drawn from the values that training items have in the same column."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from sca_bayes.data.encode.encoding import Encoded, stack_rows

# What is averaged over a pair's imputations: P₀; the probability after the offset has shifted its odds; or
# the rate -log(1 - P₀), to which a count's mean is proportional.
POOL_UNSHIFTED, POOL_SHIFTED, POOL_RATES = range(3)

_QUANTILES = 32  # that stand for a numeric column
_HYPERCUBE_POINTS = 64  # completions of an item with several missing values

_Entries = tuple[np.ndarray, np.ndarray, np.ndarray]  # values, rows and columns of a sparse matrix


def hash_ids(ids: pd.Index) -> np.ndarray:
    """A 64-bit hash per id, which makes an item's random numbers independent of the items around it."""
    if ids.dtype.kind in "iu":
        return pd.util.hash_array(ids.to_numpy(dtype=np.int64))
    keys = pd.util.hash_array(np.array([str(item) for item in ids], dtype=object))
    # A whole number hashes as it does in an index of integers, if one can hold it.
    whole = np.array(
        [isinstance(i, int | np.integer) and -(2**63) <= int(i) < 2**64 for i in ids], dtype=bool
    )
    keys[whole] = pd.util.hash_array(np.array([int(item) % 2**64 for item in ids[whole]], dtype=np.uint64))
    return keys


def permute_by_hash(keys: np.ndarray, length: int) -> np.ndarray:
    """(N, length): for each of the uint64 `keys`, a permutation that depends on that key alone."""
    hashes = pd.util.hash_array((keys[:, None] + np.arange(length, dtype=np.uint64)).ravel())
    return hashes.reshape(-1, length).argsort(axis=1)


def blank_cells(values: Any) -> tuple[np.ndarray, np.ndarray]:
    if not sp.issparse(values):
        rows, columns = np.nonzero(np.isnan(values))
        return rows, columns
    cells = np.flatnonzero(np.isnan(values.data))
    return np.searchsorted(values.indptr, cells, side="right") - 1, values.indices[cells]


def zero_blanks(values: Any) -> Any:
    values = values.copy()
    np.nan_to_num(values.data if sp.issparse(values) else values, copy=False)
    return values


@dataclass(frozen=True, eq=False)
class Completions:
    """C weighted feature rows for N items.

    Attributes:
        values: (C, D) encoded rows.
        owners: (C,) sorted indices of the items, each of which has at least one row.
        weights: (C,) probabilities, which sum to 1 for each item.
    """

    values: Any
    owners: np.ndarray
    weights: np.ndarray

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.owners)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.counts) - self.counts

    def select(self, mask: np.ndarray) -> "Completions":
        """The rows in the (C,) `mask`, with their weights normalised again."""
        owners, weights = self.owners[mask], self.weights[mask]
        return Completions(self.values[mask], owners, weights / np.bincount(owners, weights)[owners])


class Imputer:
    """Fills missing values from the distribution of their column among the `donors`, column by column."""

    def __init__(
        self, donors: Any, groups: dict[str, list[int]], mode_split: tuple[int, int] | None = None
    ) -> None:
        """With two modes, `mode_split` has the first row and the first column that belong to the targets."""
        self._donors, self._mode_split = donors, mode_split
        self._widths = {columns[0]: len(columns) for columns in groups.values()}
        self._observed: dict[int, np.ndarray] = {}

    def impute(self, items: Encoded, copies: int) -> Any:
        """(N * copies, D) complete rows; item i has rows i * copies onwards.

        They hold evenly spaced quantiles of each missing column, in an order that depends on the item's id.
        """
        missing_rows, missing_columns = blank_cells(items.values)
        keys, fills = hash_ids(items.ids), []
        for column in np.unique(missing_columns).tolist():
            blank = missing_rows[missing_columns == column]
            order = permute_by_hash(keys[blank] + np.uint64(column * copies), copies)
            drawn = self._compute_quantiles(column, copies)[order.ravel()]
            fills.append(self._encode(column, (blank[:, None] * copies + np.arange(copies)).ravel(), drawn))
        return _fill(items.values[np.repeat(np.arange(len(keys)), copies)], fills)

    def complete(self, items: Encoded, mask: np.ndarray) -> Completions:
        """The completions of the items in the (N,) `mask`. Any other item has one row, which is its own.

        An item with one missing value has that column's distribution. One with more has a Latin hypercube.
        """
        missing_rows, missing_columns = blank_cells(items.values)
        missing_counts = np.bincount(missing_rows, minlength=len(mask)) * mask
        unchanged, multiple = np.flatnonzero(missing_counts == 0), np.flatnonzero(missing_counts > 1)
        parts = [(items.values[unchanged], unchanged, np.ones(len(unchanged)))]
        if len(multiple):
            owners = multiple.repeat(_HYPERCUBE_POINTS)
            values = self.impute(items.take(multiple), _HYPERCUBE_POINTS)
            parts.append((values, owners, np.full(len(owners), 1 / _HYPERCUBE_POINTS)))
        is_single = missing_counts[missing_rows] == 1
        for column in np.unique(missing_columns[is_single]).tolist():
            rows = missing_rows[is_single & (missing_columns == column)]
            support, weights = self._compute_distribution(column)
            owners = rows.repeat(len(support))
            fill = self._encode(column, np.arange(len(owners)), np.tile(support, len(rows)))
            parts.append((_fill(items.values[owners], [fill]), owners, np.tile(weights, len(rows))))
        blocks, *others = zip(*parts)
        owners, weights = map(np.concatenate, others)
        order = np.argsort(owners, kind="stable")
        return Completions(stack_rows(list(blocks))[order], owners[order], weights[order])

    def fill_means(self, values: Any) -> Any:
        """(N, D) rows with each missing number at its mean, and each missing category at its frequencies."""
        missing_rows, missing_columns = blank_cells(values)
        fills = []
        for column in np.unique(missing_columns).tolist():
            rows, observed = missing_rows[missing_columns == column], self._get_observed(column)
            width = self._widths[column]
            totals = np.bincount(observed.astype(int), minlength=width) if width > 1 else observed.sum()
            entries = np.tile(totals / len(observed), len(rows))
            fills.append((entries, rows.repeat(width), np.tile(column + np.arange(width), len(rows))))
        return _fill(values, fills)

    def _encode(self, column: int, rows: np.ndarray, numbers: np.ndarray) -> _Entries:
        """The entries that give `rows` these `numbers`, which for a category are level indices."""
        if self._widths[column] > 1:
            return np.ones(len(rows)), rows, column + numbers.astype(int)
        return numbers, rows, np.full(len(rows), column)

    def _get_observed(self, column: int) -> np.ndarray:
        """The donors' sorted values in a numeric column, or their level indices in a categorical one."""
        if column not in self._observed:
            width = self._widths[column]
            weights = np.arange(width) if width > 1 else np.ones(1)
            values = self._donors[:, column : column + width] @ weights.astype(np.float64)
            if self._mode_split is not None:  # the other mode's rows are zeros in this column
                first_row, first_column = self._mode_split
                values = values[:first_row] if column < first_column else values[first_row:]
            observed = np.sort(values[~np.isnan(values)])
            self._observed[column] = observed if len(observed) else np.zeros(1)
        return self._observed[column]

    def _compute_quantiles(self, column: int, count: int) -> np.ndarray:
        observed = self._get_observed(column)
        return observed[np.around((np.arange(count) + 0.5) / count * (len(observed) - 1)).astype(int)]

    def _compute_distribution(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        """Values and their probabilities: all levels of a category, and at most `_QUANTILES` numbers."""
        support, counts = np.unique(self._get_observed(column), return_counts=True)
        if self._widths[column] == 1 and len(support) > _QUANTILES:
            support, counts = np.unique(self._compute_quantiles(column, _QUANTILES), return_counts=True)
        return support, counts / counts.sum()


def _fill(values: Any, fills: list[_Entries]) -> Any:
    """A copy of `values` with zeros for NaN, plus the entries of `fills`."""
    filled = zero_blanks(values)
    if not fills:
        return filled
    entries, rows, columns = map(np.concatenate, zip(*fills))
    return filled + sp.csr_array((entries, (rows, columns)), filled.shape, dtype=filled.dtype)
