"""Finding the chains that sit in a mode with next to no mass, such as two reasons merged in one component.

A mode's log mass is its mean log density plus its entropy. The entropy is about -Σ E log |g| over the
gradient's coordinates, up to a constant, since a coordinate's width is the inverse of its gradient's size.
That leaves correlations out, so a chain must lie far below on the density alone as well.
"""

import numpy as np

from sca_bayes.infer.mcmc.convergence import r_hat_and_ess

_NEGLIGIBLE = 10.0  # nats, beyond the Monte Carlo error
_CLEAR = 3.0  # standard errors


def trapped(log_density: np.ndarray, entropy: np.ndarray, origins: np.ndarray) -> np.ndarray:
    """Which chains lie far below those of two different starts. The values are (chain, draw).

    One start alone does not count: were all chains to follow it, their agreement would show nothing.
    """
    values = np.dstack([log_density, log_density + entropy])
    means = values.mean(axis=1)
    centred = values - means[:, None]
    error = centred.std(axis=(0, 1)) * np.sqrt(2 * len(values) / r_hat_and_ess(centred)[1])
    is_far_below = (means[None] - means[:, None] > _NEGLIGIBLE + _CLEAR * error).all(axis=2)
    return np.array([len(set(origins[is_above])) >= 2 for is_above in is_far_below])
