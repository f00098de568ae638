"""The poster's odds of a link from distances, and its gradient, with a pair in each lane.

With t = e^(d - b) and c = e^-b, and with no logarithm:

    fires_k = w (1 + c) / (1 + t)                 quiet_k = 1 - fires_k = 1 - w + w (t - c) / (1 + t)
    none = (1 - leak) Π_k quiet_k                 ∂link/∂fires_k = none / quiet_k

`link` is built up beside `none`, and not as 1 - none, so that both are accurate when they are small.
Imputations are weighted as in `reference.imputation_weights`.
"""

import math
from typing import Any

import numpy as np

from sca_bayes.backend.kernels.packing import RUN, Parts
from sca_bayes.data.encode.missing import POOL_RATES, POOL_SHIFTED
from sca_bayes.lanes import LANES, clipped, exp, filled, if_less, inner, load, log, store, total

_NEGLIGIBLE = 1e-18  # the square of a smaller gradient would be subnormal in float32, which is very slow
_WIDEST_OFFSET = 30.0  # that weighs imputations
_SERIES_LIMIT = 1e-3  # below it, three terms of a series are accurate to 3e-10
LINK, NONE, WEIGHT = 0, RUN, 2 * RUN  # where each begins in an imputation's chances


@inner
def far(array: Any) -> float:
    """Where exponents are capped, to keep clear of overflow."""
    return 60.0 if array.itemsize == 4 else 300.0


@inner
def _component(theta: Parts, group: int, k: int) -> Any:
    """In lanes: b, w, c, the cap on d - b, and the floor on t - c that lets `none` be divided by `quiet`."""
    like, limit = theta.bias, far(theta.bias)
    b = max(theta.bias[k], -limit / 3)  # from here down, p is e^-d to within rounding
    c, cap = filled(like, math.exp(-min(b, limit))), filled(like, limit - min(b, 0))
    return filled(like, b), filled(like, theta.strength[group, k]), c, cap, filled(like, math.exp(-limit))


@inner
def forward(theta: Parts, group: int, n: int, t: Any, chances: Any) -> None:
    """Turns one imputation's (K, RUN) distances into t, and fills in its `link` and `none`."""
    leak, least = filled(t, theta.leak[group]), math.exp(-1.4 * far(t))
    for p in range(0, n, LANES):
        (
            store(chances, LINK + p, leak),
            store(chances, NONE + p, 1 - leak),
            store(chances, WEIGHT + p, filled(t, 1)),
        )
    for k in range(len(theta.bias)):
        b, w, c, cap, floor = _component(theta, group, k)
        for p in range(k * RUN, k * RUN + n, LANES):  # short loops let the processor work on several at once
            store(t, p, exp(clipped(load(t, p) - b, -far(t), cap)))
        for p in range(0, n, LANES):
            x, none = load(t, k * RUN + p), load(chances, NONE + p)
            near = 1 / (1 + x)
            store(chances, LINK + p, load(chances, LINK + p) + none * (w * (1 + c) * near))
            none = none * ((1 - w) + w * near * if_less(x - c, floor, floor, x - c))
            store(chances, NONE + p, if_less(none, least, least, none))


@inner
def _to_rate(link: Any, none: Any) -> Any:
    """-log(1 - link), by its series where `none` has lost the precision."""
    return if_less(link, _SERIES_LIMIT, link * (1 + link * (0.5 + link / 3)), 0 - log(none))


