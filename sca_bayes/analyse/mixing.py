"""Whether chains have mixed, judged on all that a result gives with an interval."""

import numpy as np

from sca_bayes.analyse.effects import coefficient_draws, effect_draws, offset_draws
from sca_bayes.analyse.raters import habit_draws, use_draws
from sca_bayes.analyse.relevance import is_narrow, relevance_draws
from sca_bayes.data.groups import COMMON
from sca_bayes.infer.mcmc.convergence import shortfall
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict import evaluation

_PAIRS, _LINKS, _ITEMS, _RATERS = 80, 40, 30, 20  # that stand for the rest
_UNSEEN = 0.005  # a difference that nobody could see: in a share; or of the sd among all the predictions
_UNSEEN_RELEVANCE, _RELEVANCE_PAIRS = 0.01, 500


def blurred_shares(posterior: Posterior) -> np.ndarray:
    """(draws, groups, K), for the fitted groups and for all together."""
    groups = [COMMON, *posterior.fitted_groups * bool(posterior.groups.noun)]
    return _blurred(np.stack([posterior.shares(group) for group in groups], axis=1), _UNSEEN)


def _blurred_relevance(posterior: Posterior) -> np.ndarray:
    """(draws, active components, columns); with no columns for a wide table."""
    if not is_narrow(posterior):
        return np.empty((len(posterior.draws), posterior.active().sum(), 0))
    # Several samples of pairs would add noise, and that would pass for mixing.
    return _blurred(relevance_draws(posterior, _RELEVANCE_PAIRS, n_samples=1), _UNSEEN_RELEVANCE)


def by_component(posterior: Posterior) -> dict[int, np.ndarray]:
    """For each active component, the (draws, n) figures of its own that the verdict rests on."""
    theta, shares, relevance = posterior.draws.flat, blurred_shares(posterior), _blurred_relevance(posterior)
    return {
        k: np.column_stack(
            [shares[:, 0, k], theta.strength[:, COMMON, k], theta.bias[:, k], relevance[:, place]]
        )
        for place, k in enumerate(np.flatnonzero(posterior.active()).tolist())
    }


def has_mixed(posterior: Posterior, values: np.ndarray) -> np.ndarray:
    """For (draws, n) values, which pass the checks on chains. Other methods have none to fail."""
    is_judged = (np.ptp(values, axis=0) > 0) & (posterior.run.kind == "mcmc")
    by_run = posterior.by_run(values)
    return np.array(
        [not judged or shortfall(by_run[..., [j]]) <= 1 for j, judged in enumerate(is_judged)], bool
    )


def effects_have_mixed(posterior: Posterior) -> np.ndarray:
    """For each row of `effects`."""
    return has_mixed(posterior, effect_draws(posterior)[1])


def watched(posterior: Posterior) -> dict[str, np.ndarray]:
    """By what they are, the (chain, draw, n) quantities that the verdict on chains rests on."""
    draws, theta, groups, is_active = (
        posterior.draws,
        posterior.draws.flat,
        posterior.fitted_groups,
        posterior.active(),
    )
    questions = (posterior.some_rows(-(-n // len(groups)), n == _LINKS) for n in (_PAIRS, _LINKS))
    links = draws.merged(np.dstack([evaluation.all_draws(posterior, rows) for rows in questions]))
    seen, levels = posterior.items.seen, [COMMON, *groups * bool(posterior.groups.noun)]
    found = {
        "predictions": _blurred(links, _UNSEEN * links.std()),
        "coefficients": coefficient_draws(posterior, every=True)[1],
        "shares": blurred_shares(posterior),
        "relevance": _blurred_relevance(posterior),
        "strengths": theta.strength[:, levels][..., is_active],
        "biases": theta.bias[:, is_active],
        "decay": theta.decay if is_active.any() else None,
        "shifts": None if theta.shift is None else theta.shift[:, is_active],
        "item effects": offset_draws(posterior, seen[:: -(-len(seen) // _ITEMS)], np.arange(len(draws))),
        f"{posterior.observation.kind} parameters": None
        if theta.observation is None
        else theta.observation[:, COMMON],
    }
    if (raters := posterior.groups.raters) is not None:
        some = slice(None, None, -(-len(raters) // _RATERS))
        found["raters' use of the reasons"] = _blurred(use_draws(posterior, some), _UNSEEN)
        found["raters' habits"] = np.hstack(list(habit_draws(posterior, some).values()))
    return {
        name: posterior.by_run(values.reshape(len(draws), -1))
        for name, values in found.items()
        if values is not None and values.size
    }


def _blurred(values: np.ndarray, sd: float) -> np.ndarray:
    """R-hat and ESS work on ranks, which make any difference look large. Noise hides those far below it."""
    noise = sd * np.random.default_rng(0).standard_normal(values.shape)
    return values + noise * (np.ptp(values, axis=0) > 0)
