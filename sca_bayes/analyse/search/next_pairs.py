"""Which pairs to label next.

A label y_j moves the prediction m_i of another pair. To first order, the expected fall in log loss is

    gain_j = mean_i [ cov(m_i, m_j)² / noise_i ] / (2 (var(m_j) + noise_j))

over the draws, where noise is the variance of a label given the parameters. Pairs are chosen one at a
time, and each choice updates the covariances as its label would, so the next asks about something else.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sca_bayes.analyse.search.top_links import get_held_out_keys, likely_unknown
from sca_bayes.data.pairs import contains, distinct, spaced
from sca_bayes.data.rows import Rows
from sca_bayes.errors import TooLargeError, require_count
from sca_bayes.isolation import one_thread
from sca_bayes.posterior.intervals import interval_tails
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict import evaluation
from sca_bayes.predict.new_items import locate_pairs
from sca_bayes.predict.queries import read_query_pairs

_MOST_PAIRS = 2000
_POOL = 50_000  # pairs that are screened
_SCREENING_DRAWS = 100
_SHORTLIST = 4000
_REFERENCE = 2000  # pairs whose predictions the labels should improve
_DRAWS = 1000


def next_pairs(
    posterior: Posterior, n: int = 20, interval: float = 0.9, *, among: Any = None, layer: Any = None
) -> pd.DataFrame:
    """The n unknown pairs whose labels would together teach the most, best first.

    Args:
        among: (P, 2) ids of the pairs that you could label; by default, any but the links from `with_scores`.

    Returns:
        (n, 7): the columns of `predict`, and `gain`, roughly the fall in log loss per pair of the
        network that the label should bring, once those above it are known.
    """
    require_count("n", n)
    interval_tails(interval)
    posterior.groups[0].require_pairs(
        "next_pairs", "Ask next about the triplets whose sd in predict is largest."
    )
    if posterior.is_point:
        raise ValueError(
            f"next_pairs looks for what the fit is unsure of, and {posterior.run.method} gives one estimate. "
            "Fit with the default method, or with SVI or NUTS."
        )
    if n > _MOST_PAIRS:
        raise TooLargeError(f"Ask for at most {_MOST_PAIRS:,} pairs, not {n:,}; label them and refit.")
    space = posterior.items.space
    group = posterior.group(layer)
    rng = np.random.default_rng(posterior.run.seed)
    with one_thread():
        rows = posterior.ask(_pool(posterior, group, among, rng), group)
        if len(rows) > _SHORTLIST:
            doubt = evaluation.by_parts(posterior, partial(_doubt, posterior), rows, 1, 4 * _SCREENING_DRAWS)[
                0
            ]
            rows = rows.take(np.argsort(-doubt, kind="stable")[:_SHORTLIST])
        reference = space.rows(space.sample(np.empty(0, np.int64), min(space.count, _REFERENCE), rng))
        asked, judged = (
            _deviations(posterior, each, _DRAWS) for each in (rows, posterior.ask(reference, group))
        )
        chosen, gains = choose(asked, judged, min(n, len(rows)))
    rows = replace(rows.take(chosen), level_names=posterior.groups.repeated(layer, len(chosen)))
    table = evaluation.summary(posterior, rows, interval)
    table.insert(6, "gain", gains)
    return table


def _pool(posterior: Posterior, group: int, among: Any, rng: np.random.Generator) -> np.ndarray:
    ties, space = posterior.groups[group], posterior.items.space
    if among is not None:
        pairs = locate_pairs(posterior.items, read_query_pairs(posterior.groups, among, "among"))
        keys = space.keys(pairs[space.admits(pairs)])
    else:
        listed, declared = distinct(space.keys(ties.pairs)), ties.unknown[:: 1 + len(ties.unknown) // _POOL]
        keys = np.append(space.sample(listed, min(space.count - len(listed), _POOL), rng), declared)
        if space.count - len(listed) > _POOL:  # in a sparse network, a uniform sample is all sure non-links
            keys = np.append(keys, likely_unknown(posterior, group, _SHORTLIST // 4))
        keys = keys[~contains(get_held_out_keys(posterior, group), keys)]
    pairs = space.rows(distinct(keys))
    if not len(pairs := pairs[~ties.is_known(pairs) & ties.is_present(pairs)]):
        raise ValueError(
            "Every pair has a label already. A list of links makes the others non-links, unless they are "
            "among unobserved=."
            if among is None
            else "among has no unlabelled pair."
        )
    return pairs


def _deviations(posterior: Posterior, rows: Rows, count: int) -> np.ndarray:
    """(draws, P) columns whose products are the covariances of predictions, in units of the labels' noise."""
    draws, observation = posterior.draws.spaced(count), posterior.observation
    # A label teaches about the parameters, and not about missing values, so those are averaged over.
    means, variances = (
        evaluation.for_each_draw(measure, posterior, rows, chosen)
        for measure, chosen in [
            (lambda odds, own, _: observation.mean(odds, own), draws),
            (lambda odds, own, _: observation.variance(odds, own), spaced(draws, _SCREENING_DRAWS)),
        ]
    )
    noise = len(draws) * variances.mean(axis=0)
    return ((means - means.mean(axis=0)) / np.sqrt(np.maximum(noise, 1e-30))).astype(np.float32)


def _doubt(posterior: Posterior, rows: Rows) -> np.ndarray:
    return np.square(_deviations(posterior, rows, _SCREENING_DRAWS)).sum(axis=0)[None]


def choose(asked: np.ndarray, judged: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Greedily, the columns of `asked` that teach most about those of `judged`, and each one's gain."""
    variances, cross = np.square(asked).sum(axis=0), asked.T @ judged
    chosen, gains = np.empty(count, int), np.empty(count)
    updates = np.empty(
        (count, asked.shape[1]), asked.dtype
    )  # the covariance is askedᵀasked - updatesᵀupdates
    for step in range(count):
        gain = np.einsum("ji,ji->j", cross, cross) / (2 * judged.shape[1] * (variances + 1))
        gain[chosen[:step]] = -np.inf
        chosen[step] = best = gain.argmax()
        gains[step], spread = gain[best], np.sqrt(variances[best] + 1)
        updates[step] = (asked[:, best] @ asked - updates[:step, best] @ updates[:step]) / spread
        cross -= np.outer(updates[step], cross[best] / spread)
        variances -= updates[step] ** 2
    return chosen, gains
