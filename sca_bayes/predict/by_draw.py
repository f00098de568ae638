"""The log odds of some rows under each of a fit's draws."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.special import expit

from sca_bayes.backend.params import Arrays
from sca_bayes.data.groups import Groups
from sca_bayes.data.pairs import each_value
from sca_bayes.data.rows import Rows
from sca_bayes.data.ties import Ties
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict.one_draw import evaluate, reader, with_terms
from sca_bayes.predict.unseen import answers
from sca_bayes.terms.pairs import Pairs

PATHS = 200  # simulated futures; a probability's Monte Carlo error is then at most about 0.02
_TINY = np.finfo(float).tiny


def by_draw(
    posterior: Posterior, rows: Rows, draws: np.ndarray, reasons: bool = False
) -> Iterator[tuple[int, Any, np.ndarray]]:
    """In any order: a place among the `draws`, some places among the rows, and (1, P) log odds there.

    With `reasons`, K + 1 more lines follow: given a link, the chance that each component or the leak made it.
    """
    for kind, index in each_value(2 * rows.group + answers.is_learned(posterior, rows)):
        own, places = (rows, slice(None)) if len(index) == len(rows) else (rows.take(index), index)
        source = answers.by_draw if kind % 2 else _futures if kind // 2 > len(posterior.groups) else _present
        found = source(posterior, own, draws, reasons)
        if own.items.effect_corrections is not None:
            found = _correct_effects(
                posterior, found, own.items.effect_corrections[own.pairs, [0, 1]].sum(axis=1)
            )
        if posterior.is_point:  # one value of the parameters, which stands for all its futures
            yield 0, places, _mixed(found)
        else:
            yield from ((number, places, each) for number, each in enumerate(found))


def _correct_effects(
    posterior: Posterior, results: Iterator[np.ndarray], corrections: np.ndarray
) -> Iterator[np.ndarray]:
    for result in results:
        result[0] = posterior.observation.combined(*map(torch.from_numpy, (result[0], corrections))).numpy()
        yield result


def _mixed(worlds: Iterator[np.ndarray]) -> np.ndarray:
    """The log odds of the mean chance, and the reasons given a link in any of them."""
    total: Any = 0
    for found in worlds:
        link, none = expit([found[0], -found[0]]).clip(_TINY)
        total = total + np.vstack([link, none, link * found[1:]])
    return np.vstack([np.log(total[0]) - np.log(total[1]), total[2:] / total[0]])


def _predict(posterior: Posterior, params: Arrays, rows: Rows, role: np.ndarray | None = None) -> np.ndarray:
    """As `evaluate`, with a query's log odds calibrated."""
    result = evaluate(posterior, params, rows, role)
    if rows.is_query:
        result[0] = posterior.calibrate(result[0], rows.group[0])
    return result


def _present(posterior: Posterior, rows: Rows, draws: np.ndarray, reasons: bool) -> Iterator[np.ndarray]:
    rows = with_terms(posterior, rows)
    params, roles = reader(posterior, rows), posterior.draws.roles
    return (_predict(posterior, params[draw], rows, roles[draw] if reasons else None) for draw in draws)


def _futures(posterior: Posterior, rows: Rows, draws: np.ndarray, reasons: bool) -> Iterator[np.ndarray]:
    """Beyond the next wave, a draw simulates those between, and a point estimate has many such paths.

    Every simulated wave has the last one's items, and the parameters that the draw has for the next wave.
    """
    next_wave, last = len(posterior.groups), posterior.groups.ties[-1]
    terms, pairs = posterior.terms[next_wave], last.space.every()
    pairs = pairs[last.is_present(pairs) & (posterior.items.seen_places[pairs] >= 0).all(axis=1)]
    blank = Ties(last.space, pairs, np.zeros(len(pairs), np.int8), present=last.present)
    # The question's covariates hold in the waves between too, if it has all the items.
    items = rows.items
    while items.source is not None:
        items = items.source
    items = items if (items.rows_of_table() >= 0).all() else posterior.items.own
    everyone = Rows.of(items, items.rows_of_table()[pairs], next_wave)
    starts = [with_terms(posterior, each) for each in (everyone, rows)]
    readers = [reader(posterior, own) for own in starts]

    def after(groups: Groups, which: int) -> Rows:
        own = starts[which]
        if len(groups) == next_wave:
            return own
        return own.with_columns(
            terms.with_graph(own.columns, Pairs.of(own.items, groups, len(groups), own.pairs))
        )

    for path in range(PATHS) if posterior.is_point else draws.tolist():
        rng, groups = np.random.default_rng([posterior.run.seed, path]), posterior.groups
        draw = 0 if posterior.is_point else path
        of_everyone, asked = (each[draw] for each in readers)
        while len(groups) < rows.group[0]:
            chances = expit(_predict(posterior, of_everyone, after(groups, 0))[0])
            labels = (rng.random(len(chances)) < chances).astype(np.int8)
            groups = groups.followed_by(replace(blank, labels=labels))
        yield _predict(posterior, asked, after(groups, 1), posterior.draws.roles[draw] if reasons else None)
