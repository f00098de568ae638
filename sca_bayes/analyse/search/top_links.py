"""The likeliest missing links, by scoring ever fewer pairs ever more carefully."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from sca_bayes.analyse.search.candidates import candidates
from sca_bayes.data.items import Items
from sca_bayes.data.pairs import PairSpace, contains, distinct
from sca_bayes.data.read.spelling import match
from sca_bayes.data.read.tables import as_id, locate
from sca_bayes.data.rows import Rows
from sca_bayes.errors import FitWarning, require_choice, require_count, require_memory, warn
from sca_bayes.isolation import one_thread
from sca_bayes.posterior.intervals import interval_tails
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict import evaluation
from sca_bayes.predict.new_items import ARRAYS_STAND_ALONE, locate_pairs, with_new
from sca_bayes.predict.queries import read_query_pairs
from sca_bayes.predict.question import check_covariates, with_covariates
from sca_bayes.predict.typical import typical

EXHAUSTIVE_PAIRS = 5_000_000  # up to here every pair is screened
_CHECKED_PAIRS = 2**20
_AT_ONCE = 2**18
_SCREENING_DRAWS = 100


def _focus_rows(table: Items, items: Any, has_new: bool) -> np.ndarray | None:
    """The rows that a pair must touch. Across two modes, an id is an item's if it can be, else a target's."""
    if items is None:
        is_new = table.table_rows < 0
        return np.flatnonzero(is_new) if has_new and not is_new.all() else None
    ids, n_sources = table.ids, table.space.n_sources
    items = as_id(items)
    is_one = not pd.api.types.is_list_like(items) or (isinstance(items, tuple) and ids.isin([items]).any())
    wanted = pd.Index([items] if is_one else list(map(as_id, items)), tupleize_cols=False).to_numpy()
    if n_sources is None:
        return np.unique(locate(ids, wanted))
    rows = match(ids[:n_sources], wanted)
    rows[rows < 0] = n_sources + locate(ids[n_sources:], wanted[rows < 0])
    return np.unique(rows)


def get_held_out_keys(posterior: Posterior, group: int) -> np.ndarray:
    """Return the sorted keys of the links from `with_scores` in `group`.

    The next wave's list is of new links, so it also gets those of the last fitted wave.
    """
    if (links := posterior.held_out_links) is None:
        return np.empty(0, np.int64)
    is_in_group = np.isin(links[:, 2], [group, min(group, len(posterior.groups) - 1)])
    return distinct(posterior.items.space.keys(links[is_in_group, :2]))


def _is_excluded(
    posterior: Posterior, group: int, table: Items, focus: np.ndarray | None, exclude: Any
) -> Callable[[np.ndarray], Any]:
    """Of (P, 2) rows. A link is known already; so is any value, however low."""
    ties, listed = posterior.groups.latest(group), np.empty(0, np.int64)
    known = ties.link_keys if posterior.observation.is_binary else distinct(ties.space.keys(ties.pairs))
    known = distinct(np.append(known, get_held_out_keys(posterior, group)))
    if not isinstance(exclude, str):
        pairs = read_query_pairs(posterior.groups, [] if exclude is None else exclude, "exclude")
        listed = distinct(table.space.keys(locate_pairs(table, pairs)))
    else:
        require_choice("exclude", exclude, ["held_out", "training"])

    def is_excluded(pairs: np.ndarray) -> np.ndarray:
        own = table.table_rows[pairs]
        found = (own >= 0).all(axis=1) & contains(known, ties.space.keys(own))
        if isinstance(exclude, str) and exclude == "training":
            found |= posterior.groups[group].is_known(own)
        if focus is not None:  # an item that was asked about is taken to be there
            own[contains(focus, pairs.ravel()).reshape(-1, 2)] = -1
        return found | contains(listed, table.space.keys(pairs)) | ~ties.is_present(own)

    return is_excluded


class _Screen:
    """Narrows streams of one group's pairs down to the likeliest that are not excluded."""

    def __init__(
        self,
        posterior: Posterior,
        group: int,
        table: Items,
        count: int,
        focus: np.ndarray | None,
        exclude: Any,
    ) -> None:
        space = table.space
        self.n_pairs = space.count if focus is None else len(focus) * space.n_items
        advice = "Ask for fewer, or for one item at a time."
        require_memory(64 * min(20 * count, self.n_pairs), f"Ranking the top {count:,} pairs", advice)
        self.is_exhaustive = self.n_pairs <= max(EXHAUSTIVE_PAIRS, space.n_items)
        self._posterior, self._table, self._space, self._count = posterior, table, space, count
        self._focus, self._asking = focus, np.arange(space.n_items) if focus is None else focus
        self._group, self._point = group, typical(posterior, group)
        self._is_excluded = _is_excluded(posterior, group, table, focus, exclude)

    def search(self) -> np.ndarray:
        """The sorted keys of a few times `count` pairs, which should hold the likeliest."""
        if self.is_exhaustive:
            stream = _every_pair(self._space, self._focus)
        else:
            stream = candidates(self._point, self._group, self._table, self._asking, self._count)
        stream = tqdm(stream, "screening pairs", unit=" batches", delay=5, leave=False)
        keys = _best(map(self._missing, stream), self._roughly, 20 * self._count + 20_000)
        return _best([keys], self._carefully, 4 * self._count + 2000)

    def check(self) -> tuple[np.ndarray, float]:
        """The keys of the likeliest among random pairs, and the share of all pairs that those were."""
        rng, n_items = np.random.default_rng(0), self._space.n_items
        size = min(_CHECKED_PAIRS, 10 * len(self._asking) * n_items)
        rows = np.column_stack([rng.choice(self._asking, size), rng.integers(n_items, size=size)])
        stream = map(self._missing, np.array_split(rows, -(-size // _AT_ONCE)))
        ways = 2 if self._focus is None else 1  # in which a pair can be drawn
        return _best(stream, self._roughly, 2 * self._count), -np.expm1(
            -size * ways / len(self._asking) / n_items
        )

    def rows(self, keys: np.ndarray) -> np.ndarray:
        """Without direction, an item that was asked about comes first."""
        rows = self._space.rows(keys)
        if self._focus is not None and not (self._space.directed or self._space.two_mode):
            flip = ~np.isin(rows[:, 0], self._focus)
            rows[flip] = rows[flip, ::-1]
        return rows

    def _missing(self, rows: np.ndarray) -> np.ndarray:
        space = self._space
        rows = np.concatenate([rows, rows[:, ::-1]]) if space.directed or space.two_mode else rows
        rows = rows[space.admits(rows)]
        return distinct(space.keys(rows[~self._is_excluded(rows)]))

    def _asked(self, keys: np.ndarray) -> Rows:
        return Rows.of(self._table, self._space.rows(keys), self._group)

    def _roughly(self, keys: np.ndarray) -> np.ndarray:
        return evaluation.mean(self._point, self._asked(keys), 1)

    def _carefully(self, keys: np.ndarray) -> np.ndarray:
        return evaluation.mean(self._posterior, self._asked(keys), _SCREENING_DRAWS)


def likely_unknown(posterior: Posterior, group: int, count: int) -> np.ndarray:
    """The keys of a few times `count` pairs, which hold the likeliest of those that have no label."""
    with one_thread():
        return _Screen(posterior, group, posterior.items.own, count, None, "training").search()


def top_links(
    posterior: Posterior,
    n: int = 100,
    items: Any = None,
    features: Any = None,
    interval: float = 0.9,
    *,
    targets: Any = None,
    covariates: Any = None,
    exclude: Any = None,
    layer: Any = None,
) -> pd.DataFrame:
    """The n likeliest pairs that are not known links, as (n, 7) rows of `predict`, likeliest first.

    The known links are those of training, and the held-out ones that `with_scores` was given.
    With `items`, an id or a list of ids, only pairs that touch one of them count; with `features`
    alone, pairs that touch a new item. Beyond five million pairs, a search picks candidates, and a
    warning says how many links it may have missed.
    For counts, ratings and levels, it ranks the pairs that have no training or held-out value.
    For layers, it ranks them all together. For waves, it lists the likeliest new ties of the next one.

    For links, `false_share` is the expected share of non-links from the top down to that row. It takes
    the listed pairs' labels as unknown, so leave out the non-links that you are sure of.

    Args:
        exclude: more pairs to leave out, or "training" for every known non-link. "held_out" equals None.

    Example:
        >>> top = result.top_links(5, items="p000", exclude="training")
        >>> top["probability"].is_monotonic_decreasing
        True
    """
    require_count("n", n)
    interval_tails(interval)
    table = with_covariates(posterior, with_new(posterior.items, features, targets), covariates, None)
    posterior.groups[0].require_pairs("top_links", "Ask about the pairs or triplets that you want.")
    if table.space.n_items < 2:
        raise ValueError(f"There is one item, and so no pair. {ARRAYS_STAND_ALONE}")
    focus = _focus_rows(table, items, features is not None or targets is not None)
    groups, found = posterior.groups.usual if layer is None else [posterior.group(layer)], []
    if groups[0] > len(posterior.groups):
        raise ValueError("top_links looks no further than the next wave. For a later one, use forecast.")
    for group in groups:
        with one_thread():  # a search is checked against random pairs, which may join it
            keys = (screen := _Screen(posterior, group, table, n, focus, exclude)).search()
            others, share = (keys, 1.0) if screen.is_exhaustive else screen.check()
        rows = Rows.of(table, screen.rows(np.append(keys, others[~contains(keys, others)])), group)
        name = posterior.groups.names[group] if len(groups) > 1 else layer
        rows = replace(rows, level_names=posterior.groups.repeated(name, len(rows)))
        found.append(own := _first(evaluation.summary(posterior, rows, interval), n))
        check_covariates(posterior, table, rows.pairs[own.index])
        _warn_of_misses(own.index.to_numpy() >= len(keys), share, screen.n_pairs)
    links = _first(pd.concat(found), n).reset_index(drop=True)
    if posterior.observation.is_binary:
        links.insert(6, "false_share", np.cumsum(1 - links["probability"]) / np.arange(1, len(links) + 1))
    return links


def _first(predictions: pd.DataFrame, count: int) -> pd.DataFrame:
    return predictions.sort_values(predictions.columns[2], ascending=False, kind="stable").head(count)


def _warn_of_misses(from_check: np.ndarray, share: float, n_pairs: int) -> None:
    """Down the list, each pair that the check found stands for 1 / `share` that the search missed."""
    count, n_found = len(from_check), int(from_check.sum())
    true_ranks = np.cumsum(np.where(from_check, 1 / share, 1))
    # A check that finds none would have found one of 3 / share, with a chance of 95%.
    missed = int((true_ranks > count + 0.5).sum()) if n_found else round(3 * (1 - share) / share)
    if missed == 0 or count == 0:
        return
    verdict = f"so it may miss {'about' if n_found else 'up to'} {min(missed, count):,} of the top {count:,}"
    if not n_found and missed >= count:
        verdict = "but is too small to say how many it may miss"
    warn(
        f"This list is approximate: of {n_pairs:,} pairs, only those that a search proposed were scored. "
        f"A check of {100 * share:.2g}% of all pairs, at random, found {n_found:,} more for it, {verdict}. "
        "The list for one item is exact.",
        FitWarning,
    )


def _every_pair(space: PairSpace, focus: np.ndarray | None) -> Iterator[np.ndarray]:
    """Each pair of items in one order."""
    n_items = space.n_items
    space = PairSpace(n_items, n_sources=space.n_sources)
    total = space.count if focus is None else len(focus) * n_items
    for start in range(0, total, _AT_ONCE):
        ranks = np.arange(start, min(start + _AT_ONCE, total))
        if focus is None:
            yield space.rows(space.keys_by_rank(ranks))
        else:
            yield np.column_stack([focus[ranks // n_items], ranks % n_items])


def _best(stream: Iterable[np.ndarray], score: Callable[[np.ndarray], np.ndarray], size: int) -> np.ndarray:
    """The sorted keys of the `size` best pairs in a stream of distinct keys. It scores only if it must."""
    best, scores = np.empty(0, np.int64), np.empty(0)
    for keys in stream:
        keys = keys[~contains(best, keys)]
        best, scores = np.append(best, keys), np.append(scores, np.full(len(keys), np.nan))
        kept = np.arange(len(best))
        if len(best) > size:
            scores[np.isnan(scores)] = score(best[np.isnan(scores)])
            kept = np.argpartition(-scores, size)[:size]
        kept = kept[np.argsort(best[kept])]
        best, scores = best[kept], scores[kept]
    return best
