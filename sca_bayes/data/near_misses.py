"""Near misses: more non-links, where a sparse network's uniform sample has none that look like links.

Items form clusters: the neighbours of an item, and the holders of a rare label. Each cluster g
throws up random pairs of its members, every pair at the Poisson rate c / |g|. So a pair turns up with chance
q = 1 - exp(-Σ_g c / |g|), over the clusters that hold both ends, and its own label has no say in that.
A pair that is a link in another layer, or was in an earlier wave, is always taken.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from sca_bayes.data.encode.missing import zero_blanks
from sca_bayes.data.graph import shared
from sca_bayes.data.groups import Groups
from sca_bayes.data.items import Items
from sca_bayes.data.pairs import contains, distinct
from sca_bayes.data.rows import Rows
from sca_bayes.data.ties import Ties

_SPARSE = 0.2  # at a higher non-link rate, the uniform sample has near misses enough
_RARE = 0.05  # of the items
_PER_LINK = 1.5  # pairs thrown up by each of the two kinds of cluster


def with_near_misses(rows: Rows, groups: Groups) -> Rows:
    """The user's rows and then the added ones, each with its own non-link rate."""
    if not any(ties.rest for ties in groups.ties):
        return rows
    added, rates = zip(*(_sample(rows.items.in_group(n), groups, n) for n in range(len(groups))))
    listed, of_added = zip(*(np.split(own, [len(ties.pairs)]) for own, ties in zip(rates, groups.ties)))
    group = np.repeat(np.arange(len(groups)), [len(each) for each in added])
    return with_added(rows, np.vstack(added), group, np.concatenate([*listed, *of_added]))


def with_added(rows: Rows, pairs: np.ndarray, group: np.ndarray, rates: np.ndarray) -> Rows:
    """With these non-links at the end. The `rates` are of all the rows."""
    pairs, group = np.vstack([rows.pairs, pairs]), np.append(rows.group, group)
    labels = np.pad(rows.labels, (0, len(pairs) - len(rows)))
    return replace(rows, pairs=pairs, group=group, labels=labels, rates=rates)


def _sample(items: Items, groups: Groups, group: int) -> tuple[np.ndarray, np.ndarray]:
    """The pairs to add to one network, and the rates of its listed pairs and then of those."""
    ties, sure = groups[group], groups.tied_elsewhere(group)
    thrown, missed = _thrown(items, ties, groups.read_by(group), np.random.default_rng(0))
    pairs = ties.space.rows(distinct(np.append(thrown, sure)))
    added = pairs[ties.is_known(pairs) & ~ties.is_listed(pairs) & (items.seen_places[pairs] >= 0).all(axis=1)]
    pairs = np.vstack([ties.pairs, added])
    rates = 1 - (1 - ties.non_link_rate) * missed(pairs)
    return added, np.where(contains(sure, ties.space.keys(pairs)), 1.0, rates)


def _thrown(
    items: Items, ties: Ties, read: Ties | None, rng: np.random.Generator
) -> tuple[np.ndarray, Callable[[Any], Any]]:
    """The keys that the clusters throw up, and the chance that they miss each of some pairs."""
    space = ties.space
    if ties.non_link_rate > _SPARSE or space.two_mode:
        return np.empty(0, np.int64), lambda pairs: 1.0
    # Neighbours are those that the terms read: a wave's own links would pick pairs for their labels.
    kinds = [*([read.graph.neighbours] if read else []), _rare_labels(items)]
    weights = np.concatenate([_rates(each, _PER_LINK * len(ties.link_keys)) for each in kinds])
    membership = sp.hstack(kinds, format="csr")
    membership.sort_indices()
    clusters = sp.csr_array(membership.T)
    sizes = np.diff(clusters.indptr).astype(np.int64)
    pair_counts = rng.poisson(weights * sizes**2 / (1 if space.directed else 2))
    # A cluster of one item has no pair, and is outside the budget that `_rates` divides among the others.
    chosen = np.repeat(np.arange(len(sizes)), pair_counts * (sizes > 1))
    places = clusters.indptr[chosen, None] + rng.integers(sizes[chosen, None], size=(len(chosen), 2))
    thrown = clusters.indices[places]
    keys = space.keys(thrown[space.admits(thrown)])
    return keys, lambda pairs: np.exp(-shared(membership, membership, weights, pairs))


def _rates(clusters: sp.csr_array, budget: float) -> np.ndarray:
    sizes = np.bincount(clusters.indices, minlength=clusters.shape[1])
    return 2 * budget / max(sizes[sizes > 1].sum(), 1) / np.maximum(sizes, 1)


def _rare_labels(items: Items) -> sp.csr_array:
    """(N, labels): which seen items have each rare level or flag."""
    cells = sp.coo_array(zero_blanks(items.seen_values))
    (rows, columns), width = cells.coords, cells.shape[1]
    is_flag = np.bincount(columns, cells.data != 1, width) == 0
    kept = (is_flag & (np.bincount(columns, minlength=width) <= _RARE * len(items.seen)))[columns]
    where = items.seen[rows[kept]].astype(np.int32), columns[kept].astype(np.int32)
    return sp.csr_array((np.ones(kept.sum(), np.float32), where), (len(items.ids), width))
