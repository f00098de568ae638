"""Terms that have learned from the training pairs, and give standardised columns for any pairs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch

from sca_bayes.data.graph import Graph
from sca_bayes.data.pairs import look_up_keys
from sca_bayes.terms.base import Term
from sca_bayes.terms.checks import raw_columns
from sca_bayes.terms.coefficients import sample_coefficients, support
from sca_bayes.terms.pairs import Pairs
from sca_bayes.terms.usual import degree_columns, known_share, remove_trends

_FITTED_PAIRS = 200_000  # ample for a few slopes


@dataclass(frozen=True, eq=False)
class TermSet:
    """The terms of the groups that share coefficients.

    The T columns, term after term, are (raw - trend - centre) / scale. Constant ones are left out.
    """

    terms: tuple[Term, ...]
    names: list[list[str]]  # for each term, its columns
    centre: np.ndarray
    scale: np.ndarray
    bounds: np.ndarray  # (2, T): what each coefficient's prior allows, per unit of its column
    degree_slopes: np.ndarray | None = None  # (B, T): `degree_columns` times this is the trend
    # (T, T), where some items' ties are unknown: the columns times this predict those that follow paths.
    path_slopes: np.ndarray | None = None
    # The sorted keys of the training pairs, and their graph terms' columns, each made without its own link.
    fitted_keys: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    fitted_columns: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.float32))

    @classmethod
    def fit(
        cls, terms: Sequence[Term], groups: Sequence[Pairs], has_item_effects: bool
    ) -> tuple[Self, np.ndarray]:
        """Also returns the (P, T) columns of the groups' pairs, one group after another."""
        first = groups[0]
        reads_itself = first.read is first.ties and any(term.uses_graph for term in terms)
        has_trend = [
            has_item_effects and reads_itself and t.uses_graph and t.grows_with_degree for t in terms
        ]
        by_group, (degrees, *_) = zip(*(_training_columns(terms, pairs, any(has_trend)) for pairs in groups))
        raw = [_joined(each) for each in zip(*by_group)]
        kept, slopes = [column for found in raw for column in found.values()], None
        if degrees is not None:
            slopes = remove_trends(kept, np.repeat(has_trend, [len(found) for found in raw]), degrees)
        centre = np.array([np.nanmean(column, dtype=np.float64) for column in kept])
        scale = np.array([_scale(column) for column in kept])
        columns = np.empty((sum(map(len, groups)), len(kept)), first.items.values.dtype)
        for j, column in enumerate(kept):
            columns[:, j] = np.nan_to_num((column - centre[j]) / scale[j])
        labels = [(term, name) for term, found in zip(terms, raw) for name in found]
        bounds = np.reshape([support(*label, size) for label, size in zip(labels, scale)], (-1, 2)).T
        found = cls(tuple(terms), [list(each) for each in raw], centre, scale, bounds, slopes)
        paths, expected = found.by_column("follows_paths"), np.zeros(1)
        if paths.any() and any(pairs.read.coverage is not None for pairs in groups):
            known = np.concatenate([known_share(pairs) for pairs in groups])
            expected = (1 - known[:, None]) * (columns @ (by_others := _path_slopes(columns, known, paths)))
            columns -= (mean := np.mean(expected, axis=0))
            found = replace(found, centre=centre + mean * scale, path_slopes=by_others)
        if reads_itself:
            keys, places = np.unique(first.ties.space.keys(first.rows), return_index=True)
            found = replace(found, fitted_keys=keys, fitted_columns=columns[np.ix_(places, found.from_graph)])
        columns += expected
        return found, columns

    def __len__(self) -> int:
        return len(self.scale)

    @cached_property
    def owners(self) -> np.ndarray:
        """For each column, the number of its term."""
        return np.repeat(np.arange(len(self.terms)), [len(names) for names in self.names])

    def by_column(self, attribute: str, dtype: type = bool) -> np.ndarray:
        return np.array([getattr(term, attribute) for term in self.terms], dtype)[self.owners]

    @cached_property
    def from_graph(self) -> np.ndarray:
        return self.by_column("uses_graph")

    def labels(self) -> list[tuple[str, str]]:
        """For each column, its term's name and its own."""
        return [(term.name, name) for term, names in zip(self.terms, self.names) for name in names]

    def sample(self) -> list[torch.Tensor]:
        """The coefficients, term by term."""
        return [
            sample_coefficients(term, names, self.scale[self.owners == number].tolist())
            for number, (term, names) in enumerate(zip(self.terms, self.names))
            if names
        ]

    def plain_columns(self, pairs: Pairs) -> np.ndarray:
        """(P, T), with those of the graph terms at their training means."""
        columns = np.zeros((len(pairs), len(self)), pairs.items.values.dtype)
        columns[:, ~self.from_graph] = self._standardised(pairs, of_graph=False)
        return columns

    def with_graph(self, columns: np.ndarray, pairs: Pairs, graph: Graph | None = None) -> np.ndarray:
        """A copy of the (P, T) columns with those of the graph terms made anew, or from a simulated `graph`.

        Where an end's ties are unknown, its paths are what the other columns lead one to expect.
        """
        if not self.from_graph.any():
            return columns
        columns, asked = columns.copy(), pairs.take(slice(None), graph)
        columns[:, self.from_graph] = self._standardised(asked, True) if graph else self._of_graph(pairs)
        if self.path_slopes is not None:
            columns += (1 - known_share(pairs)[:, None]) * (columns @ self.path_slopes)
        return columns

    def _of_graph(self, pairs: Pairs) -> np.ndarray:
        """A training pair reads the graph that it was fitted with, and any other pair the whole graph."""
        places = look_up_keys(self.fitted_keys, pairs.ties.space.keys(pairs.rows))
        columns = np.empty((len(pairs), self.from_graph.sum()), pairs.items.values.dtype)
        fitted, others = np.flatnonzero(places >= 0), np.flatnonzero(places < 0)
        parts = [(others, pairs.take(others, pairs.read.graph))] if len(others) else []
        is_changed = pairs.items.is_altered or pairs.items.amendments or pairs.items.covariates
        if is_changed and any(term.uses_graph and not term.is_built_in for term in self.terms):
            # A user's term may read features and covariates beside the graph.
            parts += [(fitted[index], part) for index, part in pairs.take(fitted).blind_to_own_links()]
        elif len(fitted):
            columns[fitted] = self.fitted_columns[places[fitted]]
        for index, part in parts:
            columns[index] = self._standardised(part, of_graph=True)
        return columns

    def _standardised(self, pairs: Pairs, of_graph: bool) -> np.ndarray:
        """The columns of the graph terms, or those of the others."""
        raw, own = [np.empty((len(pairs), 0))], self.from_graph == of_graph
        for term, names in zip(self.terms, self.names):
            if names and term.uses_graph == of_graph:
                raw += _compute_query_columns(term, pairs, names)
        columns = np.column_stack(raw) - self.centre[own]
        if of_graph and self.degree_slopes is not None:
            columns -= degree_columns(pairs) @ self.degree_slopes[:, own]
        return np.nan_to_num(columns / self.scale[own])


