"""Which conclusions rest on the prior, by power scaling (Kallioinen, Paananen, Bürkner and Vehtari, 2024).

Raising the prior to a power α moves the posterior. At α = 1, for a standardised quantity q:

    ∂ mean / ∂ log α = cov(q, log prior)            ∂ log sd / ∂ log α = cov(q², log prior) / 2

With hundreds of parameters, the log prior is mostly noise to any one quantity, and importance weights fail.
So the covariances are summed over the prior's sites, less those that are within Monte Carlo error of zero.
Where the prior alone fixes q, the second is -1/2; so it also tells how much of q's precision is the prior's.
"""

import numpy as np
import pandas as pd

from sca_bayes.analyse.diagnostics import diagnose
from sca_bayes.analyse.effects import coefficient_draws
from sca_bayes.analyse.relevance import that_matter
from sca_bayes.data.groups import COMMON
from sca_bayes.errors import FitWarning, warn
from sca_bayes.infer.mcmc.convergence import r_hat_and_ess
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict import evaluation

_CLEAR = 4.0  # standard errors of a correlation
_NOTABLE = 0.25  # about half of the 0.49 that a quantity has when the prior alone fixes it
_FEWEST_DRAWS = 100  # effective; a correlation of 0.4 is then clear
_PAIRS = 1000
ON_DATA, ON_BOTH, ON_PRIOR = "rests on the data", "prior and data both matter", "rests on the prior"
_NEEDS_CHAINS = (
    "sensitivity needs Markov chains, since an approximation leaves out the correlations that it measures. "
    'Fit with method="langevin".'
)


def sensitivity(posterior: Posterior) -> pd.DataFrame:
    """Which conclusions rest on the prior. It asks what doubling its weight would do, with no refit.

    Returns:
        (quantities, 5): name; `prior`, how far doubling its weight moves the quantity, in posterior sds, of
        which over 0.25 matters; `shift`, the signed move of the mean; `source`, the prior's site that moves
        it most; and a `verdict`. Chains that failed their checks clear nothing. After SVI it warns, and every
        verdict is "needs chains".
    """
    draws = posterior.draws
    if posterior.is_point or not draws.log_priors:
        cause = "gives one estimate" if posterior.is_point else "was saved without its log prior"
        raise ValueError(f"sensitivity needs draws, and this fit {cause}. Fit with the default method.")
    labels, values = coefficient_draws(posterior)
    coefficients = {": ".join(map(str, label)): column for label, column in zip(labels, values.T)}
    quantities = _quantities(posterior, coefficients)
    if posterior.run.kind != "mcmc":
        warn(_NEEDS_CHAINS, FitWarning)
        blank = {"prior": np.nan, "shift": np.nan, "source": "", "verdict": "needs chains"}
        return pd.DataFrame({"name": quantities.columns, **blank})
    sources = [name for name, values in draws.log_priors.items() for _ in range(values[0, 0].size)]
    log_prior = np.dstack([values.reshape(*draws.shape, -1) for values in draws.log_priors.values()])
    (q, q_ess), (z, prior_ess) = (
        _standardised(each.reshape(*draws.shape, -1)) for each in (quantities.to_numpy(), log_prior)
    )
    noise = _CLEAR / np.sqrt(np.maximum.outer(q_ess, prior_ess))

    def by_site(values: np.ndarray) -> np.ndarray:
        covariance = (values - values.mean(axis=0)).T @ z / len(z)
        is_clear = np.abs(covariance) > noise * values.std(axis=0)[:, None]
        return np.log(2) * is_clear * covariance * draws.merged(log_prior).std(axis=0, dtype=np.float64)

    shifts, stretches = by_site(q), by_site(q**2) / 2
    shift, stretch, effect = shifts.sum(axis=1), stretches.sum(axis=1), shifts**2 + 2 * stretches**2
    prior = np.hypot(shift, np.sqrt(2) * stretch)  # how far a normal moves, in Fisher's metric
    is_priors = (stretch < -np.log(2) / 4) & (
        np.abs(shift) <= _NOTABLE
    )  # most precision, and no data pull away
    is_blind = (prior <= _NOTABLE) & ((q_ess < _FEWEST_DRAWS) | (not diagnose(posterior)._converged))
    # A coefficient has a prior of its own, which would show. Many could each move a share too little to see.
    verdict = np.select(
        [
            (prior > _NOTABLE) & ~is_priors,
            prior > _NOTABLE,
            is_blind,
            quantities.columns.isin(list(coefficients)),
        ],
        [ON_BOTH, ON_PRIOR, "too few draws to tell", ON_DATA],
        "no one prior moves it",
    )
    prior[is_blind], shift[is_blind], effect[is_blind] = np.nan, np.nan, 0
    table = {"name": quantities.columns, "prior": prior, "shift": shift}
    table["source"] = np.where(effect.any(axis=1), np.array(sources)[effect.argmax(axis=1)], "")
    return pd.DataFrame(table | {"verdict": verdict})


def _standardised(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(draws, n) with mean 0 and sd 1, from (chain, draw, n); and the effective number of draws of each."""
    flat = values.reshape(-1, values.shape[-1]).astype(np.float64)
    ess = np.nan_to_num(r_hat_and_ess(values)[1], nan=1.0).clip(1, len(flat))
    return (flat - flat.mean(axis=0)) / np.maximum(flat.std(axis=0), 1e-300), ess


def _quantities(posterior: Posterior, coefficients: dict[str, np.ndarray]) -> pd.DataFrame:
    found, flat = dict(coefficients), posterior.draws.flat
    for k in np.flatnonzero(posterior.active()):
        own = {"share": posterior.shares(), "strength": flat.strength[:, COMMON], "bias": flat.bias}
        found |= {f"component {k}: {name}": each[:, k] for name, each in own.items()}
    found |= {f"component {k}: relevance of {name}": x for (k, name), x in that_matter(posterior).items()}
    found |= {} if flat.decay is None else {"decay": flat.decay}
    means = evaluation.all_draws(posterior, posterior.some_rows(_PAIRS)).mean(axis=-1).ravel()
    table = pd.DataFrame(found | {"leak": flat.leak[:, COMMON], "mean prediction": means})
    return table.loc[:, table.max() > table.min()]
