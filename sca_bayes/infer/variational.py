"""Normal approximations to the posterior, and stochastic gradient ascent on their ELBO."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from sca_bayes.backend.likelihood import Likelihood
from sca_bayes.infer.target.density import Density
from sca_bayes.lanes import kernel

_CACHED_PAIRS = 1_000_000  # up to here, minibatches are laid out once and kept


@dataclass(eq=False)
class Approximation:
    """shared = loc + sd * (noise + mixing @ more noise), with independent normals for the items' latents.

    A square `mixing` is strictly lower triangular and reuses the noise, which gives any covariance.
    """

    shared: np.ndarray  # (2, n_shared): loc and log sd
    latents: np.ndarray  # (n_items, 2, width): the same for each item
    mixing: np.ndarray | None = None
    elbo: float = -np.inf

    @property
    def mean(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the shared sites and of the latents, as `Density.join` takes them."""
        return self.shared[0], self.latents[:, 0]

    @property
    def sd(self) -> tuple[np.ndarray, np.ndarray]:
        return np.exp(self.shared[1]), np.exp(self.latents[:, 1])

    @property
    def is_full(self) -> bool:
        return self.mixing is not None and self.mixing.shape[0] == self.mixing.shape[1]

    def offset(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """A draw of shared - loc, and the noise that `mixing` multiplied."""
        noise = mixed = rng.standard_normal(len(self.shared[0]))
        if self.mixing is not None:
            mixed = noise if self.is_full else rng.standard_normal(len(self.mixing[0]))
            noise = noise + self.mixing @ mixed
        return np.exp(self.shared[1]) * noise, mixed

    def log_density(self, shared: np.ndarray, latents: np.ndarray) -> float:
        (shared_loc, loc), (shared_sd, sd) = self.mean, self.sd
        noise, total = (shared - shared_loc) / shared_sd, np.square((latents - loc) / sd).sum()
        if self.mixing is not None and self.is_full:
            noise = solve_triangular(self.mixing, noise, lower=True, unit_diagonal=True)
        elif self.mixing is not None:
            capacitance = np.eye(len(self.mixing[0])) + self.mixing.T @ self.mixing
            along = noise @ self.mixing
            total += np.linalg.slogdet(capacitance)[1] - along @ np.linalg.solve(capacitance, along)
        total += noise @ noise + (noise.size + sd.size) * np.log(2 * np.pi)
        return float(-total / 2 - self.shared[1].sum() - self.latents[:, 1].sum())


class Minibatches:
    """Equal random parts of the pairs, visited in a new order each epoch."""

    def __init__(self, likelihood: Likelihood, batch_size: int, rng: np.random.Generator) -> None:
        self.likelihood, self._rng = likelihood, rng
        self._parts = np.array_split(rng.permutation(len(likelihood)), -(-len(likelihood) // batch_size))
        self._degree = np.bincount(likelihood.rows.compared.pairs.ravel())
        self._kept: dict[int, tuple[Likelihood, np.ndarray]] = {}

    def __len__(self) -> int:
        return len(self._parts)

    def __iter__(self) -> Iterator[tuple[Likelihood, np.ndarray]]:
        while True:
            for part in self._rng.permutation(len(self)):
                yield self.part(part)

    def part(self, part: int) -> tuple[Likelihood, np.ndarray]:
        """The batch, and for each of its items the fraction of that item's pairs that it holds."""
        if part in self._kept:
            return self._kept[part]
        batch = self.likelihood.take(np.sort(self._parts[part]))
        layout = batch.rows.layout
        found = (
            batch,
            np.bincount(layout.ends.ravel(), minlength=len(layout.touched)) / self._degree[layout.touched],
        )
        if len(self.likelihood) <= _CACHED_PAIRS:
            self._kept[part] = found
        return found


class Adam:
    """Adam with a step count per row, so that a step may touch a few rows only."""

    def __init__(self, parameters: np.ndarray) -> None:
        # A row's two moments and count lie side by side, so that fetching them misses the cache once.
        self._rows = parameters.reshape(len(parameters), int(np.prod(parameters.shape[1:])))
        self._state = np.zeros((len(parameters), 2 * self._rows.shape[1] + 1))

    def step(self, gradient: np.ndarray, rate: Any, rows: np.ndarray | None = None) -> None:
        """Moves the parameters, or some of their rows, uphill. `rate` is one number, or one per column."""
        rows = np.arange(len(self._rows)) if rows is None else rows
        rates = np.broadcast_to(rate, self._rows.shape[1:]).astype(np.float64)
        _adam(
            self._rows,
            self._state,
            rows,
            np.ascontiguousarray(gradient, np.float64).reshape(len(rows), -1),
            rates,
        )


@kernel
def _adam(parameters: Any, state: Any, rows: Any, gradient: Any, rates: Any) -> None:
    width = parameters.shape[1]
    for i in range(len(rows)):
        own, moments = parameters[rows[i]], state[rows[i]]
        moments[-1] += 1
        debias = np.sqrt(1 - 0.99 ** moments[-1]) / (1 - 0.9 ** moments[-1])
        mean, square, found = moments[:width], moments[width:], gradient[i]
        for j in range(width):
            mean[j] += 0.1 * (found[j] - mean[j])
            square[j] += 0.01 * (found[j] * found[j] - square[j])
            own[j] += rates[j] * debias * mean[j] / (np.sqrt(square[j]) + 1e-12)


class Ascent:
    """Improves an approximation in place. A step costs the same however many items and pairs there are."""

    def __init__(
        self, density: Density, q: Approximation, batches: Minibatches, rng: np.random.Generator
    ) -> None:
        self.density, self.q, self._rng = density, q, rng
        self._batches, self._n_pairs = iter(batches), len(batches.likelihood)
        self._shared, self._latents = Adam(q.shared[None]), Adam(q.latents)
        self._mixing = None if q.mixing is None else Adam(q.mixing)
        # Steps follow a narrow prior's scale, but a vague prior says little about the posterior's.
        self._step_sizes = np.append(
            np.minimum(density.spread, density.spread**0.25), np.ones(density.n_shared)
        )

    def step(self, learning_rate: float, widest: np.ndarray | None = None) -> float:
        """Returns an unbiased estimate of the ELBO before the step, or NaN if the step had to be skipped.

        `widest` holds the (width,) log sds of the batch's items at or below these.
        With z = loc + offset, and g the gradient at z of the log prior plus the batch's scaled likelihood:

            shared sites    ∂/∂loc = g                  ∂/∂log sd = g offset + 1
            an item         ∂/∂loc = g - f loc          ∂/∂log sd = g offset - f (sd² - 1)

        The 1 is the entropy's. An item's KL from its prior is in closed form, and a batch carries the
        part f of it that matches its part of the item's pairs, scaled as the likelihood is.
        """
        q = self.q
        batch, fraction = next(self._batches)
        weight = self._n_pairs / len(batch)
        items = batch.places if len(q.latents) else np.empty(0, int)
        loc, log_sd = q.latents.take(items, axis=0).swapaxes(0, 1)
        sd, fraction = np.exp(log_sd), weight * fraction[: len(items), None]
        offset, mixed = q.offset(self._rng)
        latent_offset = sd * self._rng.standard_normal(sd.shape)
        value, gradient, by_latent = self.density.without_latent_prior(
            q.shared[0] + offset, loc + latent_offset, batch.value_and_grad, weight
        )
        if not np.isfinite(value + gradient.sum(dtype=np.float64) + by_latent.sum()):
            return np.nan
        value += q.shared[1].sum() + len(offset) * (1 + np.log(2 * np.pi)) / 2
        excess = sd**2 - 1
        value -= (fraction * ((loc**2 + excess) / 2 - log_sd)).sum()

        if q.mixing is not None and self._mixing is not None:
            by_mixing = np.outer(gradient * np.exp(q.shared[1]), mixed)
            if q.is_full:
                by_mixing = np.tril(by_mixing, -1)
            else:
                capacitance = np.eye(len(mixed)) + q.mixing.T @ q.mixing
                value += np.linalg.slogdet(capacitance)[1] / 2
                by_mixing += q.mixing @ np.linalg.inv(capacitance)
            self._mixing.step(by_mixing, learning_rate / np.sqrt(len(mixed)))
        self._shared.step(np.append(gradient, gradient * offset + 1), learning_rate * self._step_sizes)
        if len(items):
            both = np.hstack([by_latent - fraction * loc, by_latent * latent_offset - fraction * excess])
            self._latents.step(both, learning_rate, items)
            if widest is not None:
                q.latents[items, 1] = np.minimum(q.latents[items, 1], widest)
        return value


class Plateau:
    """The stopping rule: cut the learning rate when the mean ELBO of a window stops rising, four times."""

    def __init__(self, learning_rate: float, tolerance: float, n_batches: int) -> None:
        self.learning_rate, self.history = learning_rate, list[float]()
        self._tolerance, self._cuts = tolerance, 0
        # Whole epochs, where they fit, so that the choice of minibatches adds no noise.
        self.window = n_batches * -(-100 // n_batches) if n_batches <= 200 else 200
        self._patience = max(2 * self.window, n_batches)

    @property
    def done(self) -> bool:
        return self._cuts == 4

    @property
    def is_first_climb(self) -> bool:
        return self._cuts == 0

    def record(self, elbo: float) -> None:
        self.history.append(elbo)
        if len(self.history) % self.window or len(self.history) < self._patience:
            return
        before, now = map(finite_mean, np.reshape(self.history[-2 * self.window :], (2, -1)))
        if now - before < self._tolerance * abs(now):
            self._cuts += 1
            self.learning_rate *= 0.4


def finite_mean(elbos: Any) -> float:
    """The mean over the steps that were not skipped."""
    if np.isfinite(elbos).mean() < 0.5:
        raise FloatingPointError(
            "The log posterior is not finite. Check the prior, or lower the learning rate."
        )
    return float(np.nanmean(elbos))
