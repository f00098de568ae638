"""Learning how a new item links, by hiding the links of training items a fold at a time."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from sca_bayes.data.near_misses import with_added
from sca_bayes.data.pairs import spaced
from sca_bayes.data.rows import Rows
from sca_bayes.data.ties import Ties
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict.one_draw import usual_parameters
from sca_bayes.predict.unseen.company import BOTH, Company
from sca_bayes.predict.unseen.graph_doubt import GraphDoubt, added_by_graph
from sca_bayes.predict.unseen.own_view import own_view_without_ends
from sca_bayes.predict.unseen.regression import Examples, Regression

_FOLDS, _FOLDS_OF_FEW, _FEW = 10, 5, 200  # a tenth of few items would have next to no pairs of its own
_MOST_ROUNDS, _LAST_WAVES = 4, 6
_ROWS, _TIES = 100_000, 10_000  # enough of each to learn from
_RESCALING, _OF_VIEW = 3, 7  # leading columns: those that rescale the fit's view, and all that come from it
_MORE_PAIRS = 8000  # for each fold
_ASKED = 1000  # items of a fold, since each is compared with all the others


class Lesson(NamedTuple):
    regression: Regression
    doubt: GraphDoubt


def learn(posterior: Posterior, groups: list[int]) -> dict[int, Lesson]:
    """For groups that share coefficients, by which end is new."""
    groups, found = groups[-_LAST_WAVES:], defaultdict(list)
    for group in groups:
        for new_end, examples, added in _examples(posterior, group, _ROWS // len(groups)):
            found[new_end].append((added, *examples))
    joined = {end: list(map(np.concatenate, zip(*parts))) for end, parts in found.items()}
    return {end: _lesson(posterior, Examples(*others), added) for end, (added, *others) in joined.items()}


def company(posterior: Posterior, group: int, hidden: np.ndarray | None = None) -> Company:
    kept = posterior.items.seen_places[:-1] >= 0
    ties = posterior.groups.read_by(group) or posterior.groups[group]
    return Company(posterior.items.in_group(group), ties, kept if hidden is None else kept & ~hidden)


def by_new_end(rows: Rows, is_new: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Which end is new, some places among the rows, and their pairs. Without direction, it is the first."""
    kinds, pairs, space = is_new @ [1, 2] - 1, rows.pairs, rows.items.space
    if not (space.directed or space.two_mode):
        pairs = np.where((kinds == 1)[:, None], pairs[:, ::-1], pairs)
        kinds[kinds == 1] = 0
    for new_end in (0, 1, BOTH):
        if len(index := np.flatnonzero(kinds == new_end)):
            yield new_end, index, pairs[index]


def columns_of(view: np.ndarray, of_company: list[np.ndarray], is_newcomer: np.ndarray | float) -> np.ndarray:
    """The regression's. It adds to the sum of the fit's own view, which comes first.

    A hidden regular of waves keeps ties where they are likely, so real newcomers get a level and a slope.
    """
    base = view.sum(axis=1)
    of_base = [base, np.broadcast_to(is_newcomer, len(view)), is_newcomer * base]
    root_of_plain = np.exp(view[:, 0].clip(max=0) / 2)
    return np.column_stack([*of_base, view, root_of_plain, *of_company]).astype(np.float64)


