"""Pairs of rows as single integers, so that no items × items array is ever needed."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sca_bayes.errors import require_memory, setting

_BYTES_PER_PAIR = 64  # two rows, a key and the copies made while sorting


@dataclass(frozen=True)
class PairSpace:
    """Every pair that could be asked about: unordered, ordered, or across two modes.

    With two modes, items are rows 0 to `n_sources` - 1, targets are the rows after them, and a pair is
    always (item, target). A pair's rank is its place in the sorted list of all keys.
    """

    n_items: int
    directed: bool = False
    n_sources: int | None = None

    @property
    def two_mode(self) -> bool:
        return self.n_sources is not None

    @property
    def count(self) -> int:
        if self.n_sources is not None:
            return self.n_sources * (self.n_items - self.n_sources)
        return self.n_items * (self.n_items - 1) // (1 if self.directed else 2)

    def admits(self, rows: np.ndarray) -> np.ndarray:
        """Which of the (P, 2) rows are pairs of this space."""
        first, second = rows[:, 0], rows[:, 1]
        inside = (np.minimum(first, second) >= 0) & (np.maximum(first, second) < self.n_items)
        if self.n_sources is not None:
            return inside & (first < self.n_sources) & (second >= self.n_sources)
        return inside & (first != second)

    def keys(self, rows: np.ndarray) -> np.ndarray:
        """An int64 per pair. Without direction, (a, b) and (b, a) have the same one."""
        first, second = rows[:, 0], rows[:, 1]
        if not (self.directed or self.two_mode):
            first, second = np.minimum(first, second), np.maximum(first, second)
        return first.astype(np.int64) * self.n_items + second

    def rows(self, keys: np.ndarray) -> np.ndarray:
        return np.stack(np.divmod(keys, self.n_items), axis=1)

    def keys_by_rank(self, ranks: np.ndarray) -> np.ndarray:
        ranks = np.asarray(ranks, dtype=np.int64)
        if self.n_sources is not None:
            source, place = np.divmod(ranks, self.n_items - self.n_sources)
            target = place + self.n_sources
        elif self.directed:
            source, place = np.divmod(ranks, self.n_items - 1)
            target = place + (place >= source)
        else:
            starts = self._unordered_start(np.arange(self.n_items, dtype=np.int64))
            source = np.searchsorted(starts, ranks, side="right") - 1
            target = ranks - starts[source] + source + 1
        return source * self.n_items + target

    def sample(self, excluded_sorted_keys: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Sorted keys of `count` distinct pairs, uniform over those that are not excluded."""
        require_memory(
            count * _BYTES_PER_PAIR,
            f"{count:,} non-links among {self.n_items:,} items",
            "Sample fewer, for example with "
            + setting("non_links_per_link", 10)
            + "; predictions are corrected for the sampling.",
        )
        excluded = self.ranks(excluded_sorted_keys)
        chosen = np.sort(rng.choice(self.count - len(excluded), count, replace=False, shuffle=False))
        # The i-th free pair comes after every excluded one that has at most i free pairs before it.
        skipped = np.searchsorted(excluded - np.arange(len(excluded)), chosen, side="right")
        return self.keys_by_rank(chosen + skipped)

    def every(self) -> np.ndarray:
        """All the (count, 2) pairs, in order of rank."""
        return self.rows(self.keys_by_rank(np.arange(self.count)))

    def shares_by_end(self, pairs: np.ndarray, present: np.ndarray | None = None) -> np.ndarray:
        """(2, N): the part of each item's possible pairs that these are, as their source and their target."""
        counts = np.array([np.bincount(end, minlength=self.n_items) for end in pairs.T])
        among = self if present is None else self.among(present)
        if not self.directed:
            counts[:] = counts.sum(axis=0)
        if self.n_sources is None or among.n_sources is None:
            return counts / (among.n_items - 1)
        is_source = np.arange(self.n_items) < self.n_sources
        return counts / np.where(is_source, among.n_items - among.n_sources, among.n_sources)

    def among(self, present: np.ndarray) -> "PairSpace":
        """The pairs of the items in an (N,) mask."""
        n_sources = None if self.n_sources is None else int(present[: self.n_sources].sum())
        return PairSpace(int(present.sum()), self.directed, n_sources)

    def ranks(self, keys: np.ndarray) -> np.ndarray:
        source, target = np.divmod(np.asarray(keys, dtype=np.int64), self.n_items)
        if self.n_sources is not None:
            return source * (self.n_items - self.n_sources) + target - self.n_sources
        if self.directed:
            return source * (self.n_items - 1) + target - (target > source)
        return self._unordered_start(source) + target - source - 1

    def _unordered_start(self, source: np.ndarray) -> np.ndarray:
        return source * self.n_items - source * (source + 1) // 2


def distinct(keys: np.ndarray) -> np.ndarray:
    """Sorted distinct keys. Many times faster than np.unique, which hashes integers."""
    keys = np.sort(keys, axis=None)
    return keys[np.append(True, keys[1:] != keys[:-1])] if len(keys) else keys


def spaced(pool: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` of them, evenly spread."""
    return pool[np.linspace(0, len(pool) - 1, min(count, len(pool))).astype(int)]


def concatenate_ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The `sizes[i]` integers from each `starts[i]`, one range after another."""
    return np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())


def contains(sorted_keys: np.ndarray, keys: np.ndarray) -> np.ndarray:
    return look_up_keys(sorted_keys, keys) >= 0


def look_up_keys(sorted_keys: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Each key's first place, or -1."""
    if len(sorted_keys) == 0:
        return np.full(len(keys), -1)
    places = np.minimum(np.searchsorted(sorted_keys, keys), len(sorted_keys) - 1)
    return np.where(sorted_keys[places] == keys, places, -1)


def compact(rows: np.ndarray, n_items: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct items of some pairs, and the pairs as places among those."""
    if rows.size < n_items:
        touched = distinct(rows)
        return touched, np.searchsorted(touched, rows).astype(np.int32)
    is_touched = np.zeros(n_items, dtype=bool)
    is_touched[rows] = True
    return np.flatnonzero(is_touched), (np.cumsum(is_touched, dtype=np.int32) - np.int32(1))[rows]


def each_value(numbers: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each of a few small numbers that occurs, with its places."""
    for value in np.flatnonzero(np.bincount(numbers)).tolist():
        yield value, np.flatnonzero(numbers == value)
