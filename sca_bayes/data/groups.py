"""The networks that one fit is about: a single one, several layers, or several waves.

A row's `group` is the number of its network. This is the only place that knows how the three kinds differ.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from sca_bayes.data.pairs import distinct
from sca_bayes.data.read.schema import Schema
from sca_bayes.data.read.times import Timing
from sca_bayes.data.ties import Ties
from sca_bayes.errors import setting, some

COMMON = -1  # along the parameters' axis of groups: what layers or waves share, or the single network
_MEMORY = 6  # earlier waves that a wave reads, so that the work stays in proportion to the waves
_FURTHEST = 100  # waves beyond the last; a later time is taken for a slip


@dataclass(frozen=True, eq=False)
class Groups:
    """Waves that are still to come are numbered on from the last."""

    ties: tuple[Ties, ...]
    names: pd.Index = field(default_factory=lambda: pd.Index([]))  # its name is "layer", "wave" or None
    schema: Schema = field(default_factory=Schema)  # of the training table
    raters: pd.Index | None = None  # who judged a single network

    @property
    def noun(self) -> str | None:
        return self.names.name

    @property
    def in_time(self) -> bool:
        """Whether a group is predicted from the earlier ones, and so never from itself."""
        return self.noun == "wave"

    def __len__(self) -> int:
        return len(self.ties)

    def __getitem__(self, group: int) -> Ties:
        return self.ties[group] if group < len(self) else self._to_come

    @cached_property
    def _to_come(self) -> Ties:
        last = self.ties[-1]
        return Ties(last.space, last.pairs[:0], last.labels[:0], present=last.present)

    def latest(self, group: int) -> Ties:
        """The group's own ties, or for a wave to come, the last wave's."""
        return self.ties[min(group, len(self) - 1)]

    def earlier(self, group: int) -> tuple[Ties, ...]:
        return self.ties[:group][-_MEMORY:] if self.in_time else ()

    def others(self, group: int) -> dict[Any, Ties]:
        """The other layers, by name."""
        named = zip(() if self.in_time else self.names, self.ties)
        return {name: ties for number, (name, ties) in enumerate(named) if number != group}

    def read_by(self, group: int) -> Ties | None:
        """The network that the group's graph terms read: its own, or the wave before."""
        return next(reversed(self.earlier(group)), None) if self.in_time else self.ties[group]

    def tied_elsewhere(self, group: int) -> np.ndarray:
        """Sorted keys of the pairs that are links in another layer, or in an earlier wave."""
        sources = [*self.earlier(group), *self.others(group).values()]
        return distinct(np.concatenate([np.empty(0, np.int64), *(ties.link_keys for ties in sources)]))

    @cached_property
    def link_keys(self) -> np.ndarray:
        """Of the pairs that are tied in any group."""
        return distinct(np.concatenate([ties.link_keys for ties in self.ties]))

    def followed_by(self, ties: Ties) -> Self:
        return replace(self, ties=(*self.ties, ties))

    def changed(self, group: int, ties: Ties) -> Self:
        return replace(self, ties=(*self.ties[:group], ties, *self.ties[group + 1 :]))

    @property
    def n_levels(self) -> int:
        """Along the parameters' axis of groups: each group, any next wave, and then what they share."""
        return len(self) + self.in_time + (self.noun is not None)

    @property
    def sharing_terms(self) -> list[list[int]]:
        """The sets of groups that have the same terms and coefficients. The first wave has no history."""
        every = list(range(len(self)))
        return [every[:1], every[1:]] if self.in_time else [[group] for group in every]

    @property
    def usual(self) -> list[int]:
        """What a question that names no group is about: every layer, or the next wave."""
        return [len(self)] if self.in_time else list(range(len(self)))

    def one(self, name: Any) -> int:
        """The number of the group that `layer=name` asks for, which may be None or a wave to come."""
        if name is None:
            if len(self.usual) > 1:
                raise ValueError("Choose a layer with " + setting("layer") + f": {some(self.names, 12)}.")
            return self.usual[0]
        if self.noun is None:
            raise ValueError(setting("layer") + " is for a fit to layers or waves, and this is not one.")
        if not pd.api.types.is_hashable(name):
            raise TypeError(f"This takes one {self.noun}, and not {name!r}. Ask about each in turn.")
        if (group := self.find(name)) is None:
            raise ValueError(
                f"There is no {self.noun} {name!r}; they are {some(self.names, 12)}."
                + self.describe_later_waves()
            )
        return group

    def describe_later_waves(self) -> str:
        """Return the end of a message about a wave that `find` cannot locate."""
        if not self.in_time:
            return ""
        return (
            " A later wave must lie a whole number of equal intervals after the last; otherwise give the "
            "number of waves ahead with " + setting("steps", text="forecast(pairs, steps)") + "."
        )

    def find(self, name: Any, calendar: pd.Index | None = None) -> int | None:
        """A later wave is located by its time, or by its index in a `calendar` of waves that it is in.

        The calendar decides if these waves are a run of its own, or if their names tell no time.
        """
        if (place := int(Timing().find(self.names, [name])[0])) >= 0:
            return place
        if not self.in_time:
            return None
        steps = Timing().steps_beyond(self.names, name)
        if calendar is not None:
            shared = np.flatnonzero(Timing().find(self.names, list(calendar)) >= 0)
            if steps is None or (len(shared) == len(self) and np.ptp(shared) == len(self) - 1):
                steps = list(calendar).index(name) - int(shared.max(initial=-1))
        return len(self) - 1 + steps if steps is not None and 0 < steps <= _FURTHEST else None

    def repeated(self, name: Any, count: int) -> pd.Index | None:
        """A column that names the group that was asked for, so that a table of answers can be asked about."""
        return None if name is None else pd.Index([name], name=self.noun, tupleize_cols=False).repeat(count)

    def names_of(self, group: np.ndarray) -> pd.Index | None:
        return None if self.noun is None else self.names[group]
