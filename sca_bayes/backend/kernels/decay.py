"""Distances to the power γ of the decay, and the gradient, with a pair in each lane."""

from typing import Any

import numpy as np

from sca_bayes.backend.kernels.packing import RUN, Parts
from sca_bayes.backend.params import TOUCHING
from sca_bayes.lanes import LANES, clipped, exp, filled, if_less, inner, load, log, store, total

_WIDEST = 40.0  # in logs, where a power is capped


@inner
def forward(theta: Parts, n: int, d: Any, slopes: Any) -> None:
    """Raises (K, RUN) distances to the power. Their derivatives in d and in γ go to the two `slopes`."""
    power, by_distance, by_power = filled(d, theta.decay[0]), slopes[0], slopes[1]
    for k in range(len(theta.bias)):
        for p in range(k * RUN, k * RUN + n, LANES):  # short loops let the processor work on several at once
            store(by_power, p, log(clipped(load(d, p), TOUCHING, 1 / TOUCHING)))
        for p in range(k * RUN, k * RUN + n, LANES):
            x, logs = load(d, p), load(by_power, p)
            raised = if_less(x, TOUCHING, 0, exp(clipped(power * logs, -2 * _WIDEST, _WIDEST)) + 0 * x)
            store(by_distance, p, power * raised / if_less(x, TOUCHING, 1, x))
            store(d, p, raised), store(by_power, p, raised * logs)


@inner
def backward(theta: Parts, n: int, gradient: Any, slopes: Any) -> float:
    """Turns the gradient in the raised distances into that in d, and returns that in γ."""
    found, by_distance, by_power = filled(gradient, 0), slopes[0], slopes[1]
    for k in range(len(theta.bias)):
        for p in range(k * RUN, k * RUN + n, LANES):
            own = load(gradient, p)
            found = found + own * load(by_power, p)
            store(gradient, p, own * load(by_distance, p))
    return np.float64(total(found))
