"""Langevin dynamics with a Metropolis test (Horowitz, 1991), for a batch of chains. Nothing here branches.

A chain has a point z and a momentum u, which is standard normal in whitened coordinates. A transition renews
part of u, follows Hamilton's equations for some leapfrog steps, and then accepts the end or turns back. The
test leaves the posterior exactly in place, whatever the step size.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from sca_bayes.infer.mcmc.whitening import Whitening

DIVERGED = 1000.0  # an error in energy that only an unstable trajectory makes
_JITTER = 1 / 3  # a uniform to this power shortens each trajectory's steps, so that some suit any curvature

Evaluate = Callable[
    [torch.Tensor], tuple[torch.Tensor, torch.Tensor]
]  # points to log densities and gradients


class State(NamedTuple):
    """Each field has a row for each chain, in double precision."""

    z: torch.Tensor
    u: torch.Tensor
    value: torch.Tensor  # (chains, 1) log densities
    gradient: torch.Tensor

    @property
    def energy(self) -> torch.Tensor:
        return self.u.square().sum(1, keepdim=True) / 2 - self.value


class Outcome(NamedTuple):
    """(chains, 1) of one transition."""

    step_size: torch.Tensor
    error: torch.Tensor  # the energy that the trajectory gained

    @property
    def acceptance(self) -> torch.Tensor:
        return (-self.error).clamp(max=0).exp()


def move_and_kick(size: Any) -> tuple[Any, Any]:
    """The leapfrog's two lengths, made unequal so that it keeps the energy of a standard normal exactly.

    Most whitened coordinates are about that. With equal lengths, their small errors add up to shorten steps.
    """
    ratio = (1 - size**2 / 4) ** 0.5
    return size * ratio, size / ratio


def step(state: State, size: torch.Tensor, frame: Whitening, evaluate: Evaluate) -> State:
    """Half a kick, a move, and half a kick."""
    move, kick = move_and_kick(size)
    u = state.u + kick / 2 * frame.gradient(state.gradient)
    z = state.z + move * frame.move(u)
    value, gradient = evaluate(z)
    return State(z, u + kick / 2 * frame.gradient(gradient), value, gradient)


def transition(
    state: State,
    usual_size: torch.Tensor,
    follow: Callable[[State, torch.Tensor], State],
    kept: torch.Tensor,
    generator: torch.Generator,
) -> tuple[State, Outcome]:
    """`follow` takes the steps. `kept` is each coordinate's correlation with its last momentum."""
    noise = torch.randn(state.u.shape, generator=generator, device=state.u.device, dtype=torch.float32)
    shortening, threshold = usual_size.new_empty(2, *usual_size.shape).uniform_(generator=generator)
    size = usual_size * shortening**_JITTER
    start = state._replace(u=kept * state.u + (1 - kept**2).sqrt() * noise)
    end = follow(start, size)
    error = (end.energy - start.energy).nan_to_num(math.inf, math.inf, math.inf)
    is_accepted = threshold.log() < -error
    state = State(*(torch.where(is_accepted, new, old) for new, old in zip(end, start._replace(u=-start.u))))
    return state, Outcome(size, error)
