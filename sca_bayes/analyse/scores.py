"""Scoring a fit on held-out pairs."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from sklearn.metrics import average_precision_score, r2_score, roc_auc_score

from sca_bayes.analyse.agreement import agreement, answers_to, repeats_training
from sca_bayes.data.pair_data import PairData
from sca_bayes.data.pairs import each_value
from sca_bayes.data.rows import Rows
from sca_bayes.errors import DataWarning, warn
from sca_bayes.observations.link import among_kept
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict import evaluation
from sca_bayes.predict.question import ask

_DRAWS = 200  # for the log loss of values
_ALL_PAIRS, _ALL_DRAWS = 2**20, 32  # for the scores over all pairs
_TOP = 1000
_TIED = 1e-6
_FEW = 10  # sampled non-links, in a list as long as there are links


def calibration_table(probability: np.ndarray, labels: np.ndarray, bins: int = 10) -> pd.DataFrame:
    """For equal-width bins of probability: its mean, the fraction of links, and the number of pairs."""
    groups = pd.DataFrame({"predicted": probability, "observed": labels}).groupby(
        np.minimum((probability * bins).astype(int), bins - 1)
    )
    return groups.mean().assign(pairs=groups.size())


def labels_for(posterior: Posterior, test: PairData) -> np.ndarray:
    """The test's labels, with levels numbered as the fit numbers them."""
    observation = posterior.observation
    if test.kind != observation.kind:
        raise ValueError(f"The fit is of kind {observation.kind!r}, but the test pairs are {test.kind!r}.")
    return observation.renumbered(test.labels, test.levels)


def score(posterior: Posterior, test: PairData, *, layer: Any = None) -> pd.Series:
    """For links: accuracy, auc, average_precision, log_loss, calibration_error and interval_width.

    The first five are about the test's own pairs, and allow for `test.non_link_rate`. The width is the mean
    of `predict`'s 90% intervals. Where non-links were sampled, three more are about all the pairs that the
    test stands for: average_precision_all; and top_expected and top_found, the links that the 1,000 likeliest
    should hold and do hold. Beyond a million pairs, or if the other non-links are not known, a weighted
    sample stands for them, and its 1,000 likeliest for a longer list.

    Counts, ratings and levels have r2, rmse, mean_absolute_error, log_loss, coverage (of the values, by 90%
    intervals for a new one) and interval_width. Waves add new_auc and new_log_loss, among the pairs that were
    not tied in the wave before.

    Triplets have accuracy, log_loss, calibration_error and interval_width. For those, and for data with
    raters, three more are about the test's questions that others answered too, in it or in training:
    `repeated` is their share; `agreement` is how often two raters agree, or the correlation of their values;
    and `ceiling` is the most accuracy, or r2, which that leaves for one answer to each question, beside each
    rater's own level. Only a fit that knows each rater's own reasons or spread can pass it.

    Example:
        >>> bool(result.score(test)["auc"] > 0.8)
        True
    """
    if not isinstance(test, PairData):
        raise TypeError(f"test must be a PairData, not {type(test).__name__}.")
    rows = replace(ask(posterior, test, layer=layer), labels=labels_for(posterior, test), rates=None)
    is_known, before = np.zeros(len(rows), bool), np.full(len(rows), np.nan)
    for group, index in each_value(rows.group):
        pairs, earlier = rows.take(index).table_pairs, posterior.groups.earlier(group)
        is_known[index] = posterior.groups[group].is_listed(pairs) & (pairs >= 0).all(axis=1)
        before[index] = earlier[-1].values(pairs) if earlier else np.nan
    answers = answers_to(posterior, rows) if _is_judged(posterior, test) else None
    if answers is not None:
        is_known &= repeats_training(answers, rows.rater is not None)
    _warn_if_seen(is_known, before, rows.labels)
    predictions = evaluation.summary(posterior, rows, 0.9)
    if rows.choice is not None:
        scores = _of_choices(posterior, rows, predictions["probability"].to_numpy())
    elif posterior.observation.is_binary:
        chances = among_kept(predictions["probability"].to_numpy(), test.non_link_rate)
        scores = _of_links(chances, rows.labels)
    else:
        scores = _of_values(posterior, rows, predictions["mean"].to_numpy())
    scores["interval_width"] = (predictions["upper"] - predictions["lower"]).mean()
    if answers is not None and (test.rater is not None or posterior.groups.raters is None):
        scores |= agreement(
            answers, len(rows.choice.answers) if rows.choice else 2 if test.kind == "link" else None
        )
    if test.non_link_rate < 1:
        scores |= _over_all_pairs(posterior, test, rows)
    if posterior.groups.in_time:  # ties persist, which flatters any forecast
        labels = rows.labels[before == 0]
        new = _of_links(chances[before == 0], labels) if len(set(labels)) > 1 else {}
        scores |= {f"new_{name}": new.get(name, np.nan) for name in ("auc", "log_loss")}
    return pd.Series(scores, dtype=float)


