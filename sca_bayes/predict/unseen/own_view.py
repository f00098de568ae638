"""What the fit itself says of a pair from the features and covariates alone."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from sca_bayes.data.pairs import PairSpace, compact, spaced
from sca_bayes.data.rows import Rows
from sca_bayes.posterior.draws import DrawReader
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict.one_draw import evaluate, own_parameters, reader, with_terms
from sca_bayes.terms.pairs import Pairs

_DRAWS, _DRAWS_TO_FORGET = 32, 128
_USUAL_GAP = 1.2  # between two standard normals
_FAR = 20.0  # log odds


def own_view(posterior: Posterior, rows: Rows, is_new: np.ndarray) -> np.ndarray:
    """(P, 3) means of what the components and the leak give, what terms add, and any old end's effect.

    The rows are of one group, and `is_new` is a (P, 2) mask of their ends.
    """
    draws = _draws(posterior)[1]
    return sum(_views(posterior, rows, is_new, draws)) / len(draws)  # type: ignore[return-value]


def own_view_without_ends(posterior: Posterior, rows: Rows, hidden: np.ndarray) -> np.ndarray:
    """(P, 3): `own_view`, had the fit not seen the labels of the ends in the (P, 2) mask.

    A metric with many parameters remembers its training items. Leaving an item out moves a posterior mean by
    its covariance with that item's log likelihood, to first order (the infinitesimal jackknife). The mean
    over all the rows is left as it is: it would fall without a popular item, and so give that item away.
    """
    draws, averaged = _draws(posterior)
    pulls = _log_likelihoods(posterior, draws, items := np.unique(rows.pairs[hidden]))
    pulls[:, items] -= pulls[:, items].mean(axis=1, keepdims=True)  # a chain in a poor mode lowers them all
    pulls = np.pad(pulls - pulls.mean(axis=0), [(0, 0), (0, 1)]) / len(draws)
    found, (first, second) = np.zeros((len(rows), 3)), np.where(hidden, rows.pairs, -1).T
    shares = np.isin(draws, averaged) / len(averaged)
    for view, share, pull in zip(_views(posterior, rows, hidden, draws), shares, pulls):
        found += share * view - (pull[first] + pull[second])[:, None] * (view - view.mean(axis=0))
    return found


def _draws(posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
    """Those for covariances, and those of them for means."""
    draws = posterior.draws.spaced(_DRAWS_TO_FORGET)
    return draws, spaced(draws, _DRAWS)


def _views(posterior: Posterior, rows: Rows, is_new: np.ndarray, draws: np.ndarray) -> Iterator[np.ndarray]:
    """The ends' positions are a usual distance apart.

    A point estimate has no draws to forget with. So it leaves out what remembers single items: their effects,
    and the metrics of a table of many columns.
    """
    group, observation = posterior.level(rows.group[0]), posterior.observation
    columns = posterior.terms[group].plain_columns(Pairs.of(rows.items, posterior.groups, group, rows.pairs))
    (sources, first), (targets, second) = (compact(end, len(rows.items.ids)) for end in rows.pairs.T)
    ends = rows.items.in_group(group).take(both := np.append(sources, targets))
    params = DrawReader(
        posterior.draws, ends.ids, posterior.items.seen_places[rows.items.table_rows[both]], True
    )
    items = posterior.items.asked(ends, PairSpace(len(both)), np.full(len(both), -1))
    rows = replace(Rows.of(items, np.column_stack([first, second + len(sources)]), group), columns=columns)
    is_read, apart = ~is_new & (not posterior.is_point), posterior.draws.latents
    has_metrics = not posterior.is_point or posterior.items.directions is None
    if apart is not None:
        apart = np.zeros((len(both), apart.shape[-1]), apart.dtype)
        apart[: len(sources)] = _USUAL_GAP
    for draw in draws.tolist():
        theta, effects = params[draw], np.zeros(len(rows))
        if (offsets := theta.item_offsets(group)) is not None:
            effects = (offsets[rows.pairs, [0, 1]] * is_read) @ np.ones(2)
        found = posterior.log_odds(replace(theta, latents=apart, offset_loading=None), rows)
        plain = observation.to_additive(torch.from_numpy(found.plain).double()).numpy()
        yield np.column_stack([plain.clip(-_FAR, _FAR) * has_metrics, found.offset, effects])


def _log_likelihoods(posterior: Posterior, draws: np.ndarray, items: np.ndarray) -> np.ndarray:
    """(draws, N): for each of these items, that of all its training rows."""
    every, n_items = replace(posterior.rows, items=posterior.items.own), len(posterior.items.ids)
    found, is_needed = np.zeros((len(draws), n_items)), np.isin(every.pairs, items).any(axis=1)
    for group in np.unique(every.group[is_needed]):
        rows = with_terms(posterior, every.take(is_needed & (every.group == group)))
        params, labels = reader(posterior, rows), torch.tensor(rows.labels)
        for total, draw in zip(found, draws.tolist()):
            odds = torch.from_numpy(evaluate(posterior, params[draw], rows)[0])
            own = posterior.observation.distribution(odds, own_parameters(posterior, draw), rows.rates)
            total += np.bincount(rows.pairs.ravel(), own.log_prob(labels).numpy().repeat(2), n_items)
    return found