def _examples(posterior: Posterior, group: int, most: int) -> Iterator[tuple[int, Examples, np.ndarray]]:
    """Which end is hidden, some examples, and what graph terms added to them in the fit."""
    masks, folds = zip(*_folds(posterior, group, most))
    every = Rows.of(posterior.items.own, np.vstack([fold.pairs for fold in folds]), group)
    is_new, starts = [x[fold.pairs] for x, fold in zip(masks, folds)], np.cumsum(list(map(len, folds)))
    views = np.split(own_view_without_ends(posterior, every, np.vstack(is_new)), starts)
    by_graph = np.split(added_by_graph(posterior, every), starts)
    # Waves may show real newcomers, who need not link as a hidden regular does.
    is_newcomer = np.full(len(every.items.ids), bool(earlier := posterior.groups.earlier(group)))
    for ties in earlier:
        is_newcomer &= False if ties.present is None else ~ties.present
    for hidden, fold, new, view, added in zip(masks, folds, is_new, views, by_graph):
        network, known = company(posterior, group, hidden), dict[Any, Any]()
        newcomers = (is_newcomer[fold.pairs] * new).sum(axis=1) / new.sum(axis=1)
        for new_end, at, pairs in by_new_end(fold, new):
            of_company = network.columns(every.items.in_group(group), pairs, new_end, known)
            columns = columns_of(view[at], of_company, newcomers[at])
            items = pairs if new_end == BOTH else pairs[:, [new_end] * 2]
            examples = Examples(view[at].sum(axis=1), columns, fold.labels[at], 1 / fold.rates[at], items)
            yield new_end, examples, added[at]


def _folds(posterior: Posterior, group: int, most: int) -> Iterator[tuple[np.ndarray, Rows]]:
    """Masks of hidden items, and rows that touch those. A row's rate is how often it is expected to come."""
    rows, ties = posterior.rows.take(posterior.rows.group == group), posterior.groups[group]
    seen, rng, n_rows, n_ties = posterior.items.seen, np.random.default_rng(0), 0, 0
    n_folds = _FOLDS if len(seen) > _FEW else _FOLDS_OF_FEW
    rounds = int(np.clip(most // (2 * len(rows)), 1, _MOST_ROUNDS))
    for members in (each for _ in range(rounds) for each in np.array_split(rng.permutation(seen), n_folds)):
        hidden, asked = np.zeros((2, len(rows.items.ids)), bool)
        hidden[members], asked[members[:_ASKED]] = True, True
        own = rows.take((asked | ~hidden)[rows.pairs].all(axis=1) & asked[rows.pairs].any(axis=1))
        own = own.take(spaced(np.arange(len(own)), most))
        if ties.rest:
            own = _with_more_non_links(own, ties, members[:_ASKED], rng)
        if len(own):
            yield hidden, replace(own, rates=np.where(own.labels, 1, own.rates) * rounds)
        n_rows, n_ties = n_rows + len(own), n_ties + int(np.count_nonzero(own.labels))
        if n_rows > 2 * most or (len(members) >= _ASKED and n_ties > _TIES):
            break


def _with_more_non_links(rows: Rows, ties: Ties, members: np.ndarray, rng: np.random.Generator) -> Rows:
    """Between two hidden items they are sampled anew, since the fit's own are too few to go by."""
    ranks = rng.choice(total := len(members) ** 2, count := min(total, _MORE_PAIRS), replace=False)
    pairs = members[np.column_stack(np.divmod(ranks, len(members)))]
    pairs = pairs[ties.space.admits(pairs)]
    pairs = pairs[ties.values(pairs) == 0]
    rate = count / total * (1 if ties.space.directed or ties.space.two_mode else 2)
    rows = rows.take((rows.labels > 0) | ~np.isin(rows.pairs, members).all(axis=1))
    return with_added(rows, pairs, np.zeros(len(pairs), int), np.append(rows.rates, [rate] * len(pairs)))


def _lesson(posterior: Posterior, examples: Examples, by_graph: np.ndarray) -> Lesson:
    observation, own = posterior.observation, usual_parameters(posterior)
    labels = torch.tensor(examples.labels)

    def log_likelihood(answers: np.ndarray) -> np.ndarray:
        odds = observation.from_additive(torch.from_numpy(answers))
        return observation.distribution(odds, own).log_prob(labels).numpy()

    regression = Regression.fit(examples, log_likelihood, _RESCALING, _OF_VIEW)
    answers = regression.answers(examples.base, regression.design(examples.columns))
    return Lesson(regression, GraphDoubt.fit(answers, by_graph, examples.weights))
