"""What a term may know about the pairs that it is asked about."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from sca_bayes.data.graph import Graph, row_products
from sca_bayes.data.groups import Groups
from sca_bayes.data.items import Items
from sca_bayes.data.pairs import compact
from sca_bayes.data.ties import Ties
from sca_bayes.errors import some


@dataclass(frozen=True, eq=False)
class Pairs:
    """P pairs, each from a source to a target. Without direction the two come in a fixed order.

    Attributes:
        rows: (P, 2) rows of `graph`, for a term that uses it.
        items: the encoded items. This and the other members that the manual does not show are for built-in
            terms, and may change.
    """

    items: Items
    groups: Groups
    group: int
    ends: np.ndarray  # (P, 2) rows of `items`
    rows: np.ndarray  # the same, in the fit's table, with -1 for a new item
    _graph: Graph | None = None

    @classmethod
    def of(cls, items: Items, groups: Groups, group: int, ends: np.ndarray) -> Self:
        """From (P, 2) rows of the items."""
        items = items.in_group(group)
        rows = ends if items.parent is None else items.table_rows[ends]
        if not (items.space.directed or items.space.two_mode):
            # By the fit's own rows, with new items last, so that a term cannot tell (a, b) from (b, a).
            place = np.where(rows < 0, len(items.fitted.ids) + ends, rows)
            if (is_reversed := place[:, :1] > place[:, 1:]).any():
                ends, rows = (np.where(is_reversed, each[:, ::-1], each) for each in (ends, rows))
        return cls(items, groups, group, ends, rows)

    @classmethod
    def in_training(cls, items: Items, groups: Groups, group: int) -> Self:
        """The pairs that the user gave for one group."""
        return cls.of(items, groups, group, groups[group].pairs)

    def take(self, index: Any, graph: Graph | None = None) -> Self:
        """Some of them, reading `graph` if one is given."""
        return replace(self, ends=self.ends[index], rows=self.rows[index], _graph=graph or self._graph)

    def without_imputations(self) -> Self:
        """The same pairs, with the missing values that their items were given with."""
        items, ends = self.items, self.ends
        while items.source is not None and items.source_rows is not None:
            ends = items.source_rows[ends]
            items = items.source
        return replace(self, items=items, ends=ends)

    def others(self, rows: np.ndarray) -> Self:
        """Other pairs of the fit's table, in the same group and graph."""
        return replace(self.of(self.items.fitted, self.groups, self.group, rows), _graph=self._graph)

    def blind_to_own_links(self) -> Iterator[tuple[np.ndarray, Self]]:
        """Parts of them, with their places, each reading a graph that has no link between any pair's ends."""
        parts: Any = [(np.arange(len(self)), self.read.graph)]
        if self.read is self.ties:
            parts = self.ties.cross_fitted(self.rows, len(self.items.seen))
        return ((index, self.take(index, graph)) for index, graph in parts)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def directed(self) -> bool:
        """Whether (a, b) and (b, a) are different pairs."""
        return self.items.space.directed

    @property
    def two_mode(self) -> bool:
        """Whether sources and targets come from different tables."""
        return self.items.space.two_mode

    @property
    def ties(self) -> Ties:
        """What is known of the pairs' own network."""
        return self.groups[self.group]

    @property
    def read(self) -> Ties:
        """The network that graph terms read: the pairs' own, or the wave before."""
        return self.groups.read_by(self.group) or self.ties

    @property
    def earlier(self) -> tuple[Ties, ...]:
        """The waves before theirs."""
        return self.groups.earlier(self.group)

    @cached_property
    def _touched(self) -> tuple[Any, np.ndarray]:
        touched, ends = compact(self.ends, len(self.items.ids))
        return self.items.values[touched], ends.T

    def ids(self) -> tuple[pd.Index, pd.Index]:
        """The (P,) ids of the sources, and those of the targets."""
        return self.items.ids[self.ends[:, 0]], self.items.ids[self.ends[:, 1]]

    def feature(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """One of your columns, (P,) for the sources and (P,) for the targets, in your units.

        A blank is NaN or None, as is a label that training never saw. Across two modes, only the end
        whose table has the column is meaningful.
        """
        encoder, (values, ends) = self.items.encoder, self._touched
        if name not in encoder.groups:
            raise ValueError(f"There is no column {name!r}. The columns are {some(encoder.columns, 10)}.")
        source, target = encoder.decode(values, name)[ends]
        return source, target

    def encoded(self, columns: list[int], directions: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """(P, columns) of the encoded features, or of a wide table's leading directions, for each end."""
        values, ends = self._touched
        chosen = (self.items.summarise if directions else self.items.fill_missing)(values)[:, columns]
        source, target = (chosen.toarray() if hasattr(chosen, "toarray") else chosen)[ends]
        return source, target

    def cosines(self) -> np.ndarray:
        """(P,) between the ends' `Items.weighted` rows."""
        values, ends = self._touched
        return row_products(rows := self.items.weighted(values), rows, ends.T)

    @property
    def covariates(self) -> list[str]:
        """The names of the data's covariates."""
        return list(self.items.fitted.covariates)

    def covariate(self, name: str) -> np.ndarray:
        """(P,) values of one of the data's `covariates`; NaN where there is none. Wild cells are tamed."""
        if name not in self.covariates:
            raise ValueError(f"There is no covariate {name!r}. The data have {self.covariates}.")
        return self.items.covariate(name, self.ends)

    @property
    def graph(self) -> Graph:
        """The training links, less any between the ends of these pairs: `neighbours`, `arcs` and `degree`."""
        if self._graph is None:
            raise ValueError(
                "A term that reads the graph must say so, with `uses_graph = True` in its class."
            )
        return self._graph

    def reverse(self) -> np.ndarray:
        """(P,) training labels of the pairs in the other direction, or NaN where that is not known.

        A pair that was judged several times has their mean.
        """
        if self.graph and not self.directed:
            raise ValueError("Only a directed pair has a reverse; make the data with directed=True.")
        return self.read.values(self.rows[:, ::-1])
