"""What a component counts as in one draw: a reason, part of another reason, part of the leak, or nothing.

Its role is the number of the reason that it counts towards, which is its own if it is one; or one of these.
"""

import numpy as np
from scipy.special import expit

from sca_bayes.backend.params import LogOdds

LEAK = -1  # it finds nearly everyone alike
SPARE = -2  # it is too faint to tell


def pooled_reasons(found: LogOdds, role: np.ndarray) -> np.ndarray:
    """The (K + 1, P) reasons, with twins' in their leader's line, and stand-ins' in the leak's."""
    moved = np.flatnonzero((role != SPARE) & (role != np.arange(len(role))))
    if not len(moved):
        return found.reasons
    reasons, chance = found.reasons.copy(), expit(found.plain)
    for k in moved:  # either of two causes, given a link
        reasons[role[k]] += reasons[k] * (1 - chance * reasons[role[k]])
        reasons[k] = 0
    return reasons
