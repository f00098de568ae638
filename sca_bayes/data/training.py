"""A PairData encoded for fitting, as rows and ties."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.linalg
import torch

from sca_bayes.data.encode.covariates import CovariateRules
from sca_bayes.data.encode.encoding import Encoded, Encoder
from sca_bayes.data.encode.features import leading_directions, thinned
from sca_bayes.data.encode.missing import POOL_RATES, POOL_SHIFTED
from sca_bayes.data.groups import Groups
from sca_bayes.data.items import Items
from sca_bayes.data.near_misses import with_near_misses
from sca_bayes.data.pair_data import PairData
from sca_bayes.data.pairs import compact
from sca_bayes.data.read.ends import Ends
from sca_bayes.data.read.pair_tables import as_id_pairs
from sca_bayes.data.rows import Rows
from sca_bayes.data.ties import Ties
from sca_bayes.errors import some
from sca_bayes.observations import BY_KIND

_NARROW = 40  # encoded columns that terms see as they are
_DIRECTIONS = 256  # at most; fewer where the items' summaries would pass _SUMMARY_CELLS
_SUMMARY_CELLS = 2**23


def working_dtype() -> np.dtype:
    """Fits use torch's default dtype, as the tensors in a user's prior do."""
    return torch.empty(0, device="cpu").numpy().dtype


def prepare(data: PairData, near_misses: bool = False) -> tuple[Rows, Groups]:
    """Encode every item, learning from those that are in a pair: held-out items have no influence."""
    if not isinstance(data, PairData):
        raise TypeError(f"Expected a PairData, not {type(data).__name__}; see PairData.from_links.")
    groups, observation = data._groups, BY_KIND[data.kind].for_labels(data.labels, data.levels)
    if groups.in_time and len(groups) < 2:
        raise ValueError("There is one wave only. A fit needs two, since each is predicted from the last.")
    if empty := [name for name, ties in zip(groups.names, groups.ties) if not ties.labels.any()]:
        raise ValueError(
            f"The {groups.noun} {some(empty)} has no training link. Leave it out, or split anew."
        )
    own = (replace(ties, labels=ties.labels.copy(), observation=observation) for ties in groups.ties)
    groups = _with_present_raters(replace(groups, ties=tuple(own)))
    items = _items(data._ends, compact(data._pairs, data.space.n_items)[0])
    by_group = {
        n: encode_ends(items.encoder, ends, working_dtype()) for n, ends in data._ends_by_group.items()
    }
    winsorise = replace(items, by_group=by_group).winsorise
    by_group = {group: winsorise(encoded) for group, encoded in by_group.items()}
    for encoded in by_group.values():  # a label that only earlier waves had gets no weight
        encoded.novel[items.seen] = 0
    listed = (np.concatenate(each) for each in zip(*((ties.pairs, ties.is_tie) for ties in groups.ties)))
    rules = CovariateRules.learn(data._covariates, data._ends, *listed)
    items = replace(
        items,
        covariates=data._covariates,
        covariate_rules=rules,
        pooling=POOL_SHIFTED if observation.shifts_odds else POOL_RATES,
        by_group=by_group,
    )
    rows = listed_rows(items, groups, list(range(len(groups))))
    return with_near_misses(rows, groups) if near_misses else rows, groups


def _with_present_raters(groups: Groups) -> Groups:
    """A rater who was held out is a new one."""
    if groups.raters is None:
        return groups
    present, places = np.unique(groups[0].raters, return_inverse=True)  # type: ignore[call-overload]
    return replace(groups, ties=(replace(groups[0], raters=places),), raters=groups.raters[present])


def listed_rows(items: Items, groups: Groups, numbers: list[int]) -> Rows:
    """The user's own judgements, group after group."""
    ties = [groups[number] for number in numbers]
    if len(ties) == 1:
        ends, labels, raters = ties[0].judgements
        rows = Rows.of(items, ends, numbers[0], labels, ties[0].non_link_rate)
        return replace(rows, rater=raters, choice=ties[0].choice)
    pairs, labels = np.vstack([each.pairs for each in ties]), np.concatenate([each.labels for each in ties])
    group = np.repeat(numbers, [len(each.labels) for each in ties])
    return Rows(items, pairs, group, labels, np.broadcast_to(ties[0].non_link_rate, len(pairs)))


def prepare_pairs(features: Any, pairs: Any) -> tuple[Rows, Groups]:
    """The same for pairs that have no labels yet."""
    listed = as_id_pairs(pairs)
    if len(listed) == 0:
        raise ValueError("pairs is empty.")
    ends = Ends.of(features, None, False, None, None, [listed])
    groups = Groups((Ties(ends.space, ends.locate(listed), np.zeros(len(listed), np.int8)),))
    return listed_rows(_items(ends, np.arange(ends.space.n_items)), groups, [0]), groups


def _items(ends: Ends, seen: np.ndarray) -> Items:
    n_sources = len(ends.table.ids)
    encoder = Encoder.fit(ends.table, seen[seen < n_sources])
    if ends.targets is not None:
        encoder = Encoder.joined(encoder, Encoder.fit(ends.targets, seen[seen >= n_sources] - n_sources))
    encoded = encode_ends(encoder, ends, working_dtype())
    return Items(encoded.ids, encoded.values, encoded.novel, ends.space, encoder, seen)


def with_directions(items: Items) -> Items:
    """Gives a wide table the few directions in which terms see it, for each mode separately."""
    width, split = len(items.encoder.names), items.encoder.n_source_features
    if width <= _NARROW:
        return items
    count = int(np.clip(_SUMMARY_CELLS // len(items.ids), 32, _DIRECTIONS))
    blocks = [slice(None)] if split is None else [slice(split), slice(split, None)]
    samples = [thinned(items.values[rows])[:, block] for rows, block in zip(items.seen_by_mode, blocks)]
    directions = [leading_directions(sample, count) for sample in samples if sample.shape[1]]
    return replace(items, directions=scipy.linalg.block_diag(*directions))


def encode_ends(encoder: Encoder, ends: Ends, dtype: Any) -> Encoded:
    items = encoder.encode(ends.table, dtype)
    return (
        items if ends.targets is None else Encoded.joined([items, encoder.encode(ends.targets, dtype, True)])
    )
