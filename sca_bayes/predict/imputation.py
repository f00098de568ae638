"""Multiple imputation of the missing values in a query.

An item with missing values has a few weighted completions of its features. A mean is taken over all of them,
and each posterior draw uses one, so intervals include the uncertainty about the missing values. An unseen
item's weights are the training frequencies, and a seen item's are multiplied by the likelihood of its
training rows. A pair's missing covariates are drawn from those of all pairs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from sca_bayes.data.encode.covariates import COVARIATE_IMPUTATIONS
from sca_bayes.data.encode.missing import Completions, blank_cells, hash_ids, permute_by_hash
from sca_bayes.data.items import Items
from sca_bayes.data.pairs import compact, concatenate_ranges, each_value
from sca_bayes.data.rows import Rows
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict.imputation_weights import get_imputation_weights
from sca_bayes.predict.unseen.shifts import shifts_to

_STRATA, _SUBSTRATA = 32, 8  # of each item's distribution over its completions
_SLOT_COUNT = _STRATA * _SUBSTRATA  # also the most combinations of completions that one row enumerates
_EPSILON = 1e-9
_MIN_WEIGHT = 1e-4  # relative to the item's largest


@dataclass(frozen=True, eq=False)
class ImputedRows:
    """P rows of a query as R rows without missing values.

    Attributes:
        rows: the R rows. Those of one query row are consecutive.
        starts: (P,) index of each query row's first.
        weights: (R,) probabilities, which sum to 1 for each query row.
        slots: (P, slots) indices among the R rows. All rows use the same completion of an item in one slot.
    """

    rows: Rows
    starts: np.ndarray
    weights: np.ndarray
    slots: np.ndarray

    def average(self, values: np.ndarray) -> np.ndarray:
        """The (..., P) weighted means of (..., R) `values`."""
        return np.add.reduceat(values * self.weights, self.starts, axis=-1)

    def average_logs(self, log_values: np.ndarray) -> np.ndarray:
        """As `average`, with the argument and the result in logs."""
        return np.logaddexp.reduceat(log_values + np.log(self.weights), self.starts, axis=-1)

    def select(self, values: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """From (draws, R) `values`, the (draws, P) under each draw's own completions."""
        # Each block of draws visits every stratum once, in an order that no thinning interval follows.
        strata = permute_by_hash(np.arange(0, draws.max() + 1, _STRATA, dtype=np.uint64), _STRATA)
        slot = strata.ravel()[draws] + _STRATA * (3 * (draws // _STRATA) % _SUBSTRATA)
        return np.take_along_axis(values, self.slots[:, slot].T, axis=1)

    def select_unbiased(self, values: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """As `select`, without the Monte Carlo error in each row's mean over the draws.

        A row's draws are shifted alike, on the logit scale of that row's range, so they stay within it.
        """
        means = self.average(values.mean(axis=0))
        if len(draws) == 1:
            return means[None]
        low = np.minimum.reduceat(values.min(axis=0), self.starts)
        width = np.maximum.reduceat(values.max(axis=0), self.starts) - low
        target, logits = (
            logit(((each - low) / width.clip(1e-300)).clip(_EPSILON, 1 - _EPSILON))
            for each in (means, self.select(values, draws))
        )
        return low + width * expit(logits + shifts_to(target, logits))


def impute_rows(
    posterior: Posterior, rows: Rows, max_rows: int
) -> Iterator[tuple[slice | np.ndarray, Rows | ImputedRows]]:
    """Split `rows` into those that need no imputation, and chunks of about `max_rows` imputed rows.

    Each part comes with its indices among `rows`. Rows of the fit's own table are terms of its likelihood,
    which averages over missing values pair by pair, and are left as they are.
    """
    lacks_feature, lacks_covariate = np.zeros((2, len(rows)), bool)
    for group, index in each_value(rows.group) if rows.is_query else ():
        touched, endpoints = compact(rows.pairs[index], len(rows.items.ids))
        lacks_feature[index] = _needs_imputation(rows.items.in_group(group), touched)[endpoints].any(axis=1)
    for name in posterior.terms.covariates_in_use(posterior.items.covariates) if rows.is_query else ():
        if name not in rows.items.covariate_rules.often_blank:  # those have a coefficient for being missing
            is_missing = np.isnan(rows.items.covariate(name, rows.compared.pairs))
            lacks_covariate |= is_missing.reshape(len(rows), -1).any(axis=1)
    if not (lacks_feature | lacks_covariate).any():
        yield slice(None), rows
        return
    if len(index := np.flatnonzero(~lacks_feature & ~lacks_covariate)):
        yield index, rows.take(index)
    for _, in_group in each_value(rows.group):
        if len(index := in_group[(lacks_feature & ~lacks_covariate)[in_group]]):
            for chunk, imputed in _impute_features(posterior, rows.take(index), max_rows):
                yield index[chunk], imputed
        if len(index := in_group[lacks_covariate[in_group]]):
            chunk_size = max_rows // COVARIATE_IMPUTATIONS
            for chunk, imputed in _impute_features(posterior, rows.take(index), chunk_size):
                yield index[chunk], _impute_covariates(imputed)


def sample_training_imputations(posterior: Posterior) -> Any:
    """The `Items.fitted_imputations` for a second fit: stratified draws of the items' missing values."""
    items = posterior.items
    rows, count = items.incomplete_rows, items.imputations
    completions = items.imputer.complete(items.take(rows), np.ones(len(rows), bool))
    completions = replace(completions, weights=get_imputation_weights(posterior, 0, rows)[:, 0])
    id_hashes = hash_ids(items.ids[rows])
    quantiles = np.sort(_assign_slots(completions, id_hashes))[
        :, _SLOT_COUNT // count // 2 :: _SLOT_COUNT // count
    ]
    chosen = np.take_along_axis(quantiles, permute_by_hash(id_hashes, count), axis=1)
    return completions.values[(completions.starts[:, None] + chosen).ravel()]


def _needs_imputation(items: Items, item_rows: np.ndarray) -> np.ndarray:
    """A mask over `item_rows`."""
    mask = np.zeros(len(item_rows), bool)
    mask[blank_cells(items.values[item_rows])[0]] = True
    return mask if items.averages_missing_values else mask & ~_is_seen(items, item_rows)


def _is_seen(items: Items, item_rows: np.ndarray) -> np.ndarray:
    return items.fitted.seen_places[items.table_rows[item_rows]] >= 0


def _impute_features(posterior: Posterior, rows: Rows, max_rows: int) -> Iterator[tuple[slice, ImputedRows]]:
    """For rows of one group."""
    group = int(rows.group[0])
    items = rows.items.in_group(group)
    touched, endpoints = compact(rows.pairs, len(items.ids))
    completions = items.fitted.imputer.complete(items.take(touched), _needs_imputation(items, touched))
    is_fitted = _was_fitted_incomplete(items, touched, completions)
    weights, corrections = completions.weights.copy(), np.zeros((len(completions.owners), 2))
    fitted = get_imputation_weights(posterior, group, items.table_rows[touched[is_fitted]])
    weights[is_fitted[completions.owners]], corrections[is_fitted[completions.owners]] = (
        fitted[:, 0],
        fitted[:, 1:],
    )
    mask = weights >= _MIN_WEIGHT * np.maximum.reduceat(weights, completions.starts)[completions.owners]
    completions = replace(completions, weights=weights).select(mask)
    copies = items.copy_rows(touched[completions.owners], completions.values)
    copies = replace(copies, effect_corrections=corrections[mask]) if corrections.any() else copies
    slots = _assign_slots(completions, hash_ids(items.ids[touched]))
    sizes = completions.counts[endpoints].prod(axis=1).clip(max=_SLOT_COUNT)
    # The slots of one row take about as much memory as 16 imputed rows.
    chunk_numbers = np.cumsum(sizes + 16) // max(max_rows, _SLOT_COUNT)
    edges = [0, *(np.flatnonzero(np.diff(chunk_numbers)) + 1).tolist(), len(rows)]
    for chunk in map(slice, edges[:-1], edges[1:]):
        yield chunk, _combine(replace(rows.take(chunk), items=copies), endpoints[chunk], completions, slots)


def _impute_covariates(imputed: ImputedRows) -> ImputedRows:
    """Repeat each row for every imputation of its missing covariates."""
    rows, count = imputed.rows, COVARIATE_IMPUTATIONS
    touched, pairs = compact(rows.pairs, len(rows.items.ids))
    copies = rows.items.copy_rows(touched.repeat(count), rows.items.values[touched.repeat(count)])
    copies = replace(copies, covariate_imputation=np.tile(np.arange(count), len(touched)))
    parents, imputation = np.divmod(np.arange(count * len(rows)), count)
    rows = replace(rows.take(parents), items=copies, pairs=count * pairs[parents] + imputation[:, None])
    # The order of a row's imputations depends on its ids alone, so it is the same in every query.
    keys = hash_ids(imputed.rows.items.ids[touched])[pairs[imputed.starts]].sum(axis=1)
    slots = count * imputed.slots + np.tile(permute_by_hash(keys, count), _SLOT_COUNT // count)
    return ImputedRows(rows, count * imputed.starts, imputed.weights[parents] / count, slots)


def _was_fitted_incomplete(items: Items, item_rows: np.ndarray, completions: Completions) -> np.ndarray:
    """Which of `item_rows` are seen items that lack the same values here as they did in training."""
    mask = _is_seen(items, item_rows) & (completions.counts > 1)
    given, fitted = items.values[item_rows[mask]], items.fitted.values[items.table_rows[item_rows[mask]]]
    width = given.shape[1]
    keys = [rows * width + columns for rows, columns in map(blank_cells, (given, fitted))]
    mask[np.flatnonzero(mask)[np.setxor1d(*keys) // width]] = False
    return mask


def _assign_slots(completions: Completions, id_hashes: np.ndarray) -> np.ndarray:
    """(items, slots): the completion in each slot, counted within its item, by stratified inversion.

    The order of an item's strata depends on its id alone, so it is the same in every query.
    """
    strata = np.tile(permute_by_hash(id_hashes, _STRATA), _SUBSTRATA)
    levels = (strata + (np.arange(_SLOT_COUNT) // _STRATA + 0.5) / _SUBSTRATA) / _STRATA
    # Each item's weights sum to 1, so item i covers the cumulative weights from i to i + 1.
    chosen = np.searchsorted(np.cumsum(completions.weights), np.arange(len(levels))[:, None] + levels + 1e-7)
    return (chosen - completions.starts[:, None]).astype(np.int32)


def _combine(rows: Rows, endpoints: np.ndarray, completions: Completions, slots: np.ndarray) -> ImputedRows:
    """Repeat each row for every combination of its items' completions, or for those in the slots if many."""
    counts = completions.counts[endpoints]
    strides = np.cumprod(counts, axis=1) // counts
    sizes = counts.prod(axis=1)
    is_enumerated = sizes <= _SLOT_COUNT
    # A key numbers a combination, after all those of the earlier rows.
    first_keys = np.cumsum(sizes) - sizes
    slot_keys = first_keys[:, None] + (slots[endpoints] * strides[..., None]).sum(axis=1)
    sampled_keys, slot_counts = np.unique(slot_keys[~is_enumerated], return_counts=True)
    keys = np.sort(
        np.append(concatenate_ranges(first_keys[is_enumerated], sizes[is_enumerated]), sampled_keys)
    )

    starts = np.searchsorted(keys, first_keys)
    parents = np.arange(len(rows)).repeat(np.diff(starts, append=len(keys)))
    digits = (keys - first_keys[parents])[:, None] // strides[parents] % counts[parents]
    pairs = completions.starts[endpoints[parents]] + digits
    weights = completions.weights[pairs].prod(axis=1)
    weights[~is_enumerated[parents]] = slot_counts / _SLOT_COUNT
    slot_rows = slot_keys + (starts - first_keys)[:, None]
    slot_rows[~is_enumerated] = np.searchsorted(keys, slot_keys[~is_enumerated])
    return ImputedRows(replace(rows.take(parents), pairs=pairs), starts, weights, slot_rows)
