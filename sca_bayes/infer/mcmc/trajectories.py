"""Three ways to take `dynamics.step` many times: as it is written, in one kernel, and as a CUDA graph."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from sca_bayes.backend.recorder.tape import memory_of
from sca_bayes.infer.mcmc.dynamics import DIVERGED, State, move_and_kick, step
from sca_bayes.infer.mcmc.whitening import Whitening
from sca_bayes.infer.target.batched import BatchedDensity
from sca_bayes.infer.target.density import Density, Objective
from sca_bayes.infer.target.fused import Fused, evaluate, fused, is_fusable
from sca_bayes.isolation import on_cores
from sca_bayes.lanes import helper, kernel


class Trajectories:
    """For any log density. `frame` is a `Whitening` of tensors on the `device`."""

    device = "cpu"
    frame: Whitening

    def __init__(self, objective: Objective) -> None:
        self._objective = objective

    def evaluate(self, z: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        values, gradients = torch.full((len(z), 1), math.nan, dtype=z.dtype), torch.zeros_like(z)
        for point, value, gradient in zip(z.numpy(), values.numpy(), gradients.numpy()):
            if np.isfinite(point).all():  # an unstable trajectory's end is rejected anyway
                value[:], gradient[:] = self._objective(point)
        return values, gradients

    def set_frame(self, frame: Whitening) -> None:
        self.frame = Whitening(*(torch.as_tensor(part, device=self.device) for part in frame))

    def follow(self, n_steps: int, state: State, size: torch.Tensor) -> State:
        for _ in range(n_steps):
            state = step(state, size, self.frame, self.evaluate)
        return state


class InKernel(Trajectories):
    """The chains share the cores. Each one's arithmetic is its own, so their number changes nothing."""

    def __init__(self, density: Density) -> None:
        super().__init__(density.uncounted)
        self._target = fused(density)

    def set_frame(self, frame: Whitening) -> None:
        super().set_frame(frame)
        directions = np.ascontiguousarray(frame.directions, np.float32)
        self._arrays = Whitening(frame.sd, frame.places, directions, frame.extra.astype(np.float32))

    def follow(self, n_steps: int, state: State, size: torch.Tensor) -> State:
        end = State(*(part.clone() for part in state))
        z, u, value, gradient = (part.numpy() for part in end)

        def run(chain: int, own_size: float) -> None:
            own = z[chain], u[chain], value[chain, 0], gradient[chain]
            value[chain] = _follow(self._target, self._arrays, n_steps, *move_and_kick(own_size), *own)

        list(on_cores(run, range(len(z)), size[:, 0].tolist()))
        if (is_beyond := value[:, 0] == math.inf).any():  # the kernels' range
            again = super().follow(n_steps, State(*(part[is_beyond] for part in state)), size[is_beyond])
            for part, own in zip(end, again):
                part[is_beyond] = own
        return end


@helper
def _stretch(frame: Whitening, x: np.ndarray) -> None:
    if len(frame.extra):
        own = np.empty(len(frame.places), np.float32)
        for j in range(len(own)):
            own[j] = x[frame.places[j]]
        along = np.dot(frame.directions, own)
        for j in range(len(along)):
            along[j] *= frame.extra[j]
        own = np.dot(along, frame.directions)
        for j in range(len(own)):
            x[frame.places[j]] += own[j]


@kernel
def _follow(
    target: Fused,
    frame: Whitening,
    n_steps: int,
    move: float,
    kick: float,
    z: Any,
    u: Any,
    value: float,
    gradient: Any,
) -> float:
    """In place. The kicks between two moves are made as one."""
    memory, x, sd = memory_of(target.prior), np.empty(len(z)), frame.sd
    lowest = value - np.dot(u, u) / 2 - DIVERGED  # to fall further would take more energy than there is
    for number in range(n_steps + 1):
        if number:
            for j in range(len(z)):
                x[j] = u[j]
            _stretch(frame, x)
            for j in range(len(z)):
                z[j] += move * sd[j] * x[j]
            value = evaluate(target, memory, z, gradient)
            if not lowest < value < math.inf:
                break
        for j in range(len(z)):
            x[j] = sd[j] * gradient[j]
        _stretch(frame, x)
        length = kick if 0 < number < n_steps else kick / 2
        for j in range(len(z)):
            u[j] += length * x[j]
    return value if value > lowest else math.nan


class OnDevice(Trajectories):
    """The data, the prior and the chains stay on the device. On a GPU a step is one CUDA graph."""

    def __init__(self, density: Density, n_chains: int) -> None:
        self.device, self._density = density.likelihood.device, BatchedDensity(density, n_chains)
        self._replay: Callable[[], None] | None = None

    def evaluate(self, z: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return self._density(z)

    def set_frame(self, frame: Whitening) -> None:
        super().set_frame(frame)
        self._replay = None  # a graph holds the addresses of the old frame's tensors

    def step_in_place(self) -> None:
        """It must take nothing from the host, and give it nothing."""
        for part, new in zip(self._state, step(self._state, self._size, self.frame, self.evaluate)):
            part.copy_(new)

    def follow(self, n_steps: int, state: State, size: torch.Tensor) -> State:
        if self._replay is None:
            self._state, self._size = State(*(part.clone() for part in state)), size.clone()
            self._replay = _captured(self.step_in_place, size.device)
        for own, given in zip([*self._state, self._size], [*state, size]):
            own.copy_(given)
        for _ in range(n_steps):
            self._replay()
        return State(*(part.clone() for part in self._state))


def _captured(work: Callable[[], None], device: torch.device) -> Callable[[], None]:
    if device.type != "cuda":
        return work
    with torch.cuda.device(device):
        side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):  # the first runs put the data on the card, and must not be recorded
            for _ in range(3):
                work()
        torch.cuda.current_stream().wait_stream(side)
        with torch.cuda.graph(graph, stream=side):
            work()
    return graph.replay


def trajectories_for(density: Density, n_chains: int) -> Trajectories:
    if not is_fusable(density):
        return Trajectories(density.uncounted)
    return InKernel(density) if density.likelihood.device == "cpu" else OnDevice(density, n_chains)
