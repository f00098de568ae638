"""What is known of one network: whether each pair is tied, not tied or unknown."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from sca_bayes.data.graph import Graph
from sca_bayes.data.pairs import PairSpace, contains, distinct, look_up_keys, spaced
from sca_bayes.observations import Choice, Link, Observation

_SMALL_GRAPH = 5000  # items up to which more folds are cheap; they leave less of the graph out
_CLEAR = 4  # standard errors
_TRIED_PER_KEPT = 10  # a test set is seldom less than a tenth of the pairs
_FOLDS = {True: 30, False: 10}


class Side(NamedTuple):
    """Of a split."""

    chosen: np.ndarray  # a mask of the judgements
    share: float  # the chance that an unlisted pair among its items belongs to it
    included: np.ndarray | None = None  # a mask of its items, if it lacks some
    touching: np.ndarray | None = None  # a mask of the items of which each of its pairs has one
    is_last: bool = False  # whether its share comes from the other end of the hash than the training side's


@dataclass(frozen=True, eq=False)
class Ties:
    """The listed `pairs` have their `labels`. What the others are depends on where the data came from.

    Of labelled pairs, nothing else is known, and `rest` is 0. Of a list of links, every other pair is a known
    non-link, sampled or not, and `rest` is 1. A split then hides the same share of those as of the listed
    pairs, by a hash. If it hid listed pairs alone, to be unknown would hint at being a link.

    A choice lists the pairs that were on offer, the picked one first and as a tie.
    """

    space: PairSpace
    pairs: np.ndarray  # (P, 2)
    labels: np.ndarray
    non_link_rate: float = 1.0  # at which non-links are listed
    rest: float = 0.0  # the share of the unlisted pairs that are known non-links
    rest_from: float = 0.0  # where that share begins, among the hashes from 0 to 1
    salt: int = 0  # of the hash, so that layers hide different pairs
    unknown: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # sorted keys
    present: np.ndarray | None = None  # (N,), where some items are away
    included: np.ndarray | None = None  # (N,), where a split has held some items out
    touching: np.ndarray | None = None  # (N,), where every pair has one of the held-out items
    # (2, N): the share of an item's pairs that was observed, as source and as target, where some lack many.
    coverage: np.ndarray | None = None
    observation: Observation = field(default_factory=Link)
    raters: np.ndarray | None = None  # (P,) places among the groups' raters

    @property
    def choice(self) -> Choice | None:
        return self.observation if isinstance(self.observation, Choice) else None

    @property
    def is_judged(self) -> bool:
        """Whether these are people's answers to questions, and so no one network."""
        return self.raters is not None or self.choice is not None

    def require_pairs(self, request: str, instead: str) -> None:
        if self.choice is not None:
            raise ValueError(f"{request} is about a network, and triplets do not form one. " + instead)

    @property
    def judgements(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The items, label and rater of each: the listed pairs, or the triplets that they came from."""
        if self.choice is None:
            return self.pairs, self.labels, self.raters
        step = len(self.choice.compares)
        triplets = np.column_stack([self.pairs[::step], self.pairs[1::step, 1]])
        return triplets, self.labels[::step], None if self.raters is None else self.raters[::step]

    def values(self, pairs: np.ndarray) -> np.ndarray:
        """(P,) labels, or NaN where there is none. A pair that was judged several times has their mean."""
        return self._look_up(pairs)

    def is_known(self, pairs: np.ndarray) -> np.ndarray:
        return ~np.isnan(self._look_up(pairs))

    def is_listed(self, pairs: np.ndarray) -> np.ndarray:
        return contains(self._listed[0], self.space.keys(pairs))

    def _look_up(self, pairs: np.ndarray) -> np.ndarray:
        """Row -1 is a new item, whose keys are negative or belong to no pair of the space."""
        keys, (listed, labels) = self.space.keys(pairs), self._listed
        found, is_new = np.full(len(keys), np.nan), (pairs < 0).any(axis=1)
        if self.rest:
            draws = pd.util.hash_array(keys + 1 + self.salt * self.space.n_items**2) >> np.uint64(11)
            draws = draws / 2**53 - self.rest_from
            is_kept = (draws >= 0) & (draws < self.rest) & ~contains(self.unknown, keys)
            if self.touching is not None:
                is_kept &= self.touching[pairs].any(axis=1)
            found[is_kept & self.is_present(pairs) & _both_in(self.included, pairs)] = 0
        places = look_up_keys(listed, keys)
        found[places >= 0] = labels[places[places >= 0]]
        found[is_new] = np.nan
        return found

    @cached_property
    def _order(self) -> tuple[np.ndarray, np.ndarray]:
        """The sorted distinct keys, and each listed pair's place among them."""
        keys = self.space.keys(self.pairs)
        return (listed := distinct(keys)), np.searchsorted(listed, keys)

    @cached_property
    def _listed(self) -> tuple[np.ndarray, np.ndarray]:
        keys, places = self._order
        return keys, np.bincount(places, self.labels) / np.bincount(places)

    @cached_property
    def known_shares(self) -> np.ndarray:
        """(N,): about what share of its pairs as a source is known, for each item. No label has a say."""
        if self.non_link_rate == 1:
            return self.space.shares_by_end(self.space.rows(self._order[0]))[0]
        return np.full(self.space.n_items, self.rest or 1) * (
            1 if self.coverage is None else self.coverage[0]
        )

    def is_present(self, pairs: np.ndarray) -> np.ndarray:
        """Whether both ends are there. Row -1, a new item, is."""
        return _both_in(self.present, pairs)

    @cached_property
    def is_tie(self) -> np.ndarray:
        """For each listed pair."""
        return self.observation.ties(self.labels)

    @cached_property
    def link_keys(self) -> np.ndarray:
        return distinct(self.space.keys(self.pairs[self.is_tie]))

    @property
    def n_often_tied(self) -> int:
        """The pairs that are ties more often than usual. Of many judgements, nearly every pair gets one."""
        places = self._order[1]
        return int((np.bincount(places, self.is_tie) / np.bincount(places) > self.is_tie.mean()).sum())

    @cached_property
    def graph(self) -> Graph:
        return self.graph_of(self.space.rows(self.link_keys))

    def graph_of(self, links: np.ndarray) -> Graph:
        return Graph(links, self.space.n_items, self.space.directed)

    def cross_fitted(self, pairs: np.ndarray, n_seen: int) -> Iterator[tuple[np.ndarray, Graph]]:
        """Parts of `pairs`, each with a graph that has no link between the ends of any of its pairs."""
        links, count = self.space.rows(self.link_keys), _FOLDS[n_seen <= _SMALL_GRAPH]
        unordered = PairSpace(self.space.n_items)
        folds, link_folds = (pd.util.hash_array(unordered.keys(each)) % count for each in (pairs, links))
        for fold in range(count):
            if len(index := np.flatnonzero(folds == fold)):
                yield index, self.graph_of(links[link_folds != fold])

    def some_pairs(self, count: int, links_only: bool = False) -> np.ndarray:
        """Up to `count` listed pairs, the same ones every time."""
        pool = np.flatnonzero(self.is_tie) if links_only else np.arange(len(self.labels))
        return self.pairs[spaced(pool, count)]

    def weighted_sample(self, count: int, among: Any = True) -> tuple[np.ndarray, np.ndarray]:
        """Up to `count` listed ties and as many others, with weights that make them stand for the network."""
        rng, chosen, weights = np.random.default_rng(0), [], []
        for is_tie, rate in ((True, 1.0), (False, self.non_link_rate)):
            pool = np.flatnonzero(among & (self.is_tie == is_tie))
            chosen.append(rng.choice(pool, size := min(len(pool), count), replace=False))
            weights.append(np.full(size, len(pool) / max(size, 1) / rate))
        weight = np.concatenate(weights)
        return self.pairs[np.concatenate(chosen)], weight / weight.sum()

    @cached_property
    def derived(self) -> dict[Any, Any]:
        """Where terms keep what they work out once for the observed network."""
        return {}

    def relabelled(self, labels: np.ndarray) -> Self:
        """The same pairs in a simulated network."""
        other = replace(self, labels=labels)
        vars(other).update(_order=self._order, derived=self.derived)
        return other

    def keeping(self, side: Side) -> Self:
        """One side of a split."""
        chosen = side.chosen.repeat(len(self.observation.compares))
        hidden = self.space.keys(self.pairs[~chosen]) if self.rest else self.unknown
        return replace(
            self,
            pairs=self.pairs[chosen],
            labels=self.labels[chosen],
            raters=None if self.raters is None else self.raters[chosen],
            rest=self.rest * side.share,
            rest_from=self.rest_from + side.is_last * self.rest * (1 - side.share),
            unknown=distinct(np.append(self.unknown, hidden)),
            included=_in_both(self.included, side.included),
            touching=_in_both(self.touching, side.touching),
        )

    def all_known(self, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Pairs, labels and weights that stand for all the links and non-links, listed or not.

        Of the unlisted ones there are up to `most`, and each has the weight 1 if that is all of them.
        """
        if not self.rest:
            return self.pairs, self.labels, np.where(self.labels, 1, 1 / self.non_link_rate)
        rng, count = np.random.default_rng(0), self.space.count
        tried = min(count, _TRIED_PER_KEPT * most)
        ranks = np.arange(count) if tried == count else distinct(rng.integers(count, size=tried))
        parts = (self.space.rows(self.space.keys_by_rank(r)) for r in np.array_split(ranks, _TRIED_PER_KEPT))
        others = np.vstack([each[self.is_known(each) & ~self.is_listed(each)] for each in parts])
        kept = spaced(others, most)
        weight = count / len(ranks) * len(others) / max(len(kept), 1)
        weights = np.repeat([1.0, weight], [len(self.pairs), len(kept)])
        return np.vstack([self.pairs, kept]), np.pad(self.labels, (0, len(kept))), weights


def _in_both(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    return second if first is None else first if second is None else first & second


def _both_in(mask: np.ndarray | None, pairs: np.ndarray) -> np.ndarray:
    return np.full(len(pairs), True) if mask is None else np.append(mask, True)[pairs].all(axis=1)


def coverage_of(shares: np.ndarray, space: PairSpace) -> np.ndarray | None:
    """(2, N) shares of each item's pairs that were observed, as parts of the usual one's.

    Pairs that are missing at random thin all items alike, so a shortfall within chance does not count.
    """
    usual = np.median(shares[shares > 0])
    n_partners = min(space.n_sources or space.n_items, space.n_items - (space.n_sources or 0))
    is_short = (shares == 0) | (shares < usual - _CLEAR * np.sqrt(usual * (1 - usual) / n_partners))
    return np.where(is_short, shares / usual, 1).astype(np.float32) if is_short.any() else None
