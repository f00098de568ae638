"""What a fit says of some rows over its draws, a bounded number of rows at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import torch
from joblib import delayed, effective_n_jobs
from scipy.special import expit
from tqdm import tqdm

from sca_bayes.data.rows import Rows
from sca_bayes.errors import require_memory
from sca_bayes.isolation import alone, on_cores, one_thread
from sca_bayes.observations.link import among_kept
from sca_bayes.parallel import run_jobs
from sca_bayes.posterior.intervals import interval_tails, quantiles
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict.by_draw import PATHS, by_draw
from sca_bayes.predict.imputation import ImputedRows, impute_rows
from sca_bayes.predict.one_draw import own_parameters
from sca_bayes.predict.unseen import answers

T = TypeVar("T")
Measure = Callable[[torch.Tensor, Any, Rows], Any]

_CELLS = 2**23  # draws × pairs that a core holds at once
_MOST_PAIRS = 2**16
_BULK_CELLS, _FEWEST_DRAWS = 10**8, 100  # a question with more draws × pairs than this thins its draws
_PILOT_PAIRS, _PILOT_DRAWS, _BOUND_ERROR = 2000, 32, 0.0035  # to keep `predict`'s promise of 0.005
_NEW_VALUES = 400  # at least, so that 20 lie beyond each end of a 90% interval


def parts(rows: Rows, cells_per_row: int) -> Iterator[tuple[slice, Rows]]:
    slices = _slices(len(rows), cells_per_row)
    return _with_progress(((part, rows.take(part)) for part in slices), slices)


def _get_chunk_size(elements_per_row: int) -> int:
    return int(np.clip(_CELLS // elements_per_row, 1, _MOST_PAIRS))


def _slices(count: int, cells_per_row: int) -> list[slice]:
    size = _get_chunk_size(cells_per_row)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def _with_progress(results: Iterable[T], slices: list[slice]) -> Iterator[T]:
    """Shows a bar once it has taken a while."""
    options = {"unit": " pairs", "unit_scale": True, "delay": 2, "leave": False}
    with tqdm(total=slices[-1].stop if slices else 0, disable=len(slices) < 2, **options) as bar:
        for result, part in zip(results, slices, strict=True):
            yield result
            bar.update(part.stop - part.start)


def by_parts(
    posterior: Posterior, work: Callable[[Rows], np.ndarray], rows: Rows, height: int, n_draws: int
) -> np.ndarray:
    """(height, P), from `work` on each part: on torch's cores, or as joblib is configured."""
    slices = _slices(len(rows), n_draws)

    with one_thread():
        answers.prepare(posterior, rows)
        if effective_n_jobs(None) == 1 or len(rows) * n_draws <= _CELLS:
            found = list(_with_progress(on_cores(lambda part: work(rows.take(part)), slices), slices))
        else:
            found = list(run_jobs(delayed(_on_one_thread)(work, part) for _, part in parts(rows, n_draws)))
    return np.hstack([np.empty((height, 0)), *found])


def _on_one_thread(work: Callable[[Rows], np.ndarray], rows: Rows) -> np.ndarray:
    with one_thread():
        return work(rows)


