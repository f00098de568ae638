"""How much each column matters to each reason."""

from functools import partial

import numpy as np

from sca_bayes.analyse.gaps import Gaps, alike
from sca_bayes.data.encode.encoding import WIDE
from sca_bayes.data.groups import COMMON
from sca_bayes.data.rows import Rows
from sca_bayes.isolation import one_thread
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict.one_draw import reader

_MATTERS = 0.05
_WORK = 5e8  # draws × reasons × columns × pairs, which take a few seconds
_MOST_PAIRS, _FEWEST_PAIRS, _FEWEST_DRAWS = 12_000, 1000, 20
_SAMPLES, _DRAWS_PER_SAMPLE = 25, 10  # at most, and at least
_MOST_CELLS = 2**24  # encoded columns × pairs


def has_metrics(posterior: Posterior) -> bool:
    theta = posterior.draws.parameters
    return theta.diagonal is not None or theta.factor is not None


def is_narrow(posterior: Posterior) -> bool:
    """Whether relevance is worked out for every draw, so that chains can be judged on it."""
    return has_metrics(posterior) and len(posterior.items.encoder.names) <= WIDE


def relevance_draws(
    posterior: Posterior, n_pairs: int = _MOST_PAIRS, n_samples: int = _SAMPLES
) -> np.ndarray:
    """(draws, active components, user's columns). It is 0 in a draw in which the component is no reason.

    It takes as many of the pairs as a few seconds allow; and for a wide table, some of the draws. The draws
    take turns at several samples of pairs, so that the error of sampling leaves the mean, and is in the
    interval. A category's relevance is often known so closely that one sample's error would be the larger.
    """
    if (key := ("relevance", n_pairs, n_samples)) not in posterior.derived:
        encoder, draws = posterior.items.encoder, posterior.draws
        stays_sparse = encoder.sparse and draws.parameters.factor is None
        width = max(len(encoder.columns if stays_sparse else encoder.names), 1)
        work = _WORK / (width * max(posterior.active().sum(), 1))
        chosen = draws.spaced(len(draws) if is_narrow(posterior) else max(int(work / 2000), _FEWEST_DRAWS))
        count = min(max(work / len(chosen), _FEWEST_PAIRS), n_pairs, max(_MOST_CELLS / width, 100))
        found = np.zeros((len(chosen), posterior.active().sum(), len(encoder.columns)))
        step = min(n_samples, -(-len(chosen) // _DRAWS_PER_SAMPLE))
        with one_thread():
            for seed in range(step) if found.size and has_metrics(posterior) else ():
                found[seed::step] = _measured(
                    posterior, chosen[seed::step], *random_pairs(posterior, int(count), seed)
                )
        posterior.derived[key] = found
    return posterior.derived[key]


def chance_of_mattering(draws: np.ndarray) -> np.ndarray:
    """From (draws, ...) relevance."""
    return (np.abs(draws) > _MATTERS).mean(axis=0)


def that_matter(posterior: Posterior) -> dict[tuple[int, str], np.ndarray]:
    """By component and column, every draw's relevance, the largest first. A wide table has none."""
    if not is_narrow(posterior):
        return {}
    found, components = relevance_draws(posterior), np.flatnonzero(posterior.active()).tolist()
    places = np.argwhere(chance_of_mattering(found) > 0.5)
    places = places[np.argsort(-np.abs(found.mean(axis=0))[tuple(places.T)], kind="stable")]
    return {(components[k], posterior.items.encoder.columns[c]): found[:, k, c] for k, c in places}


def _measured(posterior: Posterior, draws: np.ndarray, rows: Rows, weights: np.ndarray) -> np.ndarray:
    """A reason's twins count with it, each by its strength.

    Across two modes a column belongs to one end, and no gap in it is the one at which the ends agree. So its
    relevance is the part of the alike pairs that are lost when it takes a random pair's value.
    """
    components, role = np.flatnonzero(posterior.active()), posterior.draws.roles
    found = np.zeros((len(draws), len(components), len(posterior.items.encoder.columns)))
    gaps, params = Gaps(rows), reader(posterior, rows)
    rng = np.random.default_rng(0)
    for number, draw in enumerate(draws.tolist()):
        theta, (more, fewer) = params[draw], np.zeros((2, *found.shape[1:]))
        for k, place in np.argwhere(role[draw, :, None] == components):
            split = gaps.split(theta, k)
            chance = partial(alike, bias=theta.bias[k], decay=theta.decay)
            own, strength = chance(total := split.total), theta.strength[COMMON, k]
            if posterior.items.space.two_mode:
                donors = rng.choice(len(weights), len(weights), p=weights)
                before, after = own * own, own * chance(total + gaps.swapped(theta, k, donors))
            else:
                before, after = chance(total - split.losses), own
            more[place] += strength * (before @ weights)
            fewer[place] += strength * (after @ weights)
        found[number] = (more - fewer) / more.clip(1e-30)
    return found.clip(-1)


def random_pairs(posterior: Posterior, count: int, seed: int = 0) -> tuple[Rows, np.ndarray]:
    """Pairs of the seen items, with weights that add up to 1. Links, where likeness is, get up to a third."""
    items, group, rng = posterior.items, posterior.fitted_groups[-1], np.random.default_rng(seed)
    space, links = items.space.among(items.seen_places[:-1] >= 0), posterior.groups.link_keys
    ends = items.seen_places[items.space.rows(links)]
    links = np.sort(space.keys(ends[(ends >= 0).all(axis=1)]))
    n_others = min(space.count - len(links), max(count - len(links), 2 * count // 3))
    sides = rng.permutation(links)[: count - n_others], space.sample(links, n_others, rng)
    sizes = len(links), space.count - len(links)
    weights = np.concatenate(
        [np.full(len(side), size / max(len(side), 1)) for side, size in zip(sides, sizes)]
    )
    rows = posterior.ask(items.seen[space.rows(np.concatenate(sides))], group)
    return rows, (weights / weights.sum()).astype(posterior.draws.flat.bias.dtype)
