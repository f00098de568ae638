"""The posterior of a seen item's missing values, given the labels of its training rows.

The fit averages over a missing value pair by pair, so the item's own effect absorbs whatever the true value
adds to all of its pairs. Each completion therefore gets a correction to that effect, found by Newton's
method, and is weighted by the posterior density at that correction (a profile likelihood).
"""

from dataclasses import replace

import numpy as np
import torch

from sca_bayes.data.encode.encoding import stack_rows
from sca_bayes.data.groups import COMMON
from sca_bayes.data.items import Items
from sca_bayes.data.pairs import concatenate_ranges, distinct, each_value
from sca_bayes.data.rows import Rows
from sca_bayes.posterior.draws import DrawReader
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict.one_draw import evaluate, reader, usual_parameters, with_terms

_DRAWS = 16  # over which log odds are averaged
_CHUNK_ROWS = 2**13  # training rows at a time, each of which is repeated for every completion
_NEWTON_STEPS, _MAX_NEWTON_STEP, _FINITE_DIFFERENCE = 6, 1.0, 1e-2


def get_imputation_weights(posterior: Posterior, group: int, table_rows: np.ndarray) -> np.ndarray:
    """(C, 3) for the completions of these rows of the fit's table, in the order of `Imputer.complete`.

    The columns are the weight, and the corrections to the item's effect as a source and as a target.
    """
    version = group if group in posterior.items.by_group else None
    cache = posterior.derived.setdefault(("imputation weights", version), {})
    if len(uncached := distinct(np.array([row for row in table_rows.tolist() if row not in cache], int))):
        items, training = posterior.items.own.in_group(group), posterior.rows
        if posterior.items.by_group:  # other waves may have other features
            training = training.take(training.group == min(group, len(posterior.groups) - 1))
        training = training.take(np.isin(training.pairs, uncached).any(axis=1))
        row_counts = np.bincount(training.pairs.ravel(), minlength=len(items.ids))[uncached]
        for _, index in each_value(np.cumsum(row_counts) // _CHUNK_ROWS):
            cache.update(zip(uncached[index].tolist(), _compute(posterior, items, training, uncached[index])))
    return np.vstack([np.empty((0, 3)), *(cache[row] for row in table_rows.tolist())])


def _compute(posterior: Posterior, items: Items, training: Rows, table_rows: np.ndarray) -> list[np.ndarray]:
    """The result of `get_imputation_weights` for each of the sorted `table_rows`."""
    completions = items.fitted.imputer.complete(items.take(table_rows), np.ones(len(table_rows), bool))
    row_indices, endpoints = np.nonzero(np.isin(training.pairs, table_rows))
    owners = np.searchsorted(table_rows, training.pairs[row_indices, endpoints])
    repeats, count = completions.counts[owners], len(completions.owners)
    completion_of_row = concatenate_ranges(completions.starts[owners], repeats)
    rows, endpoints = training.take(row_indices.repeat(repeats)), endpoints.repeat(repeats)

    # One table has the completions, and the unchanged items that are at the other ends of their rows.
    partners = distinct(training.pairs[row_indices])
    source_rows = np.append(table_rows[completions.owners], partners)
    order = np.argsort(source_rows, kind="stable")
    copy_indices = order.argsort()
    values = stack_rows([completions.values, items.values[partners]])[order]
    pairs = copy_indices[count + np.searchsorted(partners, rows.pairs)]
    pairs[np.arange(len(pairs)), endpoints] = copy_indices[completion_of_row]
    rows = replace(rows, items=items.copy_rows(source_rows[order], values), pairs=pairs)

    # Without direction, one correction serves the item as a source and as a target.
    role_count = 2 if items.space.directed else 1
    parameter_of_row = completion_of_row * role_count + endpoints % role_count
    has_completion = np.isin(rows.compared.pairs, copy_indices[:count]).sum(axis=1) > 0
    effects, precisions = _get_effect_prior(posterior, items, table_rows[completions.owners], role_count)
    log_posteriors, corrections = _maximise(
        posterior, rows, parameter_of_row, has_completion, effects, precisions
    )

    log_weights = np.log(completions.weights) + log_posteriors.reshape(count, -1).sum(axis=1)
    log_weights -= np.logaddexp.reduceat(log_weights, completions.starts)[completions.owners]
    corrections = np.broadcast_to(corrections.reshape(count, -1), (count, 2))
    return np.split(np.column_stack([np.exp(log_weights), corrections]), completions.starts[1:])


def _get_effect_prior(
    posterior: Posterior, items: Items, table_rows: np.ndarray, role_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The posterior means of these items' effects and their prior precisions, role after role for each."""
    effects, variances = np.zeros((2, len(table_rows), 2))
    if (loading := posterior.draws.flat.offset_loading) is not None:
        params = DrawReader(
            posterior.draws, items.ids[table_rows], items.fitted.seen_places[table_rows], True
        )
        draws = [params[draw] for draw in posterior.draws.spaced(_DRAWS).tolist()]
        effects += np.mean([draw.item_offsets(COMMON) for draw in draws], axis=0)
        variances += np.square(loading[:, COMMON]).sum(axis=1).mean(axis=0)
    is_target = table_rows >= (items.space.n_sources or len(items.ids))
    roles = np.tile([0, 1], (len(table_rows), 1)) if role_count == 2 else is_target[:, None].astype(int)
    effects, variances = (np.take_along_axis(each, roles, axis=1).ravel() for each in (effects, variances))
    return effects, 1 / variances.clip(1e-12)


def _maximise(
    posterior: Posterior,
    rows: Rows,
    parameter_of_row: np.ndarray,
    is_corrected: np.ndarray,
    effects: np.ndarray,
    precisions: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The largest log posterior over each correction, and that correction.

    Args:
        parameter_of_row: (P,) index of the correction that each of the `rows` has.
        is_corrected: a mask of `rows.compared`, since only some of a triplet's pairs have the item.
    """
    observation, labels = posterior.observation, torch.tensor(rows.labels)
    log_odds, observation_params = (
        _average_log_odds(posterior, rows.compared),
        usual_parameters(posterior, rows.level),
    )
    parameter_of_pair = parameter_of_row.repeat(len(observation.compares))

    def compute_log_posteriors(corrections: np.ndarray) -> np.ndarray:
        shifts = torch.from_numpy(corrections[parameter_of_pair] * is_corrected)
        distribution = observation.distribution(
            observation.combined(log_odds, shifts), observation_params, rows.rates
        )
        log_likelihoods = np.bincount(parameter_of_row, distribution.log_prob(labels).numpy(), len(effects))
        return log_likelihoods - precisions * (effects + corrections) ** 2 / 2

    corrections = np.zeros(len(effects))
    for _ in range(_NEWTON_STEPS if posterior.draws.parameters.offset_loading is not None else 0):
        low, middle, high = (
            compute_log_posteriors(corrections + sign * _FINITE_DIFFERENCE) for sign in (-1, 0, 1)
        )
        curvatures = np.maximum((2 * middle - low - high) / _FINITE_DIFFERENCE**2, precisions)
        corrections += ((high - low) / (2 * _FINITE_DIFFERENCE) / curvatures).clip(
            -_MAX_NEWTON_STEP, _MAX_NEWTON_STEP
        )
    return compute_log_posteriors(corrections), corrections


def _average_log_odds(posterior: Posterior, rows: Rows) -> torch.Tensor:
    """(P,) means over draws, on the scale on which effects add."""
    observation, draws = posterior.observation, posterior.draws.spaced(_DRAWS)
    means = torch.zeros(len(rows), dtype=torch.float64)
    for _, index in each_value(rows.group):
        params = reader(posterior, part := with_terms(posterior, rows.take(index)))
        by_draw = (torch.from_numpy(evaluate(posterior, params[draw], part)[0]) for draw in draws.tolist())
        means[index] = sum(map(observation.to_additive, by_draw)) / len(draws)
    return observation.from_additive(means)