def bulk_draws(posterior: Posterior, rows: Rows) -> np.ndarray:
    count = PATHS if _is_simulated(posterior, rows) else max(_BULK_CELLS // max(len(rows), 1), _FEWEST_DRAWS)
    return posterior.draws.spaced(count)


def _is_simulated(posterior: Posterior, rows: Rows) -> bool:
    return rows.group.max(initial=0) > len(posterior.groups)


def _draws_for_bounds(posterior: Posterior, rows: Rows, tails: np.ndarray) -> np.ndarray:
    """All of them; or for a bulk question, as few as keep a pilot sample's bounds near those under all."""
    draws = posterior.draws
    if _is_simulated(posterior, rows):
        return bulk_draws(posterior, rows)
    if len(draws) * len(rows) <= _BULK_CELLS or len(draws) <= _PILOT_DRAWS:
        return np.arange(len(draws))
    chosen = np.random.default_rng(0).choice(len(rows), min(len(rows), _PILOT_PAIRS), replace=False)
    values = all_draws(posterior, rows.take(chosen)).reshape(len(draws), -1)
    exact, count = quantiles(values, tails), _PILOT_DRAWS
    unit = 1 if posterior.observation.is_binary else np.ptp(values)
    while np.abs(quantiles(values[draws.spaced(count)], tails) - exact).mean(1).max() > _BOUND_ERROR * unit:
        count += count // 2
    return draws.spaced(count)


def _measure_draws(measure: Measure, posterior: Posterior, rows: Rows, draws: np.ndarray) -> np.ndarray:
    """(draws, P), with no imputation."""
    out = np.empty((len(draws), len(rows)))
    distinct, places = np.unique(draws, return_inverse=True)
    level, part, part_index = rows.level, rows, None
    for number, index, found in by_draw(posterior, rows.compared, distinct):  # choices come all at once
        if index is not part_index:
            part, part_index = rows.take(index), index
        for place in np.flatnonzero(places == number):
            own = own_parameters(posterior, distinct[number], level[index])
            out[place, index] = measure(torch.from_numpy(found[0]), own, part)
    return out


def for_each_draw(
    measure: Measure,
    posterior: Posterior,
    rows: Rows,
    draws: np.ndarray,
    reduce: Callable[[ImputedRows, np.ndarray], np.ndarray] = ImputedRows.average,
) -> np.ndarray:
    """(draws, P) values of `measure`, a function of log odds, the observation's parameters and their rows.

    Args:
        reduce: turns the (draws, R) values of rows whose missing values were imputed into (draws, P).
    """
    out = np.empty((len(draws), len(rows)))
    for index, part in impute_rows(posterior, rows, _get_chunk_size(len(draws))):
        if isinstance(part, ImputedRows):
            out[:, index] = reduce(part, _measure_draws(measure, posterior, part.rows, draws))
        elif part is rows:
            return _measure_draws(measure, posterior, rows, draws)
        else:
            out[:, index] = _measure_draws(measure, posterior, part, draws)
    return out


def means(posterior: Posterior, rows: Rows, draws: np.ndarray) -> np.ndarray:
    """(draws, P) link probabilities, or expected values. All rows at once.

    Each draw has its own imputation of missing values, and the mean over draws is that over all imputations.
    """
    mean, reduce = posterior.observation_of(rows).mean, partial(ImputedRows.select_unbiased, draws=draws)
    return for_each_draw(lambda odds, own, _: mean(odds, own), posterior, rows, draws, reduce)


def _of_labels(
    measure: Callable[[Any, Any], Any],
    posterior: Posterior,
    rows: Rows,
    draws: np.ndarray,
    reduce: Callable[[ImputedRows, np.ndarray], np.ndarray],
) -> np.ndarray:
    """(draws, P) of a function of the labels' distribution, at the rows' rates, and of their own labels."""
    out, distribution = np.empty((len(draws), len(rows))), posterior.observation_of(rows).distribution

    def of_draw(odds: torch.Tensor, own: Any, part: Rows) -> Any:
        return measure(distribution(odds, own, 1.0 if part.rates is None else part.rates), part.labels)

    for places, part in parts(rows, len(draws)):
        out[:, places] = for_each_draw(of_draw, posterior, part, draws, reduce)
    return out


def sampled_labels(posterior: Posterior, rows: Rows, draws: np.ndarray, seed: int) -> np.ndarray:
    # A point estimate has one draw, whose repeats take turns at the imputations.
    reduce = partial(ImputedRows.select, draws=np.arange(len(draws)) if posterior.is_point else draws)
    with alone(seed):
        return _of_labels(lambda distribution, _: distribution.sample(), posterior, rows, draws, reduce)


def log_likelihoods(posterior: Posterior, rows: Rows, draws: np.ndarray) -> np.ndarray:
    """(draws, P), with missing values summed out."""

    def compute_log_probability(distribution: Any, labels: np.ndarray) -> torch.Tensor:
        return distribution.log_prob(torch.tensor(labels))

    with one_thread():
        return _of_labels(compute_log_probability, posterior, rows, draws, ImputedRows.average_logs)


def compute_nonzero_probabilities(posterior: Posterior, rows: Rows, draws: np.ndarray) -> np.ndarray:
    """(draws, P) probabilities of a link, or of a count above zero, at the rows' rates."""
    if posterior.observation.is_binary:
        return among_kept(means(posterior, rows, draws), 1.0 if rows.rates is None else rows.rates)

    def compute_probability(distribution: Any, _: Any) -> torch.Tensor:
        return -distribution.log_prob(torch.zeros(())).expm1()

    return _of_labels(
        compute_probability, posterior, rows, draws, partial(ImputedRows.select_unbiased, draws=draws)
    )


def require_room(posterior: Posterior, rows: Rows) -> None:
    request = f"{len(posterior.draws):,} draws for each of {len(rows):,} pairs"
    advice = "Ask about fewer pairs at a time, or use predict."
    require_memory(24 * len(posterior.draws) * len(rows), request, advice)


def all_draws(posterior: Posterior, rows: Rows) -> np.ndarray:
    """(chain, draw, pair) of `means`."""
    require_room(posterior, rows)
    count = len(posterior.draws)
    found = by_parts(posterior, lambda part: means(posterior, part, np.arange(count)), rows, count, count)
    return found.reshape(*posterior.draws.shape, len(rows))


def mean(posterior: Posterior, rows: Rows, count: int) -> np.ndarray:
    """(P,) over `count` draws."""
    draws = posterior.draws.spaced(count)
    return by_parts(posterior, lambda part: means(posterior, part, draws).mean(0)[None], rows, 1, len(draws))[
        0
    ]


def summary(
    posterior: Posterior, rows: Rows, interval: float, of_new_value: bool = False, count: int | None = None
) -> pd.DataFrame:
    tails, observation = interval_tails(interval), posterior.observation_of(rows)
    if count is not None:
        draws = posterior.draws.spaced(count)
    else:
        draws = bulk_draws(posterior, rows) if of_new_value else _draws_for_bounds(posterior, rows, tails)

    def of_means(part: Rows) -> np.ndarray:
        values = means(posterior, part, draws)
        if posterior.is_point:
            return np.vstack([values, np.full((3, len(part)), np.nan)])
        centre, bounds = values.mean(axis=0), quantiles(values, tails)
        values -= centre
        return np.vstack([centre, np.sqrt(np.einsum("dp,dp->p", values, values) / len(draws)), bounds])

    columns = by_parts(posterior, of_means, rows, 4, len(draws))
    repeated = np.resize(draws, max(len(draws), _NEW_VALUES))
    # One part after another, since they share torch's generator.
    for places, part in parts(replace(rows, rates=None), len(repeated)) if of_new_value else []:
        values = observation.values(sampled_labels(posterior, part, repeated, posterior.run.seed))
        columns[1:, places] = np.vstack([values.std(axis=0), np.quantile(values, tails, 0, method="nearest")])
    return rows.table(dict(zip([observation.mean_name, "sd", "lower", "upper"], columns)))


def _sum_causes(posterior: Posterior, rows: Rows, draws: np.ndarray) -> np.ndarray:
    """(1 + K + 1, P) sums over `draws` of the probability of a link, then of one by each cause."""
    total = np.zeros((posterior.draws.n_components + 2, len(rows)))
    for _, index, found in by_draw(posterior, rows, draws, reasons=True):
        found[0] = expit(found[0])
        found[1:] *= found[0]
        total[:, index] += found
    return total


def reasons(posterior: Posterior, rows: Rows, draws: np.ndarray) -> np.ndarray:
    """(K + 1, P): E[the component, or the leak, fires] / E[P(link)]."""
    height = posterior.draws.n_components + 1

    def of_part(part: Rows) -> np.ndarray:
        total = np.zeros((1 + height, len(part)))
        for index, each in impute_rows(posterior, part, _get_chunk_size(len(draws))):
            if isinstance(each, ImputedRows):
                total[:, index] = each.average(_sum_causes(posterior, each.rows, draws))
            else:
                total[:, index] = _sum_causes(posterior, each, draws)
        return total[1:] / np.maximum(total[0], np.finfo(float).tiny)

    return by_parts(posterior, of_part, rows, height, len(draws))
