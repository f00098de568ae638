"""A model's terms over all the groups. Each layer has a set of its own, and the later waves share one."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from pyro.contrib.autoname import scope

from sca_bayes.data.groups import Groups
from sca_bayes.data.rows import Rows
from sca_bayes.errors import DataWarning, setting, some, warn
from sca_bayes.terms.base import Term
from sca_bayes.terms.checks import check_term, fitted_to_training
from sca_bayes.terms.coefficients import check_names
from sca_bayes.terms.covariates import Covariates
from sca_bayes.terms.fitted import TermSet
from sca_bayes.terms.history import History
from sca_bayes.terms.pairs import Pairs


@dataclass(frozen=True, eq=False)
class Terms:
    sets: tuple[TermSet, ...]  # one for each of `groups.sharing_terms`
    groups: Groups

    @classmethod
    def fit(
        cls, terms: Sequence[Term], rows: Rows, groups: Groups, has_item_effects: bool
    ) -> tuple[Self, Any]:
        """Also returns the rows' columns, or None. A group with no network to read has no graph terms."""
        sets, found = [], []
        for numbers in groups.sharing_terms:
            listed = Pairs.in_training(rows.items, groups, numbers[-1])
            offered = [term for term in terms if not term.uses_graph or groups.read_by(numbers[-1])]
            own = [fitted_to_training(term, listed) for term in offered]
            for term in own:
                if not term.is_built_in:
                    check_term(term, listed)
            places: Any = (
                [np.flatnonzero(rows.group == n) for n in numbers] if len(groups) > 1 else [slice(None)]
            )
            pairs = [Pairs.of(rows.items, groups, n, rows.pairs[at]) for n, at in zip(numbers, places)]
            fitted, columns = TermSet.fit(own, pairs, has_item_effects)
            sets.append(fitted)
            found.append((places, columns))
        whole = cls(tuple(sets), groups)
        for term in terms:
            check_names(
                term, dict.fromkeys(n for each in sets for owner, n in each.labels() if owner == term.name)
            )
        whole._warn_of_unused(terms, list(rows.items.covariates))
        if len(groups) > 1:
            columns = np.zeros((len(rows), whole.width), rows.items.values.dtype)
            for places, own_columns in found:
                columns[np.concatenate(places), : own_columns.shape[1]] = own_columns
        return whole, columns if whole.width else None

    @cached_property
    def _set_of(self) -> list[int]:
        """Along the parameters' axis of groups. Waves to come have the last set."""
        found = [number for number, shared in enumerate(self.groups.sharing_terms) for _ in shared]
        return found + found[-1:] * (self.groups.n_levels - len(found))

    def __getitem__(self, group: int) -> TermSet:
        return self.sets[self._set_of[min(group, len(self._set_of) - 1)]]

    @property
    def width(self) -> int:
        return max(map(len, self.sets))

    @property
    def quoted(self) -> list[int]:
        """A group from each set whose coefficients a fit reports. The first wave's only set the scene."""
        return [numbers[-1] for numbers in self.groups.sharing_terms if self.groups.read_by(numbers[-1])]

    @property
    def every(self) -> list[Term]:
        return [term for each in self.sets for term in each.terms]

    def mask(self, attribute: str) -> np.ndarray:
        """(groups, width), as the coefficients are: whether each column's term has this attribute set."""
        flags = [np.pad(each.by_column(attribute), (0, self.width - len(each))) for each in self.sets]
        return np.array(flags)[self._set_of]

    @cached_property
    def uses_graph(self) -> bool:
        return any(each.from_graph.any() for each in self.sets)

    def sample(self) -> torch.Tensor | None:
        """(groups, width) coefficients. A layer's sites begin with its name, as do the first wave's."""
        found = []
        for numbers, each in zip(self.groups.sharing_terms, self.sets):
            is_named = (
                self.groups.noun is not None and len(numbers) == 1 and not self.groups.earlier(numbers[0])
            )
            with scope(prefix=str(self.groups.names[numbers[0]]), inner=True) if is_named else nullcontext():
                found.append(torch.cat([*each.sample(), torch.zeros(self.width - len(each))]))
        return torch.stack([found[number] for number in self._set_of]) if self.width else None

    def covariates_in_use(self, names: Any) -> list[str]:
        """A user's term may read any of them."""
        if not all(term.is_built_in and term.name == type(term).__name__ for term in self.every):
            return list(names)
        fitted = {name for each in self.sets for term, name in each.labels() if term == Covariates.__name__}
        return [name for name in names if name in fitted]

    def _warn_of_unused(self, terms: Sequence[Term], covariates: list[str]) -> None:
        if self.groups.in_time and terms and all(t.is_built_in and not isinstance(t, History) for t in terms):
            warn(
                "The model's terms lack History, so it does not read a pair's own earlier ties.", DataWarning
            )
        if unused := [name for name in covariates if name not in self.covariates_in_use(covariates)]:
            cause = (
                "each has one value in all the training pairs."
                if any(isinstance(term, Covariates) for term in terms)
                else "the model has no term for them. Add one with "
                + setting("terms", "covariates", "SCA(terms=[sca.terms.Covariates(), ...])")
                + "."
            )
            warn(f"The covariates {some(unused)} are not used: " + cause, DataWarning)