def _compute_query_columns(term: Term, pairs: Pairs, names: list[str]) -> list[np.ndarray]:
    """A user's term reads no imputations for pairs of the fit's items, since a saved fit tabulates those."""
    columns = raw_columns(term, pairs, names, exactly=False)
    if term.is_built_in or pairs.items.source is None:
        return [columns[name] for name in names]
    unimputed = raw_columns(term, pairs.without_imputations(), names, exactly=False)
    is_tabulated = (pairs.rows >= 0).all(axis=1)
    return [np.where(is_tabulated, unimputed[name], columns[name]) for name in names]


def _training_columns(
    terms: Sequence[Term], pairs: Pairs, with_degrees: bool
) -> tuple[list[dict[str, np.ndarray]], np.ndarray | None]:
    """Each term's columns, and `degree_columns`."""
    raw = [{} if term.uses_graph else raw_columns(term, pairs, []) for term in terms]
    readers = [(term, found) for term, found in zip(terms, raw) if term.uses_graph]
    degrees: Any = None
    for index, part in pairs.blind_to_own_links() if readers else []:
        for term, found in readers:
            for name, column in raw_columns(term, part, list(found)).items():
                found.setdefault(name, np.empty(len(pairs), column.dtype))[index] = column
        if with_degrees:
            own = degree_columns(part)
            degrees = np.empty((len(pairs), own.shape[1]), own.dtype) if degrees is None else degrees
            degrees[index] = own
    return raw, degrees


def _path_slopes(columns: np.ndarray, known: np.ndarray, paths: np.ndarray) -> np.ndarray:
    """By least squares on the pairs whose ends' ties are known. A column that is constant there gets none."""
    chosen = np.flatnonzero(known >= np.median(known[known > 0]))
    sample = columns[chosen[:: 1 + len(chosen) // _FITTED_PAIRS]].astype(np.float64)
    sample, slopes = sample - sample.mean(axis=0), np.zeros((len(paths), len(paths)), columns.dtype)
    slopes[np.ix_(~paths, paths)] = np.linalg.lstsq(sample[:, ~paths], sample[:, paths], rcond=0.02)[0]
    return slopes


def _joined(by_group: Sequence[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """One term's columns that vary. It empties its argument as it goes, to save memory."""
    columns = ((name, np.concatenate([each.pop(name) for each in by_group])) for name in list(by_group[0]))
    return {name: column for name, column in columns if _varies(column)}


def _varies(column: np.ndarray) -> bool:
    return bool(np.fmax.reduce(column) > np.fmin.reduce(column))


def _scale(column: np.ndarray) -> float:
    """The sd; but a rare flag's is tiny, which would make its prior far too wide."""
    scale = max(float(np.nanstd(column, dtype=np.float64)), float(np.nanmax(column) - np.nanmin(column)) / 20)
    return scale or 1.0  # removing a trend can leave a column constant
