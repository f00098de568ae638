"""Who uses which reason, and how each person answers."""

from typing import Any

import numpy as np

from sca_bayes.analyse.gaps import alike
from sca_bayes.analyse.relevance import random_pairs
from sca_bayes.isolation import one_thread
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict.one_draw import reader

_PAIRS = 2000
FITTED = slice(1, -1)  # along the parameters' axis of groups: between a new rater and what all share


def use_draws(posterior: Posterior, raters: Any = slice(None)) -> np.ndarray:
    """(draws, raters, active components). A reason's twins count with it."""
    draws, components = posterior.draws, np.flatnonzero(posterior.active())
    if "mean likeness" not in posterior.derived:
        rows, weights = random_pairs(posterior, _PAIRS)
        with one_thread():
            each = map(reader(posterior, rows).__getitem__, range(len(draws)))
            posterior.derived["mean likeness"] = np.array(
                [
                    alike(posterior.log_odds(theta, rows, "distances").distances, theta.bias[:, None], None)
                    @ weights
                    for theta in each
                ]
            )
    fires = draws.flat.strength[:, FITTED][:, raters] * posterior.derived["mean likeness"][:, None]
    counts_towards = (draws.roles[:, :, None] == components) | (
        np.arange(draws.n_components)[:, None] == components
    )
    by_reason = fires @ counts_towards.astype(np.float64)
    return by_reason / by_reason.sum(axis=-1, keepdims=True).clip(1e-300)


def habit_draws(posterior: Posterior, raters: Any = slice(None)) -> dict[str, np.ndarray]:
    """By name, (draws, raters): the observation's own parameters; or for links, the leak."""
    flat = posterior.draws.flat
    if flat.observation is None:
        return {"leak": flat.leak[:, FITTED][:, raters]}
    found: dict[str, np.ndarray] = {}
    for name, values in posterior.observation.named(flat.observation[:, FITTED][:, raters]).items():
        found |= (
            {name: values}
            if values.ndim == 2
            else {f"{name} {j}": x for j, x in enumerate(values.transpose(2, 0, 1))}
        )
    return found
