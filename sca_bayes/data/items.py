"""The items that pairs are made of: those of a fit's table, or those of a question."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from sca_bayes.data.encode.covariates import CovariateRules, CovariateSummary
from sca_bayes.data.encode.encoding import Encoded, Encoder
from sca_bayes.data.encode.features import Basis
from sca_bayes.data.encode.missing import POOL_SHIFTED, Imputer, blank_cells, zero_blanks
from sca_bayes.data.encode.outliers import OutlierBounds, compute_outlier_bounds
from sca_bayes.data.encode.warps import OUTLIER_RATIO, OUTLIER_RATIO_IN_COUNTS
from sca_bayes.data.graph import unit_rows
from sca_bayes.data.pairs import PairSpace, distinct
from sca_bayes.data.read.covariates import Amendment, look_up

# Copies of an item with missing values. Each costs as much as a complete pair, and one pair needs more.
_FITTED_IMPUTATIONS, _ASKED_IMPUTATIONS = 8, 32


@dataclass(frozen=True, eq=False)
class Items(Encoded):
    """Encoded items, as the rows of `space`. Targets follow the items.

    A question's items come from `asked`. They keep what the fit learned, from `encoder` to `pooling`.
    """

    space: PairSpace
    encoder: Encoder
    seen: np.ndarray  # the rows of the fit's table that are in a training pair
    covariate_rules: CovariateRules = field(default_factory=CovariateRules)
    directions: np.ndarray | None = None  # (D, m), in which terms see a wide table
    basis: Basis | None = None  # in which the metric's factor sees it
    # False in a fit from a file before format 5. Its item effects made up for terms that read a missing value
    # as 0, and for its `pooling`, so its seen items are predicted as they were fitted.
    averages_missing_values: bool = True
    pooling: int = POOL_SHIFTED  # what the likelihood averages over a pair's imputations
    covariates: dict[str, Any] = field(default_factory=dict)  # matrices over these rows
    by_group: dict[int, Encoded] = field(default_factory=dict)  # the features there, where they differ
    # (`incomplete_rows` × `imputations`, D), where they come from a pilot fit and not from the columns alone.
    fitted_imputations: Any = None
    # Of a question:
    parent: "Items | None" = None
    parent_rows: np.ndarray | None = None
    amendments: dict[str, Amendment] = field(default_factory=dict)  # to the covariates
    is_altered: bool = False  # whether some items' features are not those of their rows in the fit's table
    # Of copies, from `copy_rows`:
    source: "Items | None" = None
    source_rows: np.ndarray | None = None
    covariate_imputation: np.ndarray | None = None  # (N,), which one a pair from this source takes
    effect_corrections: np.ndarray | None = None  # (N, 2), added to their effects as a source and a target

    @property
    def fitted(self) -> "Items":
        """The fit's own table."""
        return self.parent or self

    @cached_property
    def table_rows(self) -> np.ndarray:
        """Each item's row in the fit's table, or -1 for a new item."""
        return np.arange(len(self.ids)) if self.parent_rows is None else self.parent_rows

    @property
    def imputations(self) -> int:
        return _ASKED_IMPUTATIONS if self.parent is not None and self.source is None else _FITTED_IMPUTATIONS

    def asked(self, encoded: Encoded, space: PairSpace, table_rows: np.ndarray, **more: Any) -> "Items":
        own: dict[str, Any] = {
            "space": space,
            "parent": self,
            "parent_rows": table_rows,
            "covariates": {},
            "by_group": {},
        }
        fields = encoded.fields() | own | more
        fields["values"] = self.winsorise(encoded).values
        fields["by_group"] = {group: self.winsorise(each) for group, each in fields["by_group"].items()}
        return replace(self, **fields)

    def impute(self, rows: np.ndarray) -> Any:
        """(rows × `imputations`, D) complete copies of some `rows` that have missing values."""
        if self.parent is not None or self.fitted_imputations is None:
            return self.fitted._likelihood_imputer.impute(self.take(rows), self.imputations)
        starts = self.imputations * np.searchsorted(self.incomplete_rows, rows)
        return self.fitted_imputations[(starts[:, None] + np.arange(self.imputations)).ravel()]

    def copy_rows(self, rows: np.ndarray, values: Any) -> "Items":
        """Copies of the sorted `rows` of a query's items, which keep all but their feature `values`."""
        n_sources = self.space.n_sources and int(np.searchsorted(rows, self.space.n_sources))
        return replace(
            self,
            **Encoded(self.ids[rows], values, self.novel[rows]).fields(),
            space=PairSpace(len(rows), self.space.directed, n_sources),
            parent_rows=self.table_rows[rows],
            by_group={},
            source=self,
            source_rows=rows,
            effect_corrections=None if self.effect_corrections is None else self.effect_corrections[rows],
        )

    @cached_property
    def own(self) -> "Items":
        """For a question about the fit's own items."""
        return self.asked(self, self.space, self.table_rows, by_group=self.by_group)

    def in_group(self, group: int | None) -> "Items":
        """With the features that they have there."""
        return self if group is None else self._versions.get(group, self)

    @cached_property
    def _versions(self) -> "dict[int, Items]":
        return {
            group: replace(
                self, **encoded.fields(), by_group={}, parent=self.parent and self.parent.in_group(group)
            )
            for group, encoded in self.by_group.items()
        }

    def rows_of_table(self) -> np.ndarray:
        """For each row of the fit's table, its row here, or -1."""
        rows, known = np.full(len(self.fitted.ids), -1), np.flatnonzero(self.table_rows >= 0)
        rows[self.table_rows[known]] = known
        return rows

    def covariate(self, name: str, pairs: np.ndarray) -> np.ndarray:
        """(P,) values as terms read them: without outliers, and with any `covariate_imputation`."""
        if self.source is not None and self.source_rows is not None:
            values = self.source.covariate(name, self.source_rows[pairs])
            if self.covariate_imputation is None or name in self.covariate_rules.often_blank:
                return values
            imputations = self.fitted.covariate_summaries[name].imputations
            return np.where(np.isnan(values), imputations[self.covariate_imputation[pairs[:, 0]]], values)
        values = self.covariate_rules.tamed(name, self.get_raw_covariate(name, pairs))
        is_given = self.parent is not None and name in self.amendments | self.covariates
        return self.fitted.covariate_summaries[name].winsorise(values) if is_given else values

    def get_raw_covariate(self, name: str, pairs: np.ndarray) -> np.ndarray:
        """(P,) values: those that came with the question, or else the fit's own, or else NaN."""
        in_table = self.table_rows[pairs]
        if name in self.covariates:
            values = look_up(self.covariates[name], pairs, self.space.n_sources)
        else:
            values = look_up(self.fitted.covariates[name], in_table, self.fitted.space.n_sources)
        if name in self.amendments:
            values = self.amendments[name].applied(values, self.space.keys(pairs), (in_table < 0).any(1))
        return values

    def fill_missing(self, values: Any) -> Any:
        """Encoded rows as terms read them, with each missing value at its column's training mean."""
        return self.fitted.imputer.fill_means(values) if self.averages_missing_values else zero_blanks(values)

    def summarise(self, values: Any) -> np.ndarray:
        """Encoded rows as a few dense columns."""
        values = self.fill_missing(values)
        return np.asarray(values if self.directions is None else values @ self.directions, np.float32)

    def weighted(self, values: Any) -> Any:
        """Encoded rows at unit length, after each column is weighted by its rarity, as in TF-IDF."""
        return unit_rows(zero_blanks(values) * self.fitted.rarity)

    @cached_property
    def derived(self) -> dict[Any, Any]:
        """Where what is slow to work out about them is kept, for all the parts of a question."""
        return {}

    # The rest is for the fit's own table.

    def winsorise(self, encoded: Encoded) -> Encoded:
        """Other items, or other versions of these, with their outliers treated as those in training were."""
        return Encoded(encoded.ids, self._outlier_bounds.winsorise(encoded.values), encoded.novel)

    @cached_property
    def _outlier_bounds(self) -> OutlierBounds:
        split, by_mode = self.encoder.n_source_features, []
        blocks = [slice(None)] if split is None else [slice(split), slice(split, None)]
        for encoder, rows, block in zip(self.encoder.modes or [self.encoder], self.seen_by_mode, blocks):
            ratio = OUTLIER_RATIO_IN_COUNTS if encoder.is_counts else OUTLIER_RATIO
            # A word that training lacks can still be shared, and another wave may have had other values.
            frees_constants = encoder.is_counts or bool(self.by_group)
            by_mode.append(compute_outlier_bounds(self.values[rows][:, block], ratio, frees_constants))
        low, high, *replacements = np.hstack(by_mode)
        if split is not None:  # the other mode's rows are zeros
            low, high = low.clip(max=0), high.clip(min=0)
        return OutlierBounds(low, high, *replacements)

    @cached_property
    def covariate_summaries(self) -> dict[str, CovariateSummary]:
        return {
            name: self.covariate_rules.summarise(name, matrix, self.space.two_mode)
            for name, matrix in self.covariates.items()
        }

    @cached_property
    def weighted_values(self) -> Any:
        return self.weighted(self.values)

    @cached_property
    def rarity(self) -> np.ndarray:
        """(D,) inverse document frequencies among the seen items."""
        holders = (zero_blanks(self.seen_values) != 0).sum(axis=0)
        return (1 + np.log((1 + len(self.seen)) / (1 + holders))).astype(np.float32)

    @cached_property
    def seen_places(self) -> np.ndarray:
        """Each row's place among the seen items, or -1. Row -1, a new item, is unseen too."""
        places = np.full(len(self.ids) + 1, -1)
        places[self.seen] = np.arange(len(self.seen))
        return places

    @cached_property
    def seen_values(self) -> Any:
        return self.values if len(self.seen) == len(self.ids) else self.values[self.seen]

    @cached_property
    def incomplete_rows(self) -> np.ndarray:
        """The seen rows that have a missing value."""
        return self.seen[distinct(blank_cells(self.seen_values)[0])]

    @property
    def seen_by_mode(self) -> list[np.ndarray]:
        n_sources = self.space.n_sources
        return np.split(self.seen, [] if n_sources is None else [np.searchsorted(self.seen, n_sources)])

    @cached_property
    def imputer(self) -> Imputer:
        split = self.encoder.n_source_features
        mode_split = None if split is None else (len(self.seen_by_mode[0]), split)
        return Imputer(self.seen_values, self.encoder.groups, mode_split)

    @cached_property
    def _likelihood_imputer(self) -> Imputer:
        """A fit from before format 5 took its imputations from the rows of both modes."""
        return (
            self.imputer if self.averages_missing_values else Imputer(self.seen_values, self.encoder.groups)
        )

    @cached_property
    def summary(self) -> np.ndarray:
        """The (N, m) summaries of the seen items, centred within each mode; zeros for the others."""
        summary = np.zeros((len(self.ids), self.summarise(self.values[:1]).shape[1]), np.float32)
        for rows in self.seen_by_mode:
            summary[rows] = (part := self.summarise(self.values[rows])) - part.mean(axis=0)
        return summary
