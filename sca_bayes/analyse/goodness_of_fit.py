"""The observed network's statistics beside those of networks simulated from the fit.

Only training pairs get new labels, so held-out and unobserved pairs are as absent as in the observed network.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from tqdm import tqdm

from sca_bayes.analyse.noted import NotedTable
from sca_bayes.data.network_statistics import Statistics
from sca_bayes.data.rows import Rows
from sca_bayes.errors import TooLargeError, require_count
from sca_bayes.isolation import alone
from sca_bayes.posterior.intervals import interval_tails
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict.by_draw import by_draw
from sca_bayes.predict.one_draw import evaluate, own_parameters, reader, with_terms
from sca_bayes.terms.pairs import Pairs
from sca_bayes.terms.tabulated import Tabulated

MOST_PAIRS = 2_000_000
_GIBBS_PAIRS, _GIBBS_ITEMS = 25_000, 500
_AT_ONCE = 2**15  # pairs, each of which may have a chance for 100 levels
_FIRST_SWEEPS = 10  # to forget the observed network
_SWEEPS = 2  # to settle under each later draw


def goodness_of_fit(
    posterior: Posterior,
    networks: int = 100,
    interval: float = 0.9,
    *,
    gibbs: bool | None = None,
    layer: Any = None,
) -> pd.DataFrame:
    """A row per statistic of the training network, against `networks` simulated from the fit.

    Args:
        gibbs: with graph terms, whether to simulate whole networks by Gibbs sampling. Otherwise each
            pair is redrawn given the observed rest, which is quick but cannot judge reciprocity,
            closure or paths. None does so up to 500 items and 25,000 training pairs.

    Returns:
        (statistics, 4): observed; lower and upper, of the simulated values; and a two-sided p, which
        is small where the fit misses. `attrs["notes"]`, shown below it, says what it cannot show.
    """
    require_count("networks", networks, minimum=2)
    groups, tails = posterior.groups, interval_tails(interval)
    groups[0].require_pairs("goodness_of_fit", "Check the fit with score and plots.calibration.")
    sets = [each for each in groups.sharing_terms if each[-1] in posterior.terms.quoted]
    sets = sets if layer is None else [posterior.chosen(layer)]
    if (count := sum(len(groups[group].pairs) for each in sets for group in each)) > MOST_PAIRS:
        raise TooLargeError(
            f"goodness_of_fit simulates all {count:,} training pairs many times, and takes at "
            f"most {MOST_PAIRS:,}. Check a fit to the network among some of the items."
        )
    means, notes = [], []
    for each in sets:  # groups that share their terms are averaged
        tables, own_notes = zip(*(_statistics(posterior, group, networks, gibbs) for group in each))
        prefix = f"{groups.names[each[0]]}: " if len(sets) > 1 else ""
        means.append(pd.concat(tables).groupby(level=0).mean().add_prefix(prefix))
        notes += own_notes
    found = pd.concat(means, axis=1)
    observed, simulated = found.iloc[0], found.iloc[1:]
    lower, upper = simulated.quantile(tails).to_numpy()
    beyond = np.minimum(simulated.le(observed).sum(), simulated.ge(observed).sum())
    p = (2 * (beyond + 1) / (simulated.count() + 1)).clip(upper=1).where(observed.notna() & ~np.isnan(lower))
    table = NotedTable({"observed": observed, "lower": lower, "upper": upper, "p": p}).rename_axis(
        "statistic"
    )
    table.attrs["notes"] = list(dict.fromkeys(note for each in notes for note in each))
    return table


def _statistics(
    posterior: Posterior, group: int, count: int, gibbs: bool | None
) -> tuple[pd.DataFrame, list[str]]:
    """A row for the observed network, then one for each simulated network; and the notes on them."""
    gibbs = posterior.is_pseudo and _wants_gibbs(posterior, group, gibbs)
    labels = posterior.groups[group].labels
    judges_structure = gibbs or not posterior.is_pseudo
    statistics, draws = Statistics(posterior.items, posterior.groups, group), posterior.draws.spaced(count)
    with alone(posterior.run.seed + group):
        observed = statistics.of_pairs(labels) | statistics.of_structure(labels)
        networks = (by_gibbs if gibbs else given_the_rest)(posterior, group, np.resize(draws, count))
        found = [
            statistics.of_pairs(each) | (statistics.of_structure(each) if judges_structure else {})
            for each in tqdm(networks, "simulating networks", count, delay=15, leave=False)
        ]
    return pd.DataFrame([observed, *found], dtype=float), _notes(posterior, group, statistics, gibbs)


def given_the_rest(posterior: Posterior, group: int, draws: np.ndarray) -> Iterator[np.ndarray]:
    """(P,) labels for each draw. Any graph terms read the observed network."""
    ties = posterior.groups[group]
    rows = replace(Rows.of(posterior.items, ties.pairs, group), rater=ties.raters)
    (distinct, repeats) = np.unique(draws, return_counts=True)
    for number, _, found in by_draw(posterior, rows, distinct):
        yield from (_labels(posterior, found[0], distinct[number], rows) for _ in range(repeats[number]))


def by_gibbs(posterior: Posterior, group: int, draws: np.ndarray) -> Iterator[np.ndarray]:
    """(P,) labels for each draw, from one chain in which graph terms read the simulated network.

    It redraws a cross-fitting fold at a time, from a graph without that fold, as the fit saw each pair.
    """
    groups, terms, ties = posterior.groups, posterior.terms[group], posterior.groups[group]
    # A fold has both directions of a pair, and each has to see the other's new label.
    is_later = (ties.pairs[:, 0] > ties.pairs[:, 1]) & ties.space.directed
    labels = ties.labels.copy()
    folds = []
    for index, _ in ties.cross_fitted(ties.pairs, len(posterior.items.seen)):
        halves = [half for half in (index[~is_later[index]], index[is_later[index]]) if len(half)]
        own = [with_terms(posterior, posterior.ask(ties.pairs[half], group)) for half in halves]
        folds.append((index, [(half, rows, reader(posterior, rows)) for half, rows in zip(halves, own)]))
    for number, draw in enumerate(draws.tolist()):
        for index, steps in folds * (_SWEEPS if number else _FIRST_SWEEPS):
            is_tie = ties.observation.ties(labels)
            is_tie[index] = False
            graph = ties.graph_of(ties.pairs[is_tie])
            for half, rows, params in steps:
                pairs = Pairs.of(
                    rows.items, groups.changed(group, ties.relabelled(labels)), group, rows.pairs
                )
                asked = rows.with_columns(terms.with_graph(rows.columns, pairs, graph))
                labels[half] = _labels(posterior, evaluate(posterior, params[draw], asked)[0], draw, asked)
        yield labels.copy()


def _labels(posterior: Posterior, log_odds: np.ndarray, draw: int, rows: Rows) -> np.ndarray:
    rate, found = posterior.groups[0].non_link_rate, []
    for part in (slice(start, start + _AT_ONCE) for start in range(0, len(rows), _AT_ONCE)):
        own = own_parameters(posterior, draw, rows.level[part])
        found.append(posterior.observation.distribution(torch.from_numpy(log_odds[part]), own, rate).sample())
    return np.concatenate(found)


def _wants_gibbs(posterior: Posterior, group: int, gibbs: bool | None) -> bool:
    frozen = [
        term.name for term in posterior.terms[group].terms if term.uses_graph and isinstance(term, Tabulated)
    ]
    if gibbs and frozen:
        raise ValueError(
            f"A saved fit has your term {frozen[0]} for the observed network only. "
            f"Load it with the term: sca.load(path, terms=[{frozen[0]}(...)])."
        )
    is_small = len(posterior.groups[group].pairs) <= _GIBBS_PAIRS and len(posterior.items.ids) <= _GIBBS_ITEMS
    return is_small and not frozen if gibbs is None else gibbs


def _notes(posterior: Posterior, group: int, statistics: Statistics, gibbs: bool) -> list[str]:
    ties = posterior.groups[group]
    applies = {
        "The fit gives each pair's chance given the rest, so the networks come from Gibbs sampling, in which "
        "graph terms read the simulated network. That feedback widens the ranges, and a fit can fail here "
        "yet predict pairs well.": gibbs,
        "Each pair was redrawn given the observed rest of the network. That is a rough check of degrees. It "
        "cannot judge reciprocity, closure or paths, so their ranges are blank; gibbs=True can, slowly.": (
            posterior.is_pseudo and not gibbs
        ),
        "Each wave is simulated from the observed waves before it, and the figures are means over waves.": (
            bool(posterior.groups.earlier(group))
        ),
        "Only training pairs count, in the observed network and in the simulated ones.": (
            len(ties.pairs) < ties.space.count and ties.non_link_rate == 1
        ),
        "Non-links were sampled, and simulated links fall on training pairs only. Those hold every observed "
        "link, so a pass says less than it would with all pairs.": ties.non_link_rate < 1,
        f"Paths are followed from {len(statistics.starts):,} sampled items.": statistics.is_sampled,
        "This is one estimate, so the ranges leave out doubt about the parameters.": posterior.is_point,
    }
    return [note for note, is_true in applies.items() if is_true]
