"""The settings that `SCA()` takes from the shape of the training data. docs/model.md gives the reasons."""

from dataclasses import replace

import pyro.distributions as dist

from sca_bayes.data.encode.encoding import WIDE
from sca_bayes.data.groups import Groups
from sca_bayes.data.items import Items
from sca_bayes.priors import Diagonal, LowRank, MetricPrior, Selective, Spectral, Sum
from sca_bayes.priors.base import Hyperparameter
from sca_bayes.priors.from_normal import SinhNormal, SinhSquared
from sca_bayes.terms import BUILT_IN, Term, Traits
from sca_bayes.terms.pairs import Pairs
from sca_bayes.terms.paths import PathTerm

_ITEMS_PER_DIRECTION = 25  # with fewer, the metric memorises the training items
_MOST_ITEMS = 250_000  # beyond this, positions and graph terms would multiply a fit's time and memory


def _is_narrow(items: Items) -> bool:
    return len(items.encoder.names) <= WIDE


def _can_memorise(items: Items) -> bool:
    """With more columns than items, a free metric can place every training item wherever it likes."""
    return len(items.encoder.columns) > WIDE and len(items.encoder.names) > len(items.seen)


def components(items: Items, groups: Groups) -> int:
    """A component takes links to learn. With few, spare ones would only slow the chains."""
    most = 8 if items.encoder.columns and _is_narrow(items) else 6
    n_links = groups[0].n_often_tied if groups[0].is_judged else len(groups.link_keys)
    return min(max(round(n_links**0.5 / 4), 3), most)


def metric(items: Items) -> MetricPrior:
    if items.space.two_mode:  # the ends share no column, so only a factor can bring them together
        return (
            Selective(None, factor_scale=25.0) if _is_narrow(items) else LowRank(4, dist.LogNormal(1.1, 1.0))
        )
    if _is_narrow(items):
        return Selective()
    if len(items.encoder.columns) <= WIDE:  # a few categorical columns with many levels
        return Selective(scale=10.0, rank=None)
    if _can_memorise(items):
        directions = min(max(len(items.seen) // _ITEMS_PER_DIRECTION, 16), 256)
        return Spectral(scale=1.0, directions=directions, decay=0.5)
    return Sum(Diagonal(dist.LogNormal(1.1, 1.0), 2.0), Spectral(directions=512))


def decay(groups: Groups) -> Hyperparameter:
    """From 0 to 2, around the poster's 1. A sharper edge than that is the bias's job.

    Choices show only differences in log odds. A learned decay predicts them no better, and slows the chains.
    """
    return 1.0 if groups[0].choice else dist.AffineBeta(4.0, 4.0, 0.0, 2.0)


def item_effects(items: Items) -> bool:
    return not _can_memorise(items)


def positions(items: Items, groups: Groups) -> bool:
    """Over waves, fixed positions learn ties that later dissolve, and the earlier waves say more."""
    return _affords_latents(items) and (not groups.in_time or not items.encoder.columns)


def _affords_latents(items: Items) -> bool:
    return len(items.seen) <= _MOST_ITEMS or not items.encoder.columns


def shift(items: Items) -> bool:
    has_numbers = len(items.encoder.columns) > len(items.encoder.levels)
    return items.space.directed and _is_narrow(items) and has_numbers


def terms(items: Items, groups: Groups, has_positions: bool) -> list[Term]:
    has_graph = _affords_latents(items) and not groups[0].is_judged
    offered = [each() for each in BUILT_IN.values() if has_graph or not each.uses_graph]
    parts = [Pairs.in_training(items, groups, n[-1]) for n in groups.sharing_terms if groups.read_by(n[-1])]
    chosen: list[Term] = [term for term in offered if any(map(term.is_default, parts))]
    if has_positions and not groups.in_time:
        positive = SinhSquared(0.05, 1.0) if groups.noun else SinhSquared(0.3, 0.8)
        chosen = [replace(t, positive_prior=positive) if isinstance(t, PathTerm) else t for t in chosen]
    return list(map(_shrunk, chosen)) if groups.noun else chosen


def _shrunk(term: Term) -> Term:
    """Beside a pair's other ties, these many columns mostly add little. Long tails let a few stand out."""
    if isinstance(term, Traits):
        return Traits(scale=dist.LogNormal(-0.4, 0.6))
    return replace(term, prior=SinhNormal(0.0, 0.08, 1.0)) if isinstance(term, PathTerm) else term