@inner
def pool(chances: Any, copies: int, n: int, offset: Any, pooling: int, pooled: Any, plain: Any) -> None:
    """The imputations' pooled `link` and `none`, and their log ratio."""
    least = math.exp(-1.4 * far(plain))
    for p in range(0, n, LANES):
        link, none = load(chances, LINK + p), load(chances, NONE + p)
        if copies > 1:
            shift = exp(clipped(load(offset, p), -_WIDEST_OFFSET, _WIDEST_OFFSET) * (pooling == POOL_SHIFTED))
            link = none = filled(plain, 0)
            for s in range(copies):
                at = s * 3 * RUN + p
                yes, no = load(chances, at + LINK), load(chances, at + NONE)
                weight = 1 / (yes * shift + no)
                store(chances, at + WEIGHT, weight)
                link, none = link + yes * weight, none + no * weight
            link, none = link / copies, none / copies
            if pooling == POOL_RATES:
                rate = filled(plain, 0)
                for s in range(copies):
                    at = s * 3 * RUN + p
                    rate = rate + _to_rate(load(chances, at + LINK), load(chances, at + NONE)) / copies
                none = exp(clipped(0 - rate, -1.4 * far(plain), 0))
                link = if_less(rate, _SERIES_LIMIT, rate * (1 - rate * (0.5 - rate / 6)), 1 - none)
        link, none = if_less(link, least, least, link), if_less(none, least, least, none)
        store(pooled, LINK + p, link), store(pooled, NONE + p, none)
        store(plain, p, log(clipped(link / none, least, 1 / least)))


@inner
def add_reasons(
    theta: Parts, group: int, t: Any, chances: Any, pooled: Any, copies: int, index: Any, out: Any
) -> None:
    """One imputation's part of the (K + 1, P) chances that each component or the leak made a link."""
    count, limit = len(theta.bias), far(t)
    for k in range(count):
        peak = theta.strength[group, k] * (1 + math.exp(-min(max(theta.bias[k], -limit / 3), limit)))
        for p in range(len(index)):
            out[k, index[p]] += peak / (1.0 + t[k, p]) * chances[WEIGHT + p] / (copies * pooled[LINK + p])
    for p in range(len(index)):
        out[count, index[p]] += (
            np.float64(theta.leak[group]) * chances[WEIGHT + p] / (copies * pooled[LINK + p])
        )


@inner
def is_accurate(pooled: Any, by_plain: Any, n: int) -> bool:
    """Whether all the gradient rests on chances that are large enough."""
    least, lost = math.exp(-0.75 * far(pooled)), filled(pooled, 0)
    for p in range(0, n, LANES):
        link, none, gradient = load(pooled, LINK + p), load(pooled, NONE + p), load(by_plain, p)
        odds = if_less(link, none, link / none, none / link)
        lost = lost + if_less(odds, least, if_less(1e-18, gradient * gradient, filled(pooled, 1), 0), 0)
    return total(lost) == 0


@inner
def backward(
    theta: Parts,
    group: int,
    n: int,
    t: Any,
    chances: Any,
    pooled: Any,
    copies: int,
    pooling: int,
    by_plain: Any,
    by_gate: Any,
) -> None:
    """Turns one imputation's t into the gradient in d, and its `link` into that in the offset.

    It adds to `by_gate`: for each group, the gradients in the biases, then the strengths, then the leak.
    """
    count, by_leak = len(theta.bias), filled(t, 0)
    for p in range(0, n, LANES):
        weight = load(chances, WEIGHT + p)
        part = load(chances, NONE + p) * weight / load(pooled, NONE + p)
        if pooling == POOL_RATES:
            part = filled(t, 1)
        pull = load(by_plain, p) / load(pooled, LINK + p) * weight * part / copies
        store(chances, NONE + p, pull), store(chances, LINK + p, pull * load(chances, LINK + p))
        by_leak = by_leak + pull
    by_gate[group, 2 * count] += total(by_leak) / max(1.0 - theta.leak[group], math.exp(-far(t)))
    for k in range(count):
        _, w, c, _, floor = _component(theta, group, k)
        by_bias = by_strength = filled(t, 0)
        for p in range(0, n, LANES):
            x = load(t, k * RUN + p)
            common = load(chances, NONE + p) / ((1 - w) * (1 + x) + w * if_less(x - c, floor, floor, x - c))
            by_nearness = common * (w * (1 + c)) * (x / (1 + x))
            by_bias, by_strength = by_bias + (by_nearness - common * (w * c)), by_strength + common * (1 + c)
            store(t, k * RUN + p, clipped(by_nearness, -_NEGLIGIBLE, _NEGLIGIBLE) - by_nearness)
        by_gate[group, k] += total(by_bias)
        by_gate[group, count + k] += total(by_strength)
