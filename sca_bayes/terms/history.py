"""What the earlier waves say about a pair."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy.special import logit

from sca_bayes.data.graph import Graph
from sca_bayes.data.ties import Ties
from sca_bayes.devices import make_cpu_factory
from sca_bayes.priors.from_normal import SinhNormal
from sca_bayes.terms.base import CoefficientPrior, Term
from sca_bayes.terms.closure import shared_neighbours
from sca_bayes.terms.pairs import Pairs
from sca_bayes.terms.usual import within_wave

_FADING = 0.7  # of a wave's weight, for each wave since


@dataclass(repr=False)
class History(Term):
    """For waves: the pair's last tie, its ties before that, and its ends' degrees in the last wave.

    "Earlier ties" is the pair's mean over the five waves before the last, with more weight on the later
    ones. Where none of those is known, the last wave stands in for them. A last tie that is unknown is
    averaged over, from the pair's earlier ties and the rates at which ties form and last.

    Args:
        prior: of each coefficient, per standard deviation of its column; or a dict by name, per unit.
    """

    prior: CoefficientPrior = field(default_factory=make_cpu_factory(SinhNormal, 0.0, 0.15, 1.0))
    _has_earlier: bool = field(default=True, kw_only=True)
    _rates: Sequence[float] = field(default=(0.0, 0.0), kw_only=True)  # of a tie after none, and after one
    uses_graph = True

    def fitted_to(self, pairs: Pairs) -> Self:
        """With its rates. With two waves, earlier ties cannot be told from the last."""
        before, labels = pairs.read.values(pairs.rows), pairs.ties.labels
        weights = np.where(labels, 1, 1 / pairs.ties.non_link_rate)
        rates = [float((labels[before == x].sum() + 0.5) / (weights[before == x].sum() + 1)) for x in (0, 1)]
        return replace(self, _has_earlier=len(pairs.earlier) > 1, _rates=rates)

    def columns(self, pairs: Pairs) -> dict[str, Any]:
        """Ties, shared neighbours, and the logs of one plus the degrees."""
        rows, last = pairs.rows, _last_tie(pairs, *self._rates)
        columns = {"last tie": last, "last tie unknown": np.isnan(pairs.read.values(rows))}
        if self._has_earlier:
            columns["earlier ties"] = earlier = _earlier(pairs.earlier, rows)
            columns["earlier tie, since lapsed"] = (earlier > 0) * (1 - last)
            if pairs.directed:
                columns["earlier ties, reversed"] = _earlier(pairs.earlier, rows[:, ::-1])
        return columns | within_wave(_surroundings, pairs, _surroundings(pairs))

    def why_unsuitable(self, pairs: Pairs) -> str | None:
        """There must be waves."""
        return None if pairs.groups.in_time else "the data were not made with PairData.from_waves"

    def saved_settings(self) -> dict[str, Any]:
        """The rates."""
        return {"_rates": self._rates}


def _last_tie(pairs: Pairs, forms: float, lasts: float) -> np.ndarray:
    """0 or 1; or if that is unknown, the value between whose log odds give the next tie its mean chance."""
    chance = np.full(len(pairs), forms / (forms + 1 - lasts))
    for wave in pairs.earlier:
        known = wave.values(pairs.rows)
        chance = forms + (lasts - forms) * np.where(np.isnan(known), chance, known)
    between = 0 if forms == lasts else (logit(chance) - logit(forms)) / (logit(lasts) - logit(forms))
    return np.where(np.isnan(known), between, known)


def _earlier(waves: tuple[Ties, ...], rows: np.ndarray) -> np.ndarray:
    total, weight = np.zeros((2, len(rows)))
    for labels in (each.values(rows) for each in waves[:-1]):
        total, weight = _FADING * total + np.nan_to_num(labels), _FADING * weight + ~np.isnan(labels)
    return np.divide(total, weight, np.nan_to_num(waves[-1].values(rows)).astype(float), where=weight > 0)


def _surroundings(pairs: Pairs) -> dict[str, np.ndarray]:
    graph, rows, space = pairs.graph, pairs.rows, pairs.ties.space
    ever = graph.remember(
        "ever", lambda: Graph(space.rows(pairs.groups.tied_elsewhere(pairs.group)), space.n_items, False)
    )
    gained = shared_neighbours(ever, rows) - shared_neighbours(graph, rows)
    return {"earlier shared neighbours": gained} | _degrees(pairs, pairs.read)


def _degrees(pairs: Pairs, last: Ties) -> dict[str, np.ndarray]:
    """As far as an item's ties are unknown, as when it was away, it has the usual number."""

    def by_item() -> np.ndarray:
        degrees = np.array([last.graph.arcs.sum(axis=axis) for axis in (1, 0)])
        known = np.broadcast_to(1.0 if last.coverage is None else last.coverage, degrees.shape)
        known = known * (1 if last.present is None else last.present)
        weights = known * (1 if last.included is None else last.included)
        return np.log1p(degrees + (1 - known) * np.expm1(np.average(np.log1p(degrees), weights=weights)))

    out, into = last.graph.remember("log degrees", by_item)[:, pairs.rows.T]
    if pairs.directed:
        degrees = {"out-degree": out, "in-degree": into}
        ends = ("sender", "receiver")
        return {f"{end}'s {name}": degrees[name][j] for j, end in enumerate(ends) for name in degrees}
    if pairs.two_mode:
        return {"degree": out[0], "target's degree": out[1]}
    return {"degrees": out.sum(axis=0)}
