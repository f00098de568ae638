"""A prior and its gradient as a tape, which costs a small part of a run through Pyro."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pyro
import torch

from sca_bayes.backend.kernels.packing import flattened, unflattened
from sca_bayes.backend.params import Arrays, Tensors
from sca_bayes.backend.recorder.recording import Recording, record
from sca_bayes.data.training import working_dtype
from sca_bayes.infer.target.sites import AtPoint, Site
from sca_bayes.model.joint_prior import JointPrior


class CompiledPrior:
    """From a flat unconstrained vector to the shared parameters, and back from their gradient to its own."""

    def __init__(self, prior: JointPrior, sites: list[Site], centre: np.ndarray, spread: np.ndarray) -> None:
        self._prior, self._sites = prior, sites
        first, second = ((centre + side * 0.1 * spread).astype(working_dtype()) for side in (0, 1))
        self._dtype = first.dtype
        # Most sites are fixed normals in these coordinates, and one dot product then serves for them all.
        normals = [self._run(torch.tensor(z, requires_grad=True))[1].normals for z in (first, second)]
        fixed = {
            name for name, found in normals[0].items() if np.array_equal(found, normals[1].get(name, ()))
        }
        self.loc, self.precision = np.zeros((2, len(centre)))
        for site in (site for site in sites if site.name in fixed):
            loc, scale = normals[0][site.name].reshape(2, -1)
            self.loc[site.place], self.precision[site.place] = loc, scale**-2.0
        self.constant = np.log(self.precision[self.precision > 0] / (2 * np.pi)).sum() / 2
        self._fixed = frozenset(fixed)

        theta, handler = self._run(torch.from_numpy(first))
        self.like, self._site_names = theta.map(lambda part: part.detach().numpy()), list(handler.values)
        self._density_names, self._examples = list(handler.log_densities), (first, second)
        self._ones = np.ones(sum(part.size for part in self.like.parts().values()), first.dtype)
        self.recording = record(self._with_gradient, [first, self._ones], [[second, self._ones]])

    @property
    def is_recorded(self) -> bool:
        return self.recording.recorded

    @property
    def cautions(self) -> list[str]:
        reason = self.recording.reason
        return (
            [] if reason is None else [f"The prior ran as plain Pyro, which is many times slower. {reason}"]
        )

    def _run(self, z: torch.Tensor, left_out: frozenset[str] = frozenset()) -> tuple[Tensors, AtPoint]:
        pieces = z.split([site.size for site in self._sites])
        free = {site.name: piece.view(site.shape) for site, piece in zip(self._sites, pieces)}
        with pyro.validation_enabled(False), AtPoint(lambda msg, _: free[msg["name"]], left_out) as handler:
            theta = self._prior.sample_shared()
        return theta, handler

    def _with_gradient(self, z: torch.Tensor, by_flat: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """The flat parameters; the log density, less the fixed normals'; and `pull_back`'s gradient."""
        with torch.enable_grad():
            theta, handler = self._run(z := z.detach().requires_grad_(), self._fixed)
            flat, log_density = (
                torch.cat([part.reshape(-1) for part in theta.parts().values()]),
                handler.log_density,
            )
            used = [
                (x, g)
                for x, g in [(flat, by_flat), (log_density, torch.ones_like(log_density))]
                if x.requires_grad
            ]
            gradient = (
                torch.autograd.grad([x for x, _ in used], z, [g for _, g in used])[0] if used else 0 * z
            )
            return flat.detach(), log_density.detach().double(), gradient.detach()

    def parameters(self, z: np.ndarray, latents: np.ndarray | None = None) -> Arrays:
        own = None if latents is None else latents.astype(self._dtype)
        if not self.is_recorded:
            theta = self._run(torch.tensor(z.astype(self._dtype)))[0]
            return replace(theta.map(lambda part: np.array(part.detach().numpy(), order="C")), latents=own)
        return unflattened(self.recording(z, self._ones, count=1)[0], self.like, own)

    def site_values(self, z: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(self._site_names, self._values(z)))

    def log_densities(self, z: np.ndarray) -> dict[str, np.ndarray]:
        """By site, in the unconstrained space."""
        return dict(zip(self._density_names, self._densities(z)))

    @cached_property
    def _values(self) -> Recording:
        first, second = self._examples
        return record(lambda z: tuple(self._run(z)[1].values.values()), [first], [[second]])

    @cached_property
    def _densities(self) -> Recording:
        first, second = self._examples
        return record(lambda z: tuple(self._run(z)[1].log_densities.values()), [first], [[second]])

    def pull_back(self, z: np.ndarray, by_parameter: Arrays) -> tuple[float, np.ndarray]:
        """The log prior, and the gradient in z of it plus a function with this gradient in the parameters."""
        _, value, gradient = self.recording(z, flattened(by_parameter, self._dtype))
        gap = z - self.loc
        pull = gap * self.precision
        return value.item() + self.constant - gap @ pull / 2, gradient - pull
