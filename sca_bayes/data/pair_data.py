"""Labelled pairs of items, or choices among three."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from sca_bayes.data.groups import Groups
from sca_bayes.data.pairs import PairSpace
from sca_bayes.data.read.attributed_graphs import (
    by_mode,
    check_direction,
    items_first,
    modes,
    node_table,
    own_features,
)
from sca_bayes.data.read.covariates import read_covariates
from sca_bayes.data.read.edge_tables import edge_table, hint_at_stack
from sca_bayes.data.read.ends import Ends
from sca_bayes.data.read.groups import Given, require_links
from sca_bayes.data.read.labelled_pairs import LabelledPairs
from sca_bayes.data.read.labels import is_constant, read_labels
from sca_bayes.data.read.links import Listed, non_link_rate, read_ties, with_non_links
from sca_bayes.data.read.mirrored_rows import find_mirrored_rows
from sca_bayes.data.read.pair_tables import ENDPOINT_HEADERS
from sca_bayes.data.read.raters import read_raters
from sca_bayes.data.read.schema import describe_row
from sca_bayes.data.read.times import Timing
from sca_bayes.data.read.triplets import Triplets
from sca_bayes.data.read.value_codes import find_missing_codes
from sca_bayes.data.splits import By, Splitter, wave_cuts, wave_folds
from sca_bayes.data.ties import Side, Ties, coverage_of
from sca_bayes.errors import require_choice, require_count, some
from sca_bayes.observations import BY_KIND, CHOICES

NonLinks = float | Literal["all"] | None


class PairData:
    """A table of items, and pairs of them labelled as linked or not, counted or rated.

    Args:
        features: (N, D) array, tensor, sparse matrix, or pandas, Polars or Arrow table. NaN marks a blank.
            With None, the items are those in `pairs`, and have no features.
        pairs: (P, 2) ids: the DataFrame's index, or row numbers. A repeated pair is a repeated judgement,
            except that undirected rows which only mirror others, as (b, a) does (a, b), count once.
        labels: (P,) as 0/1, booleans or ±1, or the name of that column of `pairs`. A Series is matched to
            a DataFrame of pairs by index.
        non_link_rate: the chance that a non-link of the network is in `pairs`, relative to a link's.
        ids: (N,) ids for the rows of an array, in place of row numbers; or the name of a table's column.
        feature_names: (D,) names for the columns of an array, in place of x0, x1, ...
        directed: whether (a, b) and (b, a) are different pairs.
        covariates: numbers about pairs, by name. Each is an (N, N) array or sparse matrix in the order of
            the rows, or a DataFrame matched by id; with `targets`, (N, T). NaN marks a missing value.
            A Series indexed by pair lists those that are not 0.
        targets: a second table, of T rows with columns and ids of its own. A pair is then (item, target).
        raters: (P,) names of who gave each answer, or the name of that column of `pairs`.
        columns: the names of the source and the target column of `pairs`, if they are not "source" and
            "target" or "from" and "to". Columns that no argument names are then ignored.

    Attributes:
        kind: "link", "count", "rating" or "ordinal"; or for triplets, "nearer" or "odd".
        labels: (P,) of 0 and 1 for links, the numbers for counts and ratings, or places in `levels`.
            Triplets are held in the order that gives their answer, and all have 1.
        levels: the ordered levels if `kind` is "ordinal", else None.
        values: (P,) labels or values, as given.
        non_link_rate: as given.

    Example:
        >>> people = pd.DataFrame({"age": [34, 29, 51]}, index=["ana", "bo", "cy"])
        >>> sca.PairData(people, [("ana", "bo"), ("ana", "cy")], labels=[1, 0])
        PairData(3 items × 1 columns, 2 pairs, 1 links, non_link_rate=1)
    """

    kind: str
    labels: np.ndarray
    levels: list[Any] | None
    values: Any
    non_link_rate: float
    _ends: Ends
    _ends_by_group: dict[int, Ends]  # the features that were known before each wave, where they change
    _ends_by_wave: tuple[Ends, ...]  # the features in each wave of `_calendar`, where they change
    _forecast_ends: Ends | None = None  # for `only` one wave, the features that were known before it
    _groups: Groups
    _pairs: np.ndarray  # (P, 2) rows, group after group; or (P, 3)
    _covariates: dict[str, Any]
    _names: pd.Index  # of the layers or waves that these pairs are in, also for `only` one of them
    _calendar: pd.Index  # the names before any split
    _is_gathered = False  # whether the items are just those that the links of all waves name

    def __init__(
        self,
        features: Any,
        pairs: Any,
        labels: Any,
        non_link_rate: float = 1.0,
        *,
        ids: Any = None,
        feature_names: Sequence[str] | None = None,
        directed: bool = False,
        covariates: Mapping[str, Any] | None = None,
        targets: Any = None,
        raters: Any = None,
        columns: Sequence[Any] | None = None,
    ) -> None:
        given = LabelledPairs.read(pairs, labels, "labels", raters, columns)
        ends = Ends.of(features, targets, directed, ids, feature_names, [given.pairs.ids])
        self._label(ends, given, "link", covariates, non_link_rate)

    def _label(self, ends: Ends, given: LabelledPairs, kind: str, covariates: Any, rate: float = 1.0) -> Self:
        given.pairs.require_order(ends.space, *ends.ids)
        rows = ends.locate(given.pairs.ids)
        if len(loops := np.flatnonzero(rows[:, 0] == rows[:, 1])):
            raise ValueError(
                f"{describe_row(given.pairs.table, loops[0])} joins item "
                f"{some(ends.table.ids[rows[loops[:1], 0]])} to itself. Drop such rows."
            )
        if kind != "link":
            is_missing = find_missing_codes(
                given.values, kind, lambda row: some(ends.pair_ids(rows[[row]])[0])
            )
            given, rows = given.take(~is_missing), rows[~is_missing]
        labels, levels = read_labels(given.values, kind, ends.space.count, given.describe_value)
        rater_codes = None if given.raters is None else given.raters.codes
        if (is_copy := find_mirrored_rows(ends.space, rows, labels, rater_codes, ends.table.ids)).any():
            given, rows, labels = given.take(~is_copy), rows[~is_copy], labels[~is_copy]
        who = given.raters
        if is_constant(labels):
            raise ValueError(
                f"The labels have one class only: {labels.sum():,} of {len(labels):,} pairs are links. "
                "Both classes are needed; PairData.from_links adds non-links to a list of links."
                if kind == "link"
                else f"All {len(labels):,} pairs have the same value, so there is nothing to learn."
            )
        if not (isinstance(rate, Real) and 0 < float(rate) <= 1):
            raise ValueError(f"non_link_rate must be above 0 and at most 1, not {rate!r}.")
        # Where most items have most of their pairs, the others were missed. In a sample, none was.
        shares = ends.space.shares_by_end(rows).clip(max=1)
        is_census = rate == 1 and np.median(shares[shares > 0]) > 0.5
        ties = Ties(
            ends.space,
            rows,
            labels,
            float(rate),
            coverage=coverage_of(shares, ends.space) if is_census else None,
            raters=None if who is None else who.codes,
        )
        self._assign([ends], Groups((ties,), schema=given.schema, raters=who and who.names), covariates)
        self.kind, self.levels, self.values = kind, levels, given.values
        return self

    def _assign(self, ends: list[Ends], groups: Groups, covariates: Any) -> Self:
        self._ends, self._ends_by_group = ends[-1], dict(enumerate(ends[:-1]))
        self.kind, self.levels, self.non_link_rate = "link", None, groups[0].non_link_rate
        self._ends_by_wave, self._calendar, self._covariates = tuple(ends[1:]), groups.names, {}
        self._hold(groups, groups.names)._add_covariates(covariates)
        return self

    def _add_covariates(self, covariates: Any) -> None:
        self._covariates |= read_covariates(covariates, self._ends, self._groups.schema)

    def _hold(self, groups: Groups, names: pd.Index) -> Self:
        self._groups, self._names, (self._pairs, self.labels, _) = groups, names, groups[0].judgements
        if len(groups) > 1:
            self._pairs = np.vstack([ties.pairs for ties in groups.ties])
            self.labels = np.concatenate([ties.labels for ties in groups.ties])
        self.values = self.labels
        return self

    @classmethod
    def from_values(
        cls,
        features: Any,
        pairs: Any,
        values: Any,
        kind: str = "count",
        *,
        ids: Any = None,
        feature_names: Sequence[str] | None = None,
        directed: bool = False,
        covariates: Mapping[str, Any] | None = None,
        targets: Any = None,
        raters: Any = None,
        columns: Sequence[Any] | None = None,
    ) -> Self:
        """Pairs with (P,) `values` in place of labels. The other arguments are as for `PairData`.

        Args:
            values: one for each pair, or the name of that column of `pairs`.
            kind: "count" for whole numbers from zero, "rating" for any numbers, or "ordinal" for a few
                ordered levels: numbers, or an ordered `pandas.Categorical`. Higher means more alike.
                A pair that is not listed is unobserved, so list the pairs whose count is zero.

        Example:
            >>> sca.PairData.from_values(None, [("ana", "bo"), ("ana", "cy")], [7, 0], kind="count")
            PairData(3 items × 0 columns, 2 pairs, kind='count')
        """
        require_choice("kind", kind, [name for name in BY_KIND if name not in ("link", *CHOICES)])
        given = LabelledPairs.read(pairs, values, "values", raters, columns)
        ends = Ends.of(features, targets, directed, ids, feature_names, [given.pairs.ids])
        return cls.__new__(cls)._label(ends, given, kind, covariates)

    @classmethod
    def from_triplets(
        cls,
        features: Any,
        triplets: Any,
        kind: str,
        *,
        columns: Sequence[Any] | None = None,
        answer: Any = None,
        true_option: Any = None,
        raters: Any = None,
        ids: Any = None,
        feature_names: Sequence[str] | None = None,
        covariates: Mapping[str, Any] | None = None,
    ) -> Self:
        """Choices among three of N items. The other arguments are as for `PairData`; features may be None.

        Args:
            triplets: (P, 3) ids, as an array or a table. Without an `answer`, a row's order gives it.
            kind: "nearer" for rows of (anchor, nearer, further), or "odd" for (one, another, the odd one).
            columns: the names of a table's three id columns, in that order. It is required unless the table
                has a documented header or none. Columns that no argument names are then ignored.
            answer: (P,) ids of the chosen items or names of their columns, or the name of the column that
                has those. The options may then be in any order, after any anchor.
            true_option: for a boolean `answer`, the option column that True selects.

        Example:
            >>> sca.PairData.from_triplets(None, [("cat", "dog", "eel"), ("eel", "cod", "cat")], "nearer")
            PairData(4 items × 0 columns, 2 triplets, kind='nearer')
        """
        require_choice("kind", kind, CHOICES)
        choice = CHOICES[kind]()
        given = Triplets.read(triplets, choice, columns, answer, true_option, raters)
        if not len(listed := given.ids):
            raise ValueError("There are no triplets.")
        who = read_raters(given.raters, given.source, listed)
        ends = Ends.of(features, None, False, ids, feature_names, [listed])
        rows, width = given.answered(ends.locate(listed), ends.table.ids), len(choice.compares)
        ties = Ties(
            ends.space,
            choice.pairs(rows),
            choice.picks(np.ones(len(rows), np.int8)),
            observation=choice,
            raters=None if who is None else who.codes.repeat(width),
        )
        groups = Groups((ties,), schema=given.schema, raters=who and who.names)
        data = cls.__new__(cls)._assign([ends], groups, covariates)
        data.kind = kind
        return data

    @classmethod
    def from_links(
        cls,
        features: Any,
        links: Any,
        non_links_per_link: NonLinks = None,
        seed: int = 0,
        *,
        drop_unknown: bool = False,
        ids: Any = None,
        feature_names: Sequence[str] | None = None,
        directed: bool = False,
        covariates: Mapping[str, Any] | None = None,
        targets: Any = None,
        unobserved: Any = None,
        columns: Sequence[Any] | None = None,
    ) -> Self:
        """Label `links` 1, and the other pairs 0: all of them, or in a large network a uniform sample.

        Args:
            features: (N, D) or None, as for `PairData`, as are the keywords that it shares.
            links: (L, 2) ids, a table of edges, a (2, L) `edge_index` or an (N, N) adjacency matrix. Repeated
                links merge, as do reversed ones unless `directed`, and self-links drop, with one warning.
                A blank cell of a matrix, or a blank answer in a table, is unobserved.
            non_links_per_link: how many non-links to sample, or "all"; `non_link_rate` is set to match. The
                default is all up to 100,000 pairs, and ten beyond. An unsampled non-link is still known.
            drop_unknown: drop links to ids that are not in `features`, where the default is an error.
            unobserved: pairs, in the same forms, that are neither links nor non-links. None is sampled.
            columns: the names of the source and the target column, in a table of edges.

        Example:
            >>> people = pd.DataFrame({"age": [34, 29, 51]}, index=["ana", "bo", "cy"])
            >>> sca.PairData.from_links(people, [("ana", "bo")], directed=True)
            PairData(3 items × 1 columns, 6 directed pairs, 1 links, non_link_rate=1)
        """
        listed = Listed(links, "links", two_mode=targets is not None, columns=columns)
        unseen = listed.read_unobserved(unobserved)
        if features is None and ids is None:
            ids = listed.ids
        ends = Ends.of(features, targets, directed, ids, feature_names, [listed.pairs, unseen.pairs])
        hint_at_stack(listed.pair_table.get_other_columns())
        ties = read_ties(listed, unseen, ends, drop_unknown)
        ties = with_non_links(
            ties, non_link_rate(non_links_per_link, [ties], [ties]), np.random.default_rng(seed)
        )
        return cls.__new__(cls)._assign([ends], Groups((ties,), schema=listed.schema), covariates)

    @classmethod
    def _from_groups(cls, given: Given, features: Any, per_link: NonLinks, seed: int, **options: Any) -> Self:
        groups, ends, is_gathered = given.groups(features, per_link, seed, options)
        data = cls.__new__(cls)._assign(ends, groups, options["covariates"])
        data._is_gathered = is_gathered
        return data

    @classmethod
    def from_layers(
        cls,
        features: Any,
        links: Any,
        non_links_per_link: NonLinks = None,
        seed: int = 0,
        *,
        layer: Any = None,
        unobserved: Any = None,
        kind: str = "link",
        drop_unknown: bool = False,
        ids: Any = None,
        feature_names: Sequence[str] | None = None,
        directed: bool = False,
        covariates: Mapping[str, Any] | None = None,
        targets: Any = None,
        columns: Sequence[Any] | None = None,
    ) -> Self:
        """Several relations on the same N items. The other arguments are as for `from_links`.

        The data have `layers`, their names; `layer`, that of each pair; and `only(name)`. A split by pair
        holds a pair out of one layer at a time.

        Args:
            links: a dict with each layer's list of links, matrix or graph; or one table of edges.
            layer: that table's column of layers, if it is not headed "layer".
            unobserved: a dict of pairs by layer, a table with the same column, or pairs that all lack.
            kind: only "link".

        Example:
            >>> data = sca.PairData.from_layers(None, {"advice": [(1, 2)], "lunch": [(1, 2), (2, 3)]})
            >>> data.only("lunch")
            PairData(3 items × 0 columns, 3 pairs, 2 links, non_link_rate=1)
        """
        require_links(kind)
        options: dict[str, Any] = dict(
            drop_unknown=drop_unknown, ids=ids, feature_names=feature_names, directed=directed
        )
        options |= dict(covariates=covariates, targets=targets)
        given = Given.read("layer", links, unobserved, layer, Timing(), columns)
        return cls._from_groups(given, features, non_links_per_link, seed, **options)

    @classmethod
    def from_waves(
        cls,
        features: Any,
        links: Any,
        non_links_per_link: NonLinks = None,
        seed: int = 0,
        *,
        time: Any = None,
        period: Any = None,
        order: Sequence[Any] | None = None,
        date_order: Literal["dmy", "mdy"] | None = None,
        evenly_spaced: bool = False,
        unobserved: Any = None,
        kind: str = "link",
        drop_unknown: bool = False,
        ids: Any = None,
        feature_names: Sequence[str] | None = None,
        directed: bool = False,
        covariates: Mapping[str, Any] | None = None,
        targets: Any = None,
        columns: Sequence[Any] | None = None,
    ) -> Self:
        """One relation at several times, as `from_layers`. Splits and folds hold out the last waves.

        Args:
            features: one table; or a dict with a DataFrame for each wave, of the items that were present
                and their features then. A wave is predicted from the features that were known before it.
            links: a dict whose keys are numbers, dates or names; or one table of edges or timed events.
            time: that table's column of times, if it is not headed "time", "wave", "date" or "year".
            period: the length of a wave, for events: such as "1h", "7D", "W", "M", "3M" or "Y", for dates;
                or a number in the column's own units.
            order: the waves from first to last, where their names do not tell, as with "pre" and "post".
            date_order: for dates such as 03/01/2021, where no other cell shows which is the month.
            evenly_spaced: count each wave as one step after the one before, whatever time has elapsed.
                Without it, unequal intervals and periods with no event are an error.

        Example:
            >>> days = ["2024-01-02", "2024-01-30", "2024-02-27"]
            >>> calls = pd.DataFrame({"source": [1, 2, 1], "target": [2, 3, 3], "date": days})
            >>> sca.PairData.from_waves(None, calls, period="M").layers.astype(str).tolist()
            ['2024-01', '2024-02']
        """
        require_links(kind)
        options: dict[str, Any] = dict(
            drop_unknown=drop_unknown, ids=ids, feature_names=feature_names, directed=directed
        )
        options |= dict(covariates=covariates, targets=targets)
        if date_order is not None:
            require_choice("date_order", date_order, ["dmy", "mdy"])
        timing = Timing(period, order, None if date_order is None else date_order == "dmy", evenly_spaced)
        given = Given.read("wave", links, unobserved, time, timing, columns)
        return cls._from_groups(given, features, non_links_per_link, seed, **options)

    @classmethod
    def from_networkx(
        cls,
        graph: Any,
        non_links_per_link: NonLinks = None,
        seed: int = 0,
        *,
        attributes: Sequence[str] | None = None,
        directed: bool = False,
        covariates: Mapping[str, Any] | None = None,
        unobserved: Any = None,
        two_mode: bool | None = None,
    ) -> Self:
        """As `from_links`, with a graph's N nodes as ids and their `attributes` as columns.

        Args:
            attributes: by default all of them, but for names, and a program's layout and bookkeeping.
            two_mode: whether nodes whose `bipartite` is 1 are targets. By default they are if every edge
                joins the two sides, unless you pass `directed` or `covariates`.

        Example:
            >>> import networkx as nx
            >>> sca.PairData.from_networkx(nx.florentine_families_graph())
            PairData(15 items × 0 columns, 105 pairs, 20 links, non_link_rate=1)
        """
        nodes, targets = node_table(graph, attributes), None
        nodes = own_features(nodes) if attributes is None else nodes
        if (is_target := modes(graph, two_mode, not directed and covariates is None)) is None:
            check_direction(graph, directed)
            edges = edge_table(graph if directed else graph.to_undirected(as_view=True))
        else:
            nodes, targets = by_mode(nodes, is_target)
            edges = items_first(edge_table(graph), nodes.index)
        return cls.from_links(
            nodes,
            edges,
            non_links_per_link,
            seed,
            directed=directed,
            covariates=covariates,
            targets=targets,
            unobserved=unobserved,
            columns=ENDPOINT_HEADERS[0],
        )

    @property
    def space(self) -> PairSpace:
        """Every pair that these items could form; `space.count` is their number."""
        return self._ends.space

    @property
    def directed(self) -> bool:
        """Whether (a, b) and (b, a) are different pairs."""
        return self.space.directed

    @property
    def features(self) -> Any:
        """The (N, D) table of items. Both sides of a split keep all of it."""
        return self._ends.table.content

    @property
    def feature_names(self) -> list[str]:
        """The (D,) names of the table's columns."""
        return list(self._ends.table.columns)

    @property
    def ids(self) -> pd.Index:
        """The (N,) ids of the table's rows."""
        return self._ends.table.ids

    @property
    def targets(self) -> Any:
        """The table of T targets, or None."""
        return self._ends.targets.content if self._ends.targets else None

    @property
    def target_ids(self) -> pd.Index | None:
        """The (T,) ids of the targets, or None."""
        return self._ends.targets.ids if self._ends.targets else None

    @property
    def pairs(self) -> np.ndarray:
        """The (P, 2) ids of the pairs; or the (P, 3) of triplets, in the order that gives each answer."""
        return self._ends.pair_ids(self._pairs)

    @property
    def rater(self) -> pd.Index | None:
        """The (P,) names of who gave each answer, or None."""
        names = self._groups.raters
        return None if names is None else names[self._groups[0].judgements[2]].rename("rater")

    @property
    def layers(self) -> pd.Index:
        """The names of the layers or waves, in order; empty for a single network."""
        return self._groups.names

    @property
    def layer(self) -> pd.Index | None:
        """The (P,) names of each pair's layer or wave; None for a single network."""
        return self._groups.names_of(self._group)

    @property
    def _group(self) -> np.ndarray:
        return np.repeat(np.arange(len(self._groups)), self._sizes)

    @property
    def _sizes(self) -> list[int]:
        return [len(ties.judgements[1]) for ties in self._groups.ties]

    def only(self, name: Any) -> Self:
        """One layer or wave as a single network, with that wave's own features.

        A fit to all of them still knows which one it is, and predicts a wave from the features before it.
        """
        if (group := self._groups.find(name)) is None or group >= len(self._groups):
            noun = self._groups.noun or "layer"
            raise ValueError(f"There is no {noun} {name!r}; they are {some(self.layers, 12) or 'none'}.")
        data = copy(self)._hold(
            Groups((self._groups[group],), schema=self._groups.schema), self.layers[[group]]
        )
        if self._ends_by_wave:
            data._forecast_ends, data._ends_by_group = self._ends_by_group.get(group, self._ends), {}
            data._ends = self._ends_by_wave[list(self._calendar).index(self.layers[group])]
        return data

    def _with_forecast_features(self) -> Self:
        """Return these pairs with the features that a fit to waves may read: those before their wave."""
        data = copy(self)
        data._ends = self._forecast_ends or self._ends
        return data

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        tables = {"items": self._ends.table, "targets": self._ends.targets}
        parts = [f"{len(t.ids):,} {name} × {len(t.columns):,} columns" for name, t in tables.items() if t]
        parts.append(f"{len(self):,} {'directed ' * self.directed}{self._groups[0].observation.row_noun}s")
        if self.kind == "link":
            parts.append(f"{self.labels.sum():,} links, non_link_rate={self.non_link_rate:.3g}")
        else:
            parts.append(f"kind={self.kind!r}")
        if self.rater is not None:
            parts.append(f"{self.rater.nunique():,} raters")
        if self._covariates:
            parts.append(f"covariates {some(list(self._covariates))}")
        if self._groups.noun:
            parts.append(f"{self._groups.noun}s {some(self.layers, 8)}")
        return f"PairData({', '.join(parts)})"

    def sample(self, n_pairs: int, seed: int = 0) -> Self:
        """A uniform sample of `n_pairs` of the P pairs, with the same items and `non_link_rate`."""
        require_count("n_pairs", n_pairs)
        if n_pairs > len(self):
            raise ValueError(f"Cannot sample {n_pairs:,} of {len(self):,} pairs.")
        chosen = np.zeros(len(self), bool)
        chosen[np.random.default_rng(seed).choice(len(self), n_pairs, replace=False)] = True
        return self._take(Side(chosen, n_pairs / len(self)), "sample")

    def split(
        self,
        test_size: float = 0.2,
        by: By | None = None,
        held_out: Literal["either", "both"] = "either",
        seed: int = 0,
    ) -> tuple[Self, Self]:
        """Split into (train, test).

        Of layers, a pair is held out of one at a time. Of waves, the last ones are held out, at least one.

        Args:
            test_size: a fraction or a count, of whatever `by` names.
            by: "pair" or "question" keeps all answers about one pair or triplet on the same side. "trial"
                holds out single answers, and "rater" all of a person's. "item" tests on items that have no
                training row; targets count as items. The default is "trial" for triplets and for data with
                raters, and otherwise "pair".
            held_out: with `by="item"`, whether "either" end of a test row is held out, or "both", which for
                a triplet is all three. "both" discards rows with ends on each side.

        Example:
            >>> train, test = sca.datasets.make_multiplex(n_people=40).data.split(0.2)
            >>> len(train), len(test)
            (624, 156)
        """
        if self._groups.in_time:
            return self._in_time(*wave_cuts(len(self.layers), test_size, by))
        train, test = self._splitter(by, held_out).once(test_size, np.random.default_rng(seed))
        return self._take(train, "training set"), self._take(test, "test set")

    def folds(
        self,
        n: int = 5,
        by: By | None = None,
        seed: int = 0,
        *,
        held_out: Literal["either", "both"] = "either",
    ) -> list[tuple[Self, Self]]:
        """`n` splits as (train, test), in which each of whatever `by` names is held out once.

        By pair, each fold has an equal share of the links. `by` and `held_out` are as for `split`.
        Of waves, each of the last `n` is a test, with all the waves before it as its training set.
        """
        if self._groups.in_time:
            return [self._in_time(first, first + 1) for first in wave_folds(len(self.layers), n, by)]
        sides = self._splitter(by, held_out).folds(n, self.labels > 0, np.random.default_rng(seed))
        return [(self._take(train, "training set"), self._take(test, "test set")) for train, test in sides]

    def _splitter(self, by: str | None, held_out: str) -> Splitter:
        return Splitter(self._groups, self._pairs, by, held_out, self._group)

    def _in_time(self, first: int, stop: int) -> tuple[Self, Self]:
        """The waves before `first`, and those from there to `stop`, with the features known then."""
        past, later = self._groups.ties[:first], self._groups.ties[first:stop]
        if self._is_gathered:  # an item that only a held-out wave names was not known before
            named = np.arange(self.space.n_items) >= (self.space.n_sources or self.space.n_items)
            for ties in past:
                named[self.space.rows(np.append(ties.link_keys, ties.unknown))] = True
            past = tuple(ties.keeping(Side(named[ties.pairs].all(axis=1), 1.0, named)) for ties in past)
        train, test = (
            copy(self)._hold(replace(self._groups, ties=ties, names=names), names)
            for ties, names in [(past, self.layers[:first]), (later, self.layers[first:stop])]
        )
        train._ends = test._ends = self._ends_by_group.get(first, self._ends)
        train._ends_by_group = {group: ends for group, ends in self._ends_by_group.items() if group < first}
        test._ends_by_group = {}
        return train, test

    def _take(self, side: Side, name: str) -> Self:
        masks = np.split(side.chosen, np.cumsum(self._sizes))
        kept = tuple(ties.keeping(side._replace(chosen=mask)) for ties, mask in zip(self._groups.ties, masks))
        part = copy(self)._hold(replace(self._groups, ties=kept), self._names)
        part.values = self.values[side.chosen]
        if not len(part) and self.kind in CHOICES:
            raise ValueError(f"The {name} would have no triplet. Change its size or the seed.")
        if is_constant(part.labels) and self.kind not in CHOICES:
            fault = (
                f"one class only ({part.labels.sum():,} links in {len(part):,} pairs)"
                if self.kind == "link"
                else f"one value only, in {len(part):,} pairs"
            )
            raise ValueError(f"The {name} would have {fault}. Change its size or the seed.")
        return part
