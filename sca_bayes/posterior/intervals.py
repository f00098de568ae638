"""Central intervals from draws."""

import numpy as np


def interval_tails(interval: float) -> np.ndarray:
    if isinstance(interval, str) or not 0 < interval < 1:
        raise ValueError(f"interval must lie between 0 and 1, such as 0.9, not {interval!r}.")
    return np.array([1 - interval, 1 + interval]) / 2


def quantiles(draws: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """As np.quantile along the first axis. Sorting contiguous rows is several times as fast."""
    ordered = np.array(draws.T, order="C")
    ordered.sort(axis=1)
    place = levels * (len(draws) - 1)
    below = ordered[:, np.floor(place).astype(int)]
    return (below + (place % 1) * (ordered[:, np.ceil(place).astype(int)] - below)).T


def summarise(draws: np.ndarray, interval: float) -> dict[str, np.ndarray]:
    """The mean, sd, lower and upper of (draws, n) values. One draw is a point, which has a mean only."""
    draws, blank = draws.astype(np.float64), np.nan if len(draws) == 1 else 0.0
    lower, upper = quantiles(draws, interval_tails(interval)) + blank
    return {"mean": draws.mean(axis=0), "sd": draws.std(axis=0) + blank, "lower": lower, "upper": upper}
