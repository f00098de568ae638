"""How sure features alone can make a link, or its absence."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

_NUDGE = 1e-3  # for finite differences
_PRICE = 4.0  # in nats: one for each parameter, as in AIC


class Levelling(NamedTuple):
    """Odds that level off at both ends, as the model's do at its leak and a reason's strength.

    Features may tell an item's community and no more, yet a regression goes on raising the odds within it.
    The answers keep their order.
    """

    shift: float = 0.0
    log_slope: float = 0.0
    floor: float = -np.inf
    ceiling: float = np.inf

    def __call__(self, answers: np.ndarray) -> np.ndarray:
        return np.logaddexp(self._capped(answers), self.floor)

    def _capped(self, answers: np.ndarray) -> np.ndarray:
        return -np.logaddexp(-self.shift - np.exp(self.log_slope) * answers, -self.ceiling)

    @classmethod
    def fit(cls, answers: np.ndarray, losses: Callable[[np.ndarray], np.ndarray]) -> Self:
        """From (P,) answers for items that were left out, and the (P,) losses of any answers."""
        before = losses(answers).sum()

        def loss(values: np.ndarray, unit: float = 1.0) -> tuple[float, np.ndarray]:
            capped = (curve := cls(*values))._capped(answers)
            found = np.logaddexp(capped, curve.floor)
            low, high = losses(found - _NUDGE), losses(found + _NUDGE)
            slopes = (high - low) / (2 * _NUDGE)
            of_floor = slopes * np.exp(curve.floor - found)
            of_ceiling = (slopes - of_floor) * np.exp(capped - curve.ceiling)
            free = slopes - of_floor - of_ceiling
            of_slope = free @ answers * np.exp(curve.log_slope)
            gradient = np.array([free.sum(), of_slope, of_floor.sum(), of_ceiling.sum()])
            return ((low + high).sum() / 2 - before) / unit, gradient / unit

        start = np.array([0, 0, *np.quantile(answers, [0.3, 0.8])])  # from within, where both ends pull
        unit = 1 + 5 * np.abs(loss(start)[1]).max()  # so that the first step stays there
        bounds = [(-20, 20), (-1, 1), (-30, 30), (-30, 30)]
        found = minimize(loss, start, (unit,), jac=True, bounds=bounds, tol=1e-3 / unit)
        return cls(*found.x.tolist()) if found.fun * unit < -_PRICE else cls()
