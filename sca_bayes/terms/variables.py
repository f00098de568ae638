"""The numbers that may bend or interact, and which of them are worth the columns."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.stats import chi2
from sklearn.linear_model import LogisticRegression

from sca_bayes.errors import some
from sca_bayes.terms.pairs import Pairs

T = TypeVar("T")

_CHEAP_COLUMNS, _CHEAP_CELLS = 60, 1_000_000  # so many add little to a gradient, and the prior shrinks them
_SAMPLED_PAIRS, _MOST_SCREENED = 50_000, 300
TRAIT = " (trait)"  # follows the name of a trait that a covariate has too
_CHANCE = 1e-4  # that a screen keeps a useless candidate


class Variable(NamedTuple):
    """A covariate, or a numeric trait at some `ends` of a pair: 0 for the source, and 1 for the target."""

    column: str
    ends: tuple[int, ...] = ()

    def values(self, pairs: Pairs) -> np.ndarray:
        """(ends, P), as the linear term reads them. A covariate has one row."""
        if not self.ends:
            return pairs.covariate(self.column)[None]
        encoder = pairs.items.encoder
        place = encoder.groups[self.column]
        return np.array(pairs.encoded(place), np.float64)[list(self.ends), :, 0] * encoder.scale[place]

    def as_given(self, pairs: Pairs) -> np.ndarray:
        """The same in the user's own numbers."""
        return np.array(pairs.feature(self.column))[list(self.ends)] if self.ends else self.values(pairs)


def variables(pairs: Pairs) -> dict[str, Variable]:
    """By their names in `effects`. The traits of a wide table are directions, and stay straight."""
    encoder, found = pairs.items.encoder, {name: Variable(name) for name in pairs.covariates}
    for name in encoder.columns if pairs.items.directions is None else []:
        if name in encoder.levels:
            continue
        if pairs.directed:
            own = {f"sender {name}": Variable(name, (0,)), f"receiver {name}": Variable(name, (1,))}
        elif (split := encoder.n_source_features) is not None:
            own = {name: Variable(name, (int(encoder.groups[name][0] >= split),))}
        else:
            own = {name: Variable(name, (0, 1))}
        found |= {key + TRAIT * (key in pairs.covariates): each for key, each in own.items()}
    return dict(sorted(found.items()))


def named(pairs: Pairs, names: Sequence[str]) -> dict[str, Variable]:
    """On directed pairs, a trait's name stands for both of its ends."""
    known = variables(pairs)
    if unknown := [n for n in names if n not in known and n not in {v.column for v in known.values()}]:
        raise ValueError(
            f"{some(unknown)} is no covariate or numeric trait; those are {some(list(known), 20)}."
        )
    return {name: each for name, each in known.items() if name in names or each.column in names}


def sample_of(pairs: Pairs) -> Pairs:
    return pairs.take(_every(pairs))


def _every(pairs: Pairs) -> slice:
    return slice(None, None, 1 + len(pairs) // _SAMPLED_PAIRS)


def is_cheap(pairs: Pairs, n_columns: int) -> bool:
    return n_columns <= _CHEAP_COLUMNS and n_columns * len(pairs) <= _CHEAP_CELLS


def screened(pairs: Pairs, candidates: Mapping[T, Callable[[Pairs], np.ndarray]]) -> list[T]:
    """Those whose (P, m) columns clearly add to a logistic regression on the lines, by a score test."""
    pairs, ties = sample_of(pairs), pairs.ties.is_tie[_every(pairs)]
    if not 0 < len(candidates) <= _MOST_SCREENED or ties.all() or not ties.any():
        return []
    lines = [each.values(pairs).sum(axis=0) for each in variables(pairs).values()]
    lines += [np.log((np.bincount(end, ties) + 0.5) / (np.bincount(end) + 1))[end] for end in pairs.rows.T]
    x = _standardised(np.column_stack(lines))
    chance = LogisticRegression(solver="newton-cholesky").fit(x, ties).predict_proba(x)[:, 1]
    root = np.sqrt(chance * (1 - chance) + 1e-9)
    known = np.linalg.qr(root[:, None] * np.column_stack([np.ones(len(x)), x]))[0]

    def adds(columns: np.ndarray) -> bool:
        new = root[:, None] * _standardised(columns)
        new -= known @ (known.T @ new)
        explained = new @ np.linalg.lstsq(new, (ties - chance) / root, rcond=1e-6)[0]
        return bool(chi2.sf(explained @ explained, new.shape[1]) < _CHANCE)

    return [key for key, columns in candidates.items() if adds(columns(pairs))]


def _standardised(columns: np.ndarray) -> np.ndarray:
    masked = np.ma.masked_invalid(columns)
    return ((masked - masked.mean(axis=0)) / masked.std(axis=0)).filled(0.0)
