"""Numbers about pairs, given as matrices or as lists."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from sca_bayes.data.pairs import contains
from sca_bayes.data.read.ends import Ends
from sca_bayes.data.read.frames import plain
from sca_bayes.data.read.pair_tables import PairTable
from sca_bayes.data.read.schema import Schema
from sca_bayes.data.read.squares import aligned, placed
from sca_bayes.errors import DataWarning, setting, some, warn


@dataclass(frozen=True, eq=False)
class Amendment:
    """A covariate's `values` for the pairs with these sorted `keys`.

    Any other pair keeps the fit's value, or has `rest` if the fit lacks the pair or if this `is_whole`.
    """

    keys: np.ndarray
    values: np.ndarray
    rest: float
    is_whole: bool = False

    def applied(self, values: np.ndarray, keys: np.ndarray, has_new: np.ndarray) -> np.ndarray:
        values = np.where((has_new & np.isnan(values)) | self.is_whole, self.rest, values)
        listed = contains(self.keys, keys)
        values[listed] = self.values[np.searchsorted(self.keys, keys[listed])]
        return values


def look_up(matrix: Any, rows: np.ndarray, n_sources: int | None) -> np.ndarray:
    """NaN for a pair with the row -1."""
    known, values = (rows >= 0).all(axis=1), np.full(len(rows), np.nan)
    if known.any():
        values[known] = matrix[rows[known, 0], rows[known, 1] - (n_sources or 0)]
    return values


def by_name(covariates: Any) -> dict[str, Any]:
    if not isinstance(covariates, Mapping | None):
        raise TypeError(
            f'covariates must be a dict of matrices, such as {{"distance": matrix}}, '
            f"not {type(covariates).__name__}."
        )
    return {str(name): plain(each) for name, each in (covariates or {}).items()}


def read_covariates(covariates: Any, ends: Ends, schema: Schema) -> dict[str, Any]:
    """A matrix over all the items for each."""
    return {
        name: _whole(f"Covariate {name!r}", each, ends, schema) for name, each in by_name(covariates).items()
    }


def read_some(
    name: str, given: Any, ends: Ends, asked: np.ndarray | None, is_sparse: bool, schema: Schema
) -> Amendment:
    """As for a fit; but a DataFrame or a list may have only some pairs, and a vector has the `asked` ones."""
    what, values = f"Covariate {name!r}", given
    if _is_list(given):
        rows = _locate_index(what, given, ends, schema)
    elif isinstance(given, pd.DataFrame):
        first, second, values = placed(given, ends, what)
        rows = ends.joint_rows(np.repeat(first, len(second)), np.tile(second, len(first)))
    elif np.ndim(given) == 2:
        cells = sp.coo_array(_whole(what, given, ends, schema))
        # A cell that is not stored is 0, whatever the fit has there.
        return Amendment(*_by_key(what, ends.joint_rows(*cells.coords), cells.data, ends), 0.0, True)
    elif asked is not None and np.shape(given) == (len(asked),):
        rows = asked
    else:
        vector = "" if asked is None else f"a number for each of the {len(asked):,} pairs, "
        raise ValueError(f"{what} must be {vector}a matrix, or a Series indexed by pair.")
    return Amendment(*_by_key(what, rows, values, ends), 0.0 if is_sparse else np.nan)


def _is_list(given: Any) -> bool:
    return isinstance(given, pd.Series) and given.index.nlevels == 2


def _locate_index(what: str, values: pd.Series, ends: Ends, schema: Schema) -> np.ndarray:
    """Return the (P, 2) rows of the pairs in the index of `values`."""
    pairs = PairTable.read(values.index, what, schema=schema)
    pairs.require_order(ends.space, *ends.ids)
    return ends.locate(pairs.ids)


def _by_key(what: str, rows: np.ndarray, values: Any, ends: Ends) -> tuple[np.ndarray, np.ndarray]:
    space, proper = ends.space, ends.space.admits(rows)
    try:
        numbers = pd.Series(np.ravel(values)).to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must hold numbers ({error}).") from error
    if np.isinf(numbers[proper]).any():
        raise ValueError(f"{what} has infinite values. Use NaN for a value that is missing.")
    by_pair = pd.Series(numbers[proper]).groupby(space.keys(rows[proper]))
    low, high = by_pair.min(), by_pair.max()
    if (clash := _differ(low, high)).any():
        pair = ends.pair_ids(space.rows(np.array([clash.idxmax()])))[0]
        advice = " If order matters, fit with " + setting("directed", True) + "."
        raise ValueError(
            f"{what} has different values for the pair ({some(pair)})."
            + (advice if _is_unordered(ends) else "")
        )
    return low.index.to_numpy(np.int64), low.to_numpy()


def _is_unordered(ends: Ends) -> bool:
    return not (ends.space.directed or ends.space.two_mode)


def _differ(a: Any, b: Any) -> Any:
    return abs(a - b) > 1e-6 * (abs(a) + abs(b))


def _whole(what: str, given: Any, ends: Ends, schema: Schema) -> Any:
    if _is_list(given):
        return _from_list(what, given, ends, schema)
    matrix = aligned(given, ends, what)
    first, second = (abs(matrix) == np.inf).nonzero()
    if len(first):
        pair = f"({some(ends.ids[0][first[:1]])}, {some(ends.ids[1][second[:1]])})"
        raise ValueError(f"{what} is infinite for {pair}. Use NaN for a value that is missing.")
    if not _is_unordered(ends):
        return matrix
    if not sp.issparse(matrix):
        matrix = np.where(np.isnan(matrix), matrix.T, matrix)  # one triangle is enough
    first, second = _differ(matrix, matrix.T).nonzero()
    if len(first):
        a, b = first[0], second[0]
        raise ValueError(
            f"{what} is not symmetric: it is {matrix[a, b]:g} for ({some(ends.table.ids[[a, b]])}) and "
            f"{matrix[b, a]:g} the other way. Make it symmetric, or pass " + setting("directed", True) + "."
        )
    return matrix


def _from_list(what: str, listed: pd.Series, ends: Ends, schema: Schema) -> Any:
    """A sparse matrix, so a pair that is not listed has 0."""
    space = ends.space
    keys, values = _by_key(what, _locate_index(what, listed, ends, schema), listed, ends)
    if len(keys) < space.count:
        warn(f"{what} lists {len(keys):,} of {space.count:,} pairs. The others have 0.", DataWarning)
    matrix = sp.csr_array((values, tuple((space.rows(keys) - [0, space.n_sources or 0]).T)), ends.shape)
    return matrix + matrix.T if _is_unordered(ends) else matrix
