"""Which rows train and which test."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, Literal

import numpy as np
import pandas as pd

from sca_bayes.data.groups import Groups
from sca_bayes.data.pairs import PairSpace, distinct
from sca_bayes.data.ties import Side
from sca_bayes.errors import DataWarning, require_choice, require_count, setting, warn
from sca_bayes.observations import Observation

By = Literal["pair", "question", "trial", "rater", "item"]


def questions(space: PairSpace, ends: np.ndarray, observation: Observation) -> np.ndarray:
    """For (P, 2) or (P, 3) rows of items, a key that is the same wherever the same pairs are on offer."""
    first, *others = (space.keys(ends[:, pair]) for pair in observation.compares)
    return sum(map(pd.util.hash_array, others), pd.util.hash_array(first)) if others else first


class Splitter:
    """Holds out units: questions, trials, raters, or the items that are in some row."""

    def __init__(self, groups: Groups, rows: np.ndarray, by: str | None, held_out: str, group: Any) -> None:
        """A pair is a question of its own in each of its groups."""
        ties = groups[0]
        by = ("trial" if ties.is_judged else "pair") if by is None else by
        require_choice("by", by, ["pair", "question", "trial", "rater", "item"])
        require_choice("held_out", held_out, ["either", "both"])
        if by != "item" and held_out == "both":
            raise ValueError('held_out="both" is for a split by item; add by="item".')
        self._by, self._held_out = by, held_out
        if by == "item":
            paired = self._paired = np.bincount(rows.ravel(), minlength=ties.space.n_items) > 0
            self._units, self._total = (np.cumsum(paired) - 1)[rows], int(paired.sum())
            return
        if by == "rater":
            if (keys := ties.judgements[2]) is None:
                raise ValueError(
                    'by="rater" needs to know who judged; make the data with ' + setting("raters") + "."
                )
        elif by == "trial" and not ties.rest:
            keys = np.arange(len(rows))
        else:
            keys = questions(ties.space, rows, ties.observation)
            keys = keys + group * ties.space.n_items**2 if groups.noun else keys
        unique = distinct(keys)
        self._units, self._total = np.searchsorted(unique, keys), len(unique)

    def once(self, size: float, rng: np.random.Generator) -> tuple[Side, Side]:
        count = int(size) if isinstance(size, Integral) else round(size * self._total)
        if not 0 < count < self._total:
            raise ValueError(
                setting("test_size", size) + f" holds out {count:,} of {self._total:,}; both sides need some."
            )
        return self._sides(rng.permutation(self._total) < count)

    def folds(self, n: int, linked: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[Side, Side]]:
        """Units are dealt to the folds in turn, linked pairs together, so that each gets its share."""
        require_count("The number of folds", n, minimum=2)
        if n > self._total:
            raise ValueError(f"Cannot make {n:,} folds of {self._total:,} {self._by}s.")
        order = rng.permutation(self._total)
        if self._by != "item":
            has_link = np.bincount(self._units, linked, self._total) > 0
            order = order[np.argsort(has_link[order], kind="stable")]
        fold = np.empty(self._total, dtype=np.int64)
        fold[order] = np.arange(self._total) % n
        return (self._sides(fold == number) for number in range(n))

    def _sides(self, held: np.ndarray) -> tuple[Side, Side]:
        if self._by != "item":
            test, share = held[self._units], float(held.mean())
            return Side(~test, 1 - share), Side(test, share, is_last=True)
        ends, included = held[self._units], ~self._paired
        included[self._paired] = ~held
        train = Side(~ends.any(axis=1), 1.0, included)
        if self._held_out == "either":
            return train, Side(ends.any(axis=1), 1.0, touching=~included)
        return train, Side(ends.all(axis=1), 1.0, ~included)


def wave_cuts(total: int, size: float, by: str | None) -> tuple[int, int]:
    """Where the held-out waves begin and end."""
    _require_by_time(by)
    count = int(size) if isinstance(size, Integral) else max(round(size * total), 1)
    if not (size > 0 and count <= total - 2):
        raise ValueError(
            setting("test_size", size) + f" holds out {count} of {total} waves; training needs two."
        )
    return total - count, total


def wave_folds(total: int, n: int, by: str | None) -> range:
    """The waves to hold out in turn."""
    _require_by_time(by)
    require_count("The number of folds", n)
    if total < 3:
        raise ValueError(f"Folds need three waves, two to learn from and one to test; there are {total}.")
    if n > total - 2:
        warn(f"{total} waves allow {total - 2} folds, not {n}, since training needs two.", DataWarning)
    return range(max(total - n, 2), total)


def _require_by_time(by: str | None) -> None:
    if by not in ("pair", None):
        raise ValueError(f"Waves are split by time; leave out by={by!r}.")
