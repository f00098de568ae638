"""The log posterior of a batch of points in torch, with all that it reads kept on the likelihood's device."""

from dataclasses import replace

import torch

from sca_bayes.backend.kernels.packing import unflattened
from sca_bayes.backend.recorder.tape import TapeOnDevice
from sca_bayes.infer.target.density import Density
from sca_bayes.infer.target.fused import fused


class BatchedDensity:
    """From (batch, size) points to (batch, 1) values and their gradients, as `fused.evaluate` has them."""

    def __init__(self, density: Density, batch: int) -> None:
        target = fused(density)
        self._likelihood, self._like, self._constant = density.likelihood, density.prior.like, target.constant
        self._tape = TapeOnDevice(target.prior, batch, device := density.likelihood.device)
        self._stops = target.prior.results[:, 2].tolist()
        self._loc, self._precision = (torch.tensor(x, device=device) for x in (target.loc, target.precision))
        self._latents = torch.tensor(target.latents.astype(int), device=device)

    def __call__(self, z: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        (shared, by_flat), (flat, log_prior, by_shared) = self._tape.arguments, self._tape.results
        shared.copy_(z[:, : shared.shape[1]])
        self._tape.play(0, self._stops[0])
        with torch.enable_grad():
            leaves = [x.to(torch.get_default_dtype(), copy=True).requires_grad_() for x in (flat, z)]
            params = unflattened(leaves[0], self._like)
            if self._latents.numel():
                latents = leaves[1].index_select(1, self._latents.ravel())
                params = replace(params, latents=latents.unflatten(1, self._latents.shape))
            log_likelihood = self._likelihood.in_torch(params)
            by_parameter, by_latent = torch.autograd.grad(
                log_likelihood.sum(), leaves, materialize_grads=True
            )
        by_flat.copy_(by_parameter)
        self._tape.play(self._stops[0], self._stops[2])
        pull = (self._loc - z) * self._precision
        value = log_likelihood.detach() + (pull * (z - self._loc)).sum(1) / 2 + self._constant
        gradient = pull + by_latent
        gradient[:, : shared.shape[1]] += by_shared
        return value[:, None] + log_prior, gradient
