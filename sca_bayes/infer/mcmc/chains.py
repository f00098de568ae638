"""A batch of chains, and their tuning. Whatever is tuned is held fixed while draws are taken."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from sca_bayes.infer.mcmc.dynamics import DIVERGED, Outcome, State, transition
from sca_bayes.infer.mcmc.trajectories import Trajectories
from sca_bayes.infer.mcmc.whitening import Whitening

_SHORTEST, _LONGEST = 8, 32  # trajectories, in steps
_FIRST_SIZE, _LARGEST_SIZE = 0.1, 1.5  # of a step; at 2, even a standard normal would be unstable
_SHORT = 0.2  # of the usual size: a trajectory that is unstable even with such steps is a divergence
_KEPT, _BRIEFLY_KEPT = 0.93, 0.3  # correlations of the momentum from one transition to the next
_STEADYING = 5  # gradients that the old scales count for
_MOST_KURTOSIS = 12.0  # over a normal's; beyond it, a few wild gradients would set a coordinate's scale

# (chains, draws, ...): the "points", the "step" of each, the "entropy" of `traps.py`, and ArviZ's statistics
Kept = dict[str, np.ndarray]


class Chains:
    """They share a step size and coordinates. `tick` is told of every trajectory's steps.

    Momentum lasts, which carries a chain along ridges. But a scale can move only as fast as the many
    variables under it gain and lose energy, so those, the `restless` ones, have theirs renewed quickly.
    """

    def __init__(
        self,
        trajectories: Trajectories,
        z: np.ndarray,
        frame: Whitening,
        seed: int,
        tick: Callable[[int], Any],
        restless: Any = (),
    ) -> None:
        self._trajectories, self._tick, self.steps = trajectories, tick, 0
        self.origins = np.arange(len(z))  # the start that each chain goes back to
        self._generator = torch.Generator(trajectories.device).manual_seed(seed)
        points = torch.tensor(z, dtype=torch.float64, device=trajectories.device)
        momenta = torch.empty_like(points).normal_(generator=self._generator)
        self._state = State(points, momenta, *trajectories.evaluate(points))
        if not (self._state.value + self._state.gradient).isfinite().all():
            raise FloatingPointError("The log posterior is not finite where a chain starts. Check the prior.")
        self._size = torch.full_like(self._state.value, _FIRST_SIZE)
        self._kept = torch.full_like(points[0], _KEPT)
        self._kept[np.asarray(restless, int)] = _BRIEFLY_KEPT
        self.set_frame(frame)

    @property
    def points(self) -> np.ndarray:
        return self._state.z.cpu().numpy()

    def set_frame(self, frame: Whitening) -> None:
        self._trajectories.set_frame(frame)
        self._sd, self._count = frame.sd, 0
        self._moments = self._state.z.new_zeros(2, len(frame.sd))

    def scales(self) -> np.ndarray:
        """Each coordinate's spread with the others held fixed, from the gradients g under this frame.

        Under the posterior, E g² is the mean curvature. But the step size is bound by where the curvature is
        large, and E g⁴ / 3 E g² is the mean that weighs each place by its curvature.
        """
        old = _STEADYING * np.array([self._sd**-2, 3 * self._sd**-4])
        second, fourth = (self._moments.cpu().numpy() + old) / (self._count + _STEADYING)
        return (fourth / (3 * second)).clip(second, _MOST_KURTOSIS * second) ** -0.5

    def _run(self, steps: int, length: int) -> Iterator[Outcome]:
        """Trajectories of about this length, which add up to the steps."""
        for n_steps in np.diff(np.linspace(0, steps, -(-steps // length) + 1).round()).astype(int).tolist():
            follow = partial(self._trajectories.follow, n_steps)
            self._state, outcome = transition(self._state, self._size, follow, self._kept, self._generator)
            squares = self._state.gradient.square()
            self._moments += torch.stack([squares.sum(0), squares.square().sum(0)])
            self._count, self.steps = self._count + len(squares), self.steps + n_steps
            self._tick(n_steps)
            yield outcome

    def tune(self, steps: int, energy_error: float, apart: bool = False) -> None:
        """Steers the step size to the rate of acceptance that goes with this mean error.

        `apart` gives each chain its own, for the start, where one may be far from the rest.
        """
        wanted = math.erfc(math.sqrt(energy_error) / 2)
        if not apart:
            self._size[:] = self._size.quantile(0.5)
        for number, outcome in enumerate(self._run(steps, _SHORTEST if apart else _length(steps // 25))):
            miss = (outcome.acceptance if apart else outcome.acceptance.mean()) - wanted
            gain = 0.7 if apart else 4 / (6 + number)
            self._size = (self._size * (gain * miss).exp()).clamp(max=_LARGEST_SIZE)

    def sample(self, steps: int, draws: int, dtype: Any) -> Kept:
        """Evenly spaced draws. If there are fewer trajectories than that, some repeat."""
        length, n_chains = _length(steps // draws), len(self._size)
        moments = np.ceil(np.arange(1, draws + 1) * -(-steps // length) / draws)
        kept = {
            name: np.empty((n_chains, draws))
            for name in ("step", "entropy", "lp", "step_size", "acceptance_rate")
        }
        kept |= {
            "points": np.empty((n_chains, draws, len(self._sd)), dtype),
            "diverging": np.zeros((n_chains, draws), bool),
        }
        since, count = list[Outcome](), 0
        for number, outcome in enumerate(self._run(steps, length), 1):
            since.append(outcome)
            if number < moments[count]:
                continue
            each, since = Outcome(*(torch.cat(field, 1) for field in zip(*since))), []
            found = {
                "points": self._state.z,
                "entropy": -self._state.gradient.abs().clamp(min=1e-30).log().sum(1),
                "lp": self._state.value[:, 0],
                "step_size": self._size[:, 0],
                "acceptance_rate": each.acceptance.mean(1),
                "diverging": ((each.error > DIVERGED) & (each.step_size < _SHORT * self._size)).any(1),
            }
            own = slice(count, count := int(np.searchsorted(moments, number, "right")))
            kept["step"][:, own] = self.steps
            for name, values in found.items():
                kept[name][:, own] = values.cpu().numpy()[:, None]
        return kept

    def move(self, is_moved: np.ndarray) -> None:
        """These chains go on from where the others are, in turn."""
        sources = np.arange(len(is_moved))
        sources[is_moved] = np.resize(sources[~is_moved], is_moved.sum())
        self._state, self.origins = State(*(part[sources] for part in self._state)), self.origins[sources]


def _length(wanted: int) -> int:
    return min(max(wanted, _SHORTEST), _LONGEST)
