"""Fitting the calibration of a posterior whose non-links were sampled.

The likelihood of a sample never learns that the other pairs are non-links too. Log odds stay too uncertain,
which raises their mean probability, and those far above the log of the sampling rate are hardly constrained.
A linear spline of each draw's log odds corrects both. It maximises the likelihood of the whole network under
the mean probability, with training pairs left out of the posterior by importance sampling.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, softmax

from sca_bayes.data.pairs import contains, distinct, spaced
from sca_bayes.data.rows import Rows
from sca_bayes.isolation import on_cores
from sca_bayes.posterior.calibration import compute_spline_basis
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict import evaluation

_DRAWS, _SCREENING_DRAWS = 128, 4
_MAX_LINKS, _MAX_NON_LINKS = 10_000, 2**19  # the second is for the training rows, and again for fresh pairs
_FRESH_PER_TRAINING_ROW = 8
_THINNED_NON_LINKS = 10_000  # drawn from those in proportion to their weighted probability
_CHUNK_ROWS = 2**16
_MIN_THINNING_RATE = 0.002
_KNOT_QUANTILES = [0.25, 0.5, 0.75]  # of the links' log odds
_SLOPE_PRIOR_SD, _MIN_SLOPE = 0.15, 0.1
_MAX_LOG_ODDS = 30.0


class _Sample(NamedTuple):
    """P labelled pairs that stand for all the known pairs."""

    log_odds: np.ndarray  # (draws, P)
    draw_weights: np.ndarray  # (draws, P), which leave a training pair's own label out
    labels: np.ndarray
    weights: np.ndarray  # how many pairs each stands for


def with_calibration(posterior: Posterior) -> Posterior:
    """The posterior with a spline for each set of groups that share terms, if non-links were sampled.

    The poster's model, which has neither terms nor per-item latent variables, is left as it is written.
    """
    if posterior.groups[0].non_link_rate == 1 or not (posterior.terms.width or posterior.draws.layouts):
        return posterior
    splines = []
    for groups in posterior.groups.sharing_terms:
        samples = [_sample_group(posterior, group, len(groups)) for group in groups]
        sample = _Sample(*(np.concatenate(field, axis=-1) for field in zip(*samples)))
        # A point estimate cannot leave a link out, so its overfit would call for slopes above 1.
        splines.append(_fit_spline(sample, max_slope=1.0 if posterior.is_point else None))
    return replace(posterior, calibration=np.array(splines))


def _sample_group(posterior: Posterior, group: int, group_count: int) -> _Sample:
    rows, weights = _select_pairs(posterior, group, group_count)
    chunks = [rows.take(slice(start, start + _CHUNK_ROWS)) for start in range(0, len(rows), _CHUNK_ROWS)]
    compute_means = partial(evaluation.means, posterior, draws=posterior.draws.spaced(_SCREENING_DRAWS))
    expected = weights * np.hstack(list(on_cores(compute_means, chunks))).mean(axis=0)
    rates = expected * _THINNED_NON_LINKS / group_count / max(expected[rows.labels == 0].sum(), 1e-300)
    rates = np.where(rows.labels == 1, 1.0, rates.clip(_MIN_THINNING_RATE, 1))
    mask = np.random.default_rng(group).random(len(rows)) < rates
    rows, draws = rows.take(mask), posterior.draws.spaced(_DRAWS)
    log_odds = evaluation.for_each_draw(lambda odds, *_: odds, posterior, rows, draws)
    log_odds = log_odds.clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)
    # A fresh pair has an infinite rate here, and so a log likelihood of 0 in every draw.
    log_likelihoods = log_expit((2 * rows.labels - 1) * (log_odds - np.log(rows.rates)))
    return _Sample(log_odds, softmax(-log_likelihoods, axis=0), rows.labels, (weights / rates)[mask])


def _select_pairs(posterior: Posterior, group: int, group_count: int) -> tuple[Rows, np.ndarray]:
    """Some of a group's training rows and of its other known non-links, and their weights.

    The non-links are estimated twice: by the training rows, each over its sampling rate; and by those rows
    once each, plus a fresh uniform sample. The two are mixed in proportion to their sampling rates.
    """
    training, ties = posterior.rows.take(posterior.rows.group == group), posterior.groups[group]
    fresh_pairs, fresh_weights, fresh_fraction = training.pairs[:0], np.empty(0), 0.0
    if ties.rest:
        count = min(_FRESH_PER_TRAINING_ROW * len(training), _MAX_NON_LINKS // group_count)
        pairs, _, weights = (each[len(ties.pairs) :] for each in ties.all_known(count))
        is_fresh = ~contains(distinct(ties.space.keys(training.pairs)), ties.space.keys(pairs))
        is_fresh &= (posterior.items.seen_places[pairs] >= 0).all(axis=1)
        fresh_pairs, fresh_weights = pairs[is_fresh], weights[is_fresh]
        fresh_fraction = 1 / (1 + ties.non_link_rate * weights[0]) if len(weights) else 0.0
    weights = np.where(training.labels == 1, 1.0, fresh_fraction + (1 - fresh_fraction) / training.rates)

    chosen = []
    for label, max_count in {1: _MAX_LINKS, 0: _MAX_NON_LINKS}.items():
        index = np.flatnonzero(training.labels == label)
        chosen.append(spaced(index, max_count // group_count))
        weights[index] *= len(index) / max(len(chosen[-1]), 1)
    training, weights = training.take(index := np.concatenate(chosen)), weights[index]
    rows = Rows.of(
        posterior.items,
        np.vstack([training.pairs, fresh_pairs]),
        group,
        np.pad(training.labels.astype(np.int64), (0, len(fresh_pairs))),
    )
    rates = np.append(training.rates, np.full(len(fresh_pairs), np.inf))
    weights = np.append(weights, fresh_fraction * fresh_weights)
    return replace(rows, rates=rates, rater=training.rater), weights  # data with raters have no fresh pairs


def _fit_spline(sample: _Sample, max_slope: float | None) -> np.ndarray:
    """The knots, intercept and slopes that `posterior.calibration.calibrate` takes."""
    is_link = sample.labels == 1
    knots = np.quantile(sample.log_odds[:, is_link], _KNOT_QUANTILES)
    basis = compute_spline_basis(sample.log_odds, knots).reshape(len(knots) + 1, -1)

    def compute_loss(params: np.ndarray) -> tuple[float, np.ndarray]:
        by_draw = expit(params[0] + params[1:] @ basis).reshape(sample.log_odds.shape)
        mean = (sample.draw_weights * by_draw).sum(axis=0).clip(1e-15, 1 - 1e-15)
        z_scores = (params[1:] - 1) / _SLOPE_PRIOR_SD
        loss = z_scores @ z_scores / 2 - sample.weights @ np.log(np.where(is_link, mean, 1 - mean))
        by_mean = sample.weights * (mean - is_link) / (mean * (1 - mean))
        by_log_odds = (by_mean * sample.draw_weights * by_draw * (1 - by_draw)).ravel()
        return loss, np.append(by_log_odds.sum(), basis @ by_log_odds + z_scores / _SLOPE_PRIOR_SD)

    identity = np.append(knots[len(knots) // 2], np.ones(len(basis)))
    bounds = [(None, None), *[(_MIN_SLOPE, max_slope)] * len(basis)]
    return np.append(knots, minimize(compute_loss, identity, jac=True, bounds=bounds, method="L-BFGS-B").x)
