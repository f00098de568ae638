"""Running a prior that is written for one draw inside plates of many, as Pyro's vectorised tools need.

Each site is announced once, with the particles on its batch axes. The prior itself runs once for each
particle, out of sight, when a draw or a density is first asked for. `torch.vmap` cannot do this:
it fails on a prior that branches on a sampled value, and on draws from a Normal or a Beta.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import pyro
import torch
from pyro import poutine
from pyro.distributions import TorchDistribution
from pyro.poutine.messenger import Messenger
from pyro.poutine.runtime import get_plates
from pyro.poutine.util import site_is_subsample


def particle_shape() -> torch.Size:
    """The batch shape of the vectorised plates around the caller, which is empty outside any."""
    return torch.broadcast_shapes(*((f.size,) + (1,) * (-1 - f.dim) for f in get_plates() if f.vectorized))


def for_each_particle(
    prior: Callable[[], dict[str, torch.Tensor]], shape: torch.Size
) -> dict[str, torch.Tensor]:
    """What `prior` returns, with a leading axis of the particles in row-major order."""
    settled: list[dict[str, torch.Tensor]] = [{} for _ in range(shape.numel())]
    traces, plates = cache(lambda: [_hidden_trace(prior, values) for values in settled]), {}
    for name, site in _hidden_trace(prior, {}).nodes.items():
        if site["type"] != "sample" or site_is_subsample(site):
            continue
        for frame in site["cond_indep_stack"]:
            if frame.vectorized and frame.name not in plates:  # a guide's plates must be in the model too
                plates[frame.name] = pyro.plate(frame.name, frame.size, dim=frame.dim)
        distribution = _Stacked(traces, site, shape)
        if distribution.batch_shape.numel() != shape.numel() * site["fn"].batch_shape.numel():
            raise ValueError(
                f"The plates around the program overlap the batch axes of the site {name!r}. "
                "Move them to the left with dim=, or raise max_plate_nesting."
            )
        observed = distribution.rsample() if site["is_observed"] else None
        with _Like(site):
            value = pyro.sample(name, distribution, obs=observed, infer=site["infer"])
        if not site["is_observed"]:
            for values, own in zip(settled, distribution.by_particle(value)):
                values[name] = own
            if value is not distribution.drawn:  # a handler chose it, and later sites may depend on it
                traces.cache_clear()
    found = [trace.nodes["_RETURN"]["value"] for trace in traces()]
    return {name: torch.stack([each[name] for each in found]) for name in found[0]}


def _hidden_trace(prior: Callable[[], Any], values: dict[str, torch.Tensor]) -> Any:
    with poutine.block():
        return poutine.trace(poutine.condition(prior, values)).get_trace()


class _Stacked(TorchDistribution):
    """One site's distributions, a particle each."""

    arg_constraints: dict[str, Any] = {}  # noqa: RUF012

    def __init__(self, traces: Callable[[], list[Any]], site: Any, particles: torch.Size) -> None:
        self._traces, self._count = traces, particles.numel()
        self._name, self._one = site["name"], site["fn"]
        self.has_rsample = self._one.has_rsample
        self.drawn: torch.Tensor | None = None
        batch_shape = torch.broadcast_shapes(particles, self._one.batch_shape)
        super().__init__(batch_shape, self._one.event_shape, validate_args=False)

    @property
    def support(self) -> Any:
        return self._one.support

    def expand(self, batch_shape: Any, _instance: Any = None) -> Any:
        return self if batch_shape == self.batch_shape else super().expand(batch_shape)

    def by_particle(self, value: torch.Tensor) -> torch.Tensor:
        return value.expand(self.shape()).reshape(self._count, *self._one.shape())

    def _sites(self) -> list[Any]:
        return [trace.nodes[self._name] for trace in self._traces()]

    def rsample(self, sample_shape: Any = ()) -> Any:
        if sample_shape or self.drawn is not None:
            draws = [site["fn"](sample_shape) for site in self._sites()]
            return torch.stack(draws, len(sample_shape)).reshape(self.shape(torch.Size(sample_shape)))
        values = [site["value"].expand(self._one.shape()) for site in self._sites()]
        self.drawn = torch.stack(values).reshape(self.shape())
        return self.drawn

    def log_prob(self, value: torch.Tensor) -> torch.Tensor:
        each = [site["fn"].log_prob(one) for site, one in zip(self._sites(), self.by_particle(value))]
        return torch.stack(each).reshape(self.batch_shape)


class _Like(Messenger):
    """Gives a site the plates, scale and mask that it has inside the prior."""

    def __init__(self, site: Any) -> None:
        super().__init__()
        self._site = site

    def _pyro_sample(self, msg: Any) -> None:
        msg.update({key: self._site[key] for key in ("cond_indep_stack", "scale", "mask")})
