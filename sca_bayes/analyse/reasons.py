"""Which components are reasons, draw by draw; and which is which across draws.

A reason tells pairs apart, and does so differently from the others. So in each draw:

- A *twin* is a component whose links a larger one's distance singles out nearly as well as its own does.
  It counts towards that one.
- A component's *pattern* is how the log odds would change if it gave all pairs its mean chance. Its *stake*
  is what that would cost the log likelihood, to second order. Positions can fit noise worth tens of nats, but
  differently in each draw, so only the part of a pattern that other draws repeat is counted.
- A component is a *reason* if it has a clear stake, and a share to speak of.
- One that is none counts towards the leak, if it finds all pairs about equally alike, or is mostly noise.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

from sca_bayes.analyse.noted import NotedSeries
from sca_bayes.backend.params import LogOdds
from sca_bayes.data.graph import unit_rows
from sca_bayes.data.pairs import spaced
from sca_bayes.data.rows import Rows
from sca_bayes.isolation import one_thread
from sca_bayes.posterior.posterior import ACTIVE_SHARE, Posterior
from sca_bayes.posterior.roles import LEAK, SPARE, pooled_reasons
from sca_bayes.predict.one_draw import own_parameters, reader, with_terms

_CELLS = 2**25  # draws × components × links that are kept, to match components by
_PILOT_DRAWS = 20
_NUDGE = 0.01  # of the log odds, for a finite difference
_SURE = 1e-6  # how near 0 or 1 a chance may come
_REPEATED = 0.7  # the quantile of a pattern's likeness to the pilot draws', so a third of them may do
_CLEAR = 8.0  # nats
_FLAT = 0.5  # of a stand-in's chances: their squared mean over their mean square, at least
_NOISE = 0.1  # or the part of its stake that other draws repeat, at most
_TWIN = 0.75  # of what its own distance tells about its links
_CONSTANT = 0.8  # a flatness beyond which the order of its distances means nothing
_RANKED = 500  # links, to find twins by
_FAINT = 0.002  # a share too small to look for its twin


class _Sample:
    """Some of a group's ties, then some of its other training pairs, standing for them all."""

    def __init__(self, posterior: Posterior, group: int, count: int) -> None:
        ties, self._posterior = posterior.groups[group], posterior
        pools = [np.flatnonzero(ties.is_tie == side) for side in (True, False)]
        sides = [spaced(pools[0], count), spaced(pools[1], count // 2)]
        chosen, self.n_ties = np.concatenate(sides), len(sides[0])
        listed = np.concatenate([np.full(len(s), len(p) / max(len(s), 1)) for s, p in zip(sides, pools)])
        # Distances are ranked among random pairs. Up to half of those that people judge are ties.
        n_ranked = len(sides[1]) * len(pools[0]) // max(len(pools[1]), 1) if ties.is_judged else 0
        self._ranked_among = np.append(
            spaced(np.arange(self.n_ties), n_ranked), range(self.n_ties, len(chosen))
        ).astype(int)
        self._weights = listed / np.where(ties.is_tie[chosen], 1, ties.non_link_rate)
        self._weights /= self._weights.sum()
        rows = Rows.of(
            posterior.items.own, ties.pairs[chosen], group, ties.labels[chosen], ties.non_link_rate
        )
        self._rows = with_terms(
            posterior, replace(rows, rater=None if ties.raters is None else ties.raters[chosen])
        )
        self._params = reader(posterior, self._rows)
        whole, slots = np.divmod(chosen, len(ties.observation.compares))
        self._nudged = np.equal.outer(slots, range(len(ties.observation.compares))).ravel()
        self._judgements = rows = self._rows if ties.choice is None else posterior.rows.take(whole)
        self._compared = rows if ties.choice is None else with_terms(posterior, rows.compared)
        scores = [self._score(draw) ** 2 for draw in posterior.draws.spaced(_PILOT_DRAWS).tolist()]
        self._information = listed * np.mean(scores, axis=0) + 1e-30

    def at(self, draw: int) -> LogOdds:
        return self._posterior.log_odds(self._params[draw], self._rows, "reasons", "distances")

    def _combined(self, found: LogOdds, nudge: Any = 0.0) -> torch.Tensor:
        plain, offset = (torch.tensor(each, dtype=torch.float64) for each in (found.plain, found.offset))
        return self._posterior.observation.combined(plain + nudge, offset)

    def _score(self, draw: int) -> np.ndarray:
        """The slope of each label's log likelihood in the components' log odds for its pair.

        Those are capped at even odds, or a component that made its links certain would seem to have no stake.
        """
        posterior, rows, nudge = (
            self._posterior,
            self._judgements,
            _NUDGE * torch.from_numpy(self._nudged).double(),
        )
        found = posterior.log_odds(reader(posterior, self._compared)[draw], self._compared)
        distribution, labels = posterior.observation.distribution, torch.tensor(rows.labels).double()
        own = own_parameters(posterior, draw, rows.level)
        found = found._replace(plain=found.plain.clip(max=0))
        up, down = (distribution(self._combined(found, x), own, rows.rates) for x in (nudge, -nudge))
        return (up.log_prob(labels) - down.log_prob(labels)).numpy() / (2 * _NUDGE)

    def chances(self, found: LogOdds) -> np.ndarray:
        """Of the ties."""
        return self._combined(found)[: self.n_ties].sigmoid().numpy()

    def shares(self, found: LogOdds) -> np.ndarray:
        return found.reasons[:-1, : self.n_ties].mean(axis=1)

    def flatness(self, found: LogOdds) -> np.ndarray:
        fires = found.reasons[:-1] * expit(found.plain)
        return (fires @ self._weights) ** 2 / (fires**2 @ self._weights).clip(1e-300)

    def patterns(self, found: LogOdds) -> np.ndarray:
        """(K, P), scaled so that a pattern's sum of squares is its stake."""
        link = expit(found.plain.astype(np.float64))
        fires = found.reasons[:-1] * link
        none = (1 - link + _SURE**2) / (1 - fires).clip(_SURE**2) * (1 - fires @ self._weights)[:, None]
        none, link = none.clip(_SURE, 1 - _SURE**2), link.clip(_SURE**2, 1 - _SURE)
        change = np.log(link * none / ((1 - link) * (1 - none)))
        return (change * np.sqrt(self._information / 2)).astype(np.float32)

    def closeness(self, found: LogOdds, among: np.ndarray) -> np.ndarray:
        """(among, among): how unusually close the first finds the second's links, as -log(rank) - 1."""
        chosen = spaced(np.arange(self.n_ties), _RANKED)
        links, others = found.distances[among][:, chosen], found.distances[among][:, self._ranked_among]
        ranks = [
            (np.searchsorted(far, near) + np.searchsorted(far, near, "right") + 2) / (2 * len(far) + 2)
            for near, far in zip(links, np.sort(others, axis=1))
        ]
        reasons = found.reasons[:, chosen]
        own = reasons[among] / reasons.sum(axis=0).clip(1e-30)
        return -(np.log(ranks) + 1) @ own.T / max(len(chosen), 1)


class _Judged(NamedTuple):
    role: np.ndarray  # (K,)
    chances: np.ndarray  # (ties,) of a link
    reasons: np.ndarray  # (K, ties), with twins pooled


class _Judge:
    """Of two twins the larger leads: in that draw, or on the whole if components keep their places."""

    def __init__(self, posterior: Posterior, count: int, keeps_places: bool) -> None:
        self.samples = [_Sample(posterior, group, count) for group in posterior.fitted_groups]
        pilot = [self._at(draw) for draw in posterior.draws.spaced(_PILOT_DRAWS).tolist()]
        self._sizes = np.mean([self._shares(each) for each in pilot], axis=(0, 1)) if keeps_places else None
        self._pilot = np.array([unit_rows(self._patterns(_pooled(x, self._with_twins(x)))) for x in pilot])

    def _at(self, draw: int) -> list[LogOdds]:
        return [sample.at(draw) for sample in self.samples]

    def _shares(self, found: list[LogOdds]) -> np.ndarray:
        return np.array(list(map(_Sample.shares, self.samples, found)))

    def _patterns(self, found: list[LogOdds]) -> np.ndarray:
        return np.hstack(list(map(_Sample.patterns, self.samples, found)))

    def _flatness(self, found: list[LogOdds]) -> np.ndarray:
        return np.mean(list(map(_Sample.flatness, self.samples, found)), axis=0)

    def _with_twins(self, found: list[LogOdds]) -> np.ndarray:
        shares = self._shares(found).mean(axis=0)
        role, flatness = np.arange(len(shares)), self._flatness(found)
        order = np.lexsort((-(shares if self._sizes is None else self._sizes), flatness > _FLAT))
        if len(among := order[((shares > _FAINT) & (flatness < _CONSTANT))[order]]) > 1:
            close = np.sum([sample.closeness(x, among) for sample, x in zip(self.samples, found)], axis=0)
            for place in range(1, len(among)):
                leaders = np.flatnonzero(role[among[:place]] == among[:place])
                best = leaders[close[leaders, place].argmax()]
                if close[best, place] > _TWIN * close[place, place] > 0:
                    role[among[place]] = among[best]
        return role

    def __call__(self, draw: int) -> _Judged:
        found = _pooled(each := self._at(draw), role := self._with_twins(each))
        patterns = self._patterns(found)
        repeats = np.sort((self._pilot @ patterns.T).max(axis=1), axis=0)
        stake = repeats[int(_REPEATED * len(repeats))].clip(0) ** 2
        is_reason = (stake > _CLEAR) & (self._shares(found).max(axis=0) > ACTIVE_SHARE)
        is_noise = (self._flatness(found) > _FLAT) | (stake < _NOISE * np.square(patterns).sum(axis=1))
        has_leak = any(own.reasons[-1].any() for own in each)
        role = np.where(is_reason, role, np.where(is_noise & has_leak, LEAK, SPARE))[role]
        reasons = [own.reasons[:-1, : s.n_ties] for s, own in zip(self.samples, _pooled(each, role))]
        return _Judged(
            role, np.concatenate(list(map(_Sample.chances, self.samples, each))), np.hstack(reasons)
        )


def _pooled(found: list[LogOdds], role: np.ndarray) -> list[LogOdds]:
    return [each._replace(reasons=pooled_reasons(each, role)) for each in found]


def with_reasons(posterior: Posterior, exchangeable: bool) -> Posterior:
    """Records each draw's roles and shares. Exchangeable components are matched, and sorted by share."""
    draws, groups, n_components = posterior.draws, posterior.groups, posterior.draws.n_components
    if not n_components:
        share, role = np.zeros((*draws.shape, groups.n_levels, 0)), np.zeros((*draws.shape, 0), np.int16)
        return replace(posterior, draws=replace(draws, share=share, role=role))
    count = max(int(np.clip(_CELLS // (len(draws) * (n_components + 3)), 200, 2000)) // len(groups), 50)
    is_matched = exchangeable and not draws.has_shared_positions
    with one_thread():
        judge = _Judge(posterior, count, keeps_places=not is_matched)
        role, chances, fires = _stacked(map(judge, range(len(draws))), len(draws))
    # With these weights, the mean over draws is the mean reason over links.
    fires *= (chances / chances.mean(axis=0).clip(1e-30))[:, None]
    edges = np.cumsum([sample.n_ties for sample in judge.samples])[:-1]
    own = [part.mean(axis=-1, dtype=np.float64) for part in np.split(fires, edges, axis=-1)]
    shares = np.mean(own, axis=0)
    by_level = np.stack([*[*own, own[-1]][: groups.n_levels - 1], shares], axis=1)  # a wave to come too
    draws = replace(
        draws,
        share=by_level.reshape(*draws.shape, groups.n_levels, n_components),
        role=role.reshape(*draws.shape, n_components).astype(np.int16),
    )
    order = match(np.sqrt(fires)) if is_matched else np.tile(np.arange(n_components), (len(draws), 1))
    if exchangeable:
        means = [np.take_along_axis(x, order, 1).mean(0) for x in (shares, role == np.arange(n_components))]
        order = order[:, np.lexsort((-means[0], means[1] <= 0.5))]
        draws = draws.permuted(order.reshape(*draws.shape, -1))
    if len(runs := np.unique(posterior.runs)) > 1:
        totals = np.zeros((len(runs), *fires.shape[1:]))
        for run, found, own_order in zip(np.searchsorted(runs, posterior.runs), fires, order):
            totals[run] += found[own_order]
        signatures = [unit_rows(total) for total in totals]
        draws = replace(draws, agreement=np.einsum("akp,bkp->abk", signatures, signatures).min(axis=(0, 1)))
    return replace(posterior, draws=draws)


def _stacked(each: Iterator[_Judged], count: int) -> _Judged:
    first = next(each)
    types = np.int64, np.float64, np.float32
    whole = _Judged(*(np.full((count, *part.shape), part, kind) for part, kind in zip(first, types)))
    for number, found in enumerate(each, 1):
        for store, part in zip(whole, found):
            store[number] = part
    return whole


def match(signatures: np.ndarray) -> np.ndarray:
    """For (draws, K, ...) signatures, the (draws, K) order that brings each draw nearest to their mean."""
    reference = signatures[len(signatures) // 2]
    order = np.empty(signatures.shape[:2], dtype=int)
    for _ in range(3):
        total = np.zeros(reference.shape)
        for draw, signature in enumerate(signatures):
            order[draw] = linear_sum_assignment(reference @ signature.T, maximize=True)[1]
            total += signature[order[draw]]
        reference = (total / len(signatures)).astype(signatures.dtype)
    return order


def n_reasons(posterior: Posterior) -> pd.Series:
    """The posterior probability of each number of reasons, from 0 to the K components offered.

    A reason is a component that tells pairs apart, and does so differently from the others. One that finds
    everyone alike is none, and two that measure the same thing are one. Nor does one count that is too faint
    for these data to show, so more data can find more. If K itself is likely, offer more components.

    Only chains give probabilities. SVI, MAP and EM stay in one mode, so their Series is named "estimate", and
    has 1 at the number that they found and 0 elsewhere.

    Example:
        >>> round(float(result.n_reasons().sum()), 6)
        1.0
    """
    draws = (with_reasons(posterior, False) if posterior.draws.role is None else posterior).draws
    counts = np.bincount(draws.is_reason.sum(axis=1), minlength=draws.n_components + 1)
    if posterior.has_reason_probabilities:
        return pd.Series(counts / len(draws), name="probability").rename_axis("n_reasons")
    is_estimate = np.arange(len(counts)) == counts.argmax()
    estimate = NotedSeries(is_estimate.astype(int), name="estimate").rename_axis("n_reasons")
    estimate.attrs["notes"] = [
        f'{posterior.run.method} gives one estimate, marked 1. For probabilities, fit with method="langevin".'
    ]
    return estimate
