"""The table that a fit learns from, and that a prediction is made for: a row per judgement."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sca_bayes.data.items import Items
from sca_bayes.data.layout import Layout
from sca_bayes.observations import Choice, Observation

NEW_RATER = -1


@dataclass(frozen=True, eq=False)
class Rows:
    """Every field but `items` and `choice` is a column. One that is not needed, or not known yet, is None."""

    items: Items
    pairs: np.ndarray  # (P, 2) rows of the items; (P, 3) for a choice
    group: np.ndarray  # the number of the layer or wave; 0 in a single network
    labels: Any = None
    rates: Any = None  # the chance that the pair would be kept as a non-link, relative to as a link
    columns: Any = None  # (P, T) standardised columns of the terms of the row's group; (P, W, T) for a choice
    level_names: pd.Index | None = None  # each row's layer, wave or rater, where a table should show it
    rater: Any = None  # places among the fit's raters. Without it, all rows are a new rater's
    choice: Choice | None = None  # what was asked about each row's three items

    @classmethod
    def of(cls, items: Items, pairs: np.ndarray, group: int, labels: Any = None, rate: float = 1.0) -> "Rows":
        """Pairs of one group."""
        count = len(pairs)
        return cls(items, pairs, np.broadcast_to(group, count), labels, np.broadcast_to(rate, count))

    def __len__(self) -> int:
        return len(self.pairs)

    @property
    def is_query(self) -> bool:
        """False for rows of the fit's own table, which are evaluated exactly as its likelihood has them."""
        return self.items.parent is not None

    @property
    def level(self) -> np.ndarray:
        """Along the parameters' axis of groups. With raters, that has a new one and then each of them."""
        return self.group if self.rater is None else self.rater - NEW_RATER

    @property
    def compared(self) -> "Rows":
        """A row for each of the W pairs that each row needs."""
        return self if self.choice is None else self._pairs_of_choices

    @cached_property
    def _pairs_of_choices(self) -> "Rows":
        assert self.choice is not None
        width = len(self.choice.compares)
        return replace(
            self.take(np.arange(len(self)).repeat(width)),
            pairs=self.choice.pairs(self.pairs),
            labels=None if self.labels is None else self.choice.picks(self.labels),
            columns=None if self.columns is None else self.columns.reshape(width * len(self), -1),
            choice=None,
        )

    @property
    def picked(self) -> "Rows":
        """Of each choice, the pair that was put together."""
        return self if self.choice is None else self.compared.take(slice(0, None, len(self.choice.compares)))

    @cached_property
    def layout(self) -> Layout:
        """Of the pairs that are compared."""
        return Layout.of(self.items, self.pairs, self.level) if self.choice is None else self.compared.layout

    @property
    def touched(self) -> np.ndarray:
        """The sorted rows of the items whose latent variables these rows need."""
        return self.layout.touched

    @property
    def table_pairs(self) -> np.ndarray:
        """(P, 2) rows of the fit's table, with -1 for a new item."""
        return self.items.table_rows[self.pairs]

    @property
    def is_unseen(self) -> np.ndarray:
        """(P, 2): whether each end is in no training pair."""
        return self.items.fitted.seen_places[self.table_pairs] < 0

    def take(self, index: Any, laid_out: bool = False) -> "Rows":
        """With `laid_out`, its layout is cut from this one, which saves imputing and projecting again."""
        names = ("pairs", "group", "labels", "rates", "columns", "level_names", "rater")
        part = replace(self, **{n: c[index] for n in names if (c := getattr(self, n)) is not None})
        if laid_out:
            if self.choice is not None:
                width = len(self.choice.compares)
                first = np.arange(*index.indices(len(self))) if isinstance(index, slice) else index
                index = (width * first[:, None] + np.arange(width)).ravel()
            vars(part.compared)["layout"] = self.layout.take(index)
        return part

    def with_columns(self, columns: np.ndarray | None) -> "Rows":
        """`columns` has a row for each pair that is compared."""
        if columns is not None and self.choice is not None:
            columns = columns.reshape(len(self), len(self.choice.compares), -1)
        rows = replace(self, columns=columns)
        vars(rows.compared)["layout"] = self.layout
        return rows

    @cached_property
    def novel_gaps(self) -> np.ndarray | None:
        """(P, categorical columns): if the ends differ, how many have a label that training never saw."""
        if not any(
            each.novel.any() for each in [self.items.take(self.touched), *self.items.by_group.values()]
        ):
            return None
        ends = self.items.novel[self.pairs.T]
        for group, encoded in self.items.by_group.items():
            ends = np.where(self.group[:, None] == group, encoded.novel[self.pairs.T], ends)
        gaps = (ends[0] != ends[1]) * (ends != 0).sum(axis=0, dtype=np.float32)
        return gaps if gaps.any() else None

    def table(self, columns: Mapping[str, Any]) -> pd.DataFrame:
        """The ids of each row's items, then these columns, then any layer, wave or rater."""
        ids = (self.items.ids[end].infer_objects() for end in self.pairs.T)
        names = {} if self.level_names is None else {self.level_names.name: self.level_names}
        return pd.DataFrame({**dict(zip((self.choice or Observation).ends, ids)), **columns, **names})

    def index(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_frame(self.table({}))