def _is_judged(posterior: Posterior, test: PairData) -> bool:
    return posterior.groups[0].is_judged or (test.rater is not None and not posterior.groups.noun)


def _warn_if_seen(is_training_pair: np.ndarray, before: np.ndarray, labels: np.ndarray) -> None:
    if is_training_pair.any():
        warn(
            f"{is_training_pair.sum():,} of the {len(labels):,} test pairs are training pairs, so the scores "
            "flatter the fit. Hold pairs out with data.split or data.folds.",
            DataWarning,
        )
    elif (is_known := ~np.isnan(before)).any() and (before == labels)[is_known].all():
        warn(
            "These labels are just those of the wave before, which the forecast reads, so the scores flatter "
            "the fit. If they are that wave's own, name it with layer=.",
            DataWarning,
        )


def _of_links(probability: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    linked = labels == 1
    return {
        "accuracy": np.mean((probability > 0.5) == linked),
        "auc": roc_auc_score(linked, probability),
        "average_precision": average_precision_score(linked, probability),
        "log_loss": -np.log(np.where(linked, probability, 1 - probability).clip(1e-15)).mean(),
        "calibration_error": _calibration_error(probability, labels),
    }


def _calibration_error(probability: np.ndarray, labels: np.ndarray) -> float:
    table = calibration_table(probability, labels)
    return np.average((table["predicted"] - table["observed"]).abs(), weights=table["pairs"])


def of_every_answer(posterior: Posterior, rows: Rows, written: np.ndarray) -> np.ndarray:
    """(answers, P) chances, from those of the answers as written, which stay first."""
    assert rows.choice is not None
    others = [
        evaluation.mean(posterior, replace(rows, pairs=rows.pairs[:, order]), _DRAWS)
        for order in rows.choice.answers[1:]
    ]
    return np.vstack([written, others / np.sum(others, axis=0).clip(1e-300) * (1 - written)])


def _of_choices(posterior: Posterior, rows: Rows, written: np.ndarray) -> dict[str, float]:
    chances = of_every_answer(posterior, rows, written)
    leads = chances > chances.max(axis=0) - _TIED  # the answer comes first, and must not win a tie by that
    return {
        "accuracy": np.mean(leads[0] / leads.sum(axis=0)),
        "log_loss": -np.log(written.clip(1e-15)).mean(),
        "calibration_error": _calibration_error(chances.ravel(), np.arange(chances.size) < len(rows)),
    }


def _over_all_pairs(posterior: Posterior, test: PairData, rows: Rows) -> dict[str, float]:
    """A sample of non-links has next to none from the top of the list, so this goes back to the others."""
    own = [ties for ties in test._groups.ties if len(ties.labels)]
    groups = rows.group[np.cumsum([len(ties.labels) for ties in own]) - 1]
    pairs, *others = zip(*(ties.all_known(_ALL_PAIRS // len(own)) for ties in own))
    labels, weights = map(np.concatenate, others)
    every = Rows(rows.items, np.vstack(pairs), groups.repeat(list(map(len, pairs))))
    chances = evaluation.mean(posterior, every, _ALL_DRAWS)
    top = np.argsort(-chances, kind="stable")[:_TOP]
    if weights.max() > max(_FEW, labels.sum() / _FEW):
        warn(
            f"Each sampled non-link stands for {weights.max():,.0f} pairs, beside {labels.sum():,} links. "
            "So the top of the list has next to none of them, and average_precision_all is rough.",
            DataWarning,
        )
    return {
        "average_precision_all": average_precision_score(labels, chances, sample_weight=weights),
        "top_expected": chances[top] @ weights[top],
        "top_found": labels[top].sum(),
    }


def _of_values(posterior: Posterior, rows: Rows, mean: np.ndarray) -> dict[str, float]:
    values, draws = posterior.observation.values(rows.labels), posterior.draws.spaced(_DRAWS)
    total = sum(
        (logsumexp(evaluation.log_likelihoods(posterior, part, draws), axis=0) - np.log(len(draws))).sum()
        for _, part in evaluation.parts(rows, len(draws))
    )
    new = evaluation.summary(posterior, rows, 0.9, of_new_value=True, count=_DRAWS)
    return {
        "r2": r2_score(values, mean),
        "rmse": np.sqrt(np.mean((values - mean) ** 2)),
        "mean_absolute_error": np.mean(np.abs(values - mean)),
        "log_loss": -total / len(rows),
        "coverage": np.mean((new["lower"] <= values) & (values <= new["upper"])),
    }
