"""What sharing a column does to the chance of a link, with all else about the two items held fixed."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from sca_bayes.analyse.noted import NotedSeries
from sca_bayes.data.encode.encoding import Encoded
from sca_bayes.data.items import Items
from sca_bayes.data.pairs import PairSpace, compact
from sca_bayes.data.rows import Rows
from sca_bayes.data.ties import Ties
from sca_bayes.errors import some
from sca_bayes.isolation import one_thread
from sca_bayes.posterior.intervals import interval_tails, summarise
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict import evaluation

_PAIRS = 3000  # ties, and as many other pairs
_DRAWS = 400


def contrast(posterior: Posterior, column: str, interval: float = 0.9, *, layer: Any = None) -> pd.Series:
    """How much likelier a link would be if the pairs that differ in one of your columns shared it.

    Each end takes the other's value in turn. Item effects, positions, covariates, the other columns
    and the rest of the network stay as they are. Graph terms can hold most of a column's effect, so for
    all of it, fit `SCA(graph_terms=False)`. The answer shows which of the two it is, as does
    `attrs["question"]`.

    Returns:
        (9,): the mean, sd, lower and upper of the change, then the mean probability `if_different` and
        `if_shared`. For counts, ratings and levels, these are of the expected value. Then, for
        links and counts, the same change as an `odds_ratio` or `rate_ratio`, with its interval.
    """
    interval_tails(interval)
    group, draws = posterior.group(layer), posterior.draws.spaced(_DRAWS)
    items = posterior.items.in_group(group)
    rows, weights = _differing_pairs(items, posterior.groups.latest(group), _checked(items, column))
    with one_thread():
        apart = evaluation.means(posterior, posterior.ask(rows, group), draws)
        # Each end takes the other's value in turn, so the values stay as common as they were.
        changed = [Rows.of(*_made_alike(items, rows, str(column), end), group) for end in (0, 1)]
        alike = np.array([evaluation.means(posterior, each, draws) for each in changed])
    different, shared, observation = apart @ weights, alike.mean(axis=0) @ weights, posterior.observation
    found = {name: value[0] for name, value in summarise((shared - different)[:, None], interval).items()}
    found |= {"if_different": different.mean(), "if_shared": shared.mean()}
    if observation.has_natural_ties:
        gains, losses = shared, different
        if observation.is_binary:  # Mantel and Haenszel's, with each pair a stratum
            gains, losses = (x.mean(axis=0) @ weights for x in (alike * (1 - apart), apart * (1 - alike)))
        logs = summarise(np.log(gains.clip(1e-300) / losses.clip(1e-300))[:, None], interval)
        names = {observation.ratio_name: "mean", "ratio_lower": "lower", "ratio_upper": "upper"}
        found |= {name: np.exp(logs[key][0]) for name, key in names.items()}
    answer = NotedSeries(found, name=column)
    answer.attrs["notes"] = [answer.attrs.setdefault("question", _question(posterior, column))]
    return answer


def _question(posterior: Posterior, column: str) -> str:
    if posterior.is_pseudo:
        return (
            f"This is what sharing {column!r} adds given the rest of the network. Graph terms may hold most "
            "of its effect; for all of it, fit SCA(graph_terms=False)."
        )
    if posterior.terms.uses_graph:
        return f"This is what sharing {column!r} adds in one wave, given the earlier waves."
    return f"This is the whole effect of sharing {column!r}, given the other columns and not the network."


def _checked(items: Items, column: Any) -> str:
    columns = items.encoder.columns
    if items.space.two_mode:
        raise ValueError(
            "contrast makes no sense with targets=: an item and a target have no column to share. "
            "See effects()."
        )
    if not columns:
        raise ValueError("contrast needs a column, and the items have no features.")
    if str(column) not in columns:
        hint = " It is a covariate; see effects()." if str(column) in items.covariates else ""
        raise ValueError(f"There is no column {column!r}.{hint} The columns are {some(columns, 10)}.")
    return str(column)


def _differing_pairs(items: Items, ties: Ties, column: str) -> tuple[np.ndarray, np.ndarray]:
    """Training pairs that differ in the column, and weights that make them stand for the whole network's."""
    codes = pd.factorize(items.encoder.decode(items.values, column))[0][ties.pairs]
    differs = (codes[:, 0] != codes[:, 1]) & (codes >= 0).all(axis=1)
    if not differs.any():
        raise ValueError(f"No training pair differs in {column!r}, so there is nothing to compare.")
    return ties.weighted_sample(_PAIRS, differs)


def _made_alike(items: Items, rows: np.ndarray, column: str, end: int) -> tuple[Items, np.ndarray]:
    """The pairs with one end replaced by a copy that has the other end's value.

    A copy keeps its item's id and table row, and so its effects, positions, covariates and neighbours.
    """
    touched, pairs = compact(rows, items.space.n_items)
    own, other = items.take(rows[:, end]), items.values[rows[:, 1 - end]]
    first, last = items.encoder.groups[column][0], items.encoder.groups[column][-1] + 1
    blocks = [own.values[:, :first], other[:, first:last], own.values[:, last:]]
    values = sp.hstack(blocks, format="csr") if sp.issparse(other) else np.hstack(blocks)
    both = Encoded.joined([items.take(touched), Encoded(own.ids, values, own.novel)])
    pairs[:, end] = len(touched) + np.arange(len(rows))
    space = PairSpace(len(both.ids), items.space.directed)
    return items.asked(both, space, np.append(touched, rows[:, end]), is_altered=True), pairs
