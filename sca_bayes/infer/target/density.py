"""The log posterior on one flat unconstrained vector, which is all that the algorithms see."""

from collections.abc import Callable
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch

from sca_bayes.backend.likelihood import DataFit, Likelihood
from sca_bayes.backend.params import Arrays
from sca_bayes.infer.target.compiled import CompiledPrior
from sca_bayes.infer.target.sites import AtPoint, Site, probe
from sca_bayes.isolation import isolated
from sca_bayes.model.joint_prior import JointPrior

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]


class Density:
    """A point is the prior's shared sites, `n_shared` numbers, then each per-item site in turn.

    Attributes:
        sites: where each shared site lies, and what its prior declares.
        centre: (n_shared,) a point near the middle of the prior, and `spread`, the prior's width there.
        n_items: the items with latent variables, each of which has `width` standard normals.
        gradients: how many have been taken so far, counting a minibatch's as its part of the pairs.
    """

    def __init__(self, prior: JointPrior, likelihood: Likelihood) -> None:
        self.joint_prior, self.likelihood = prior, likelihood
        with isolated(0):
            self.sites, self.centre, self.spread = probe(prior.sample_shared)
            if not self.sites:
                raise ValueError("The model has no sample sites, so there is nothing to fit.")
            self.prior = CompiledPrior(prior, self.sites, self.centre, self.spread)
        self.n_shared, self.gradients = len(self.centre), 0.0
        self._edges = [0, *accumulate(layout.width for layout in prior.layouts)]
        self.width = self._edges[-1]
        self.n_items = len(likelihood.rows.touched) if self.width else 0
        self.size = self.n_shared + self.n_items * self.width
        self._places = [
            slice(*ends) for ends in pairwise(self.n_shared + self.n_items * e for e in self._edges)
        ]

    def split(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(..., size) as (..., n_shared) and the latents, (..., n_items, width)."""
        by_item = [z[..., place].reshape(*z.shape[:-1], self.n_items, -1) for place in self._places]
        latents = np.concatenate(by_item, axis=-1) if by_item else np.empty((*z.shape[:-1], 0, 0))
        return z[..., : self.n_shared], latents

    def join(self, shared: np.ndarray, latents: np.ndarray) -> np.ndarray:
        """The inverse of `split`, for one point."""
        return np.concatenate([shared, *(latents[:, a:b].ravel() for a, b in pairwise(self._edges))])

    def __call__(self, z: np.ndarray, fit: DataFit | None = None) -> tuple[float, np.ndarray]:
        """The log posterior and its gradient; or the same with `fit` in place of the log likelihood."""
        shared, latents = self.split(z)
        value, gradient, by_latent = self.without_latent_prior(
            shared, latents, fit or self.likelihood.value_and_grad
        )
        value -= (np.vdot(latents, latents) + latents.size * np.log(2 * np.pi)) / 2
        return value, self.join(gradient, by_latent - latents)

    def uncounted(self, z: np.ndarray) -> tuple[float, np.ndarray]:
        """The same, without adding to `gradients`."""
        spent, found = self.gradients, self(z)
        self.gradients = spent
        return found

    def without_latent_prior(
        self, shared: np.ndarray, latents: np.ndarray, fit: DataFit, weight: float = 1.0
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """The shared sites' log prior plus `weight` times `fit`, and its gradient in both arguments."""
        self.gradients += 1 / weight
        with np.errstate(all="ignore"):  # a wild proposal gives NaN, which the algorithms reject
            value, by_parameter = fit(self._parameters(shared, latents))
            if weight != 1:
                by_parameter = by_parameter.map(lambda part: weight * part)
            log_prior, gradient = self.prior.pull_back(shared, by_parameter)
        return (
            weight * value + log_prior,
            gradient,
            latents if by_parameter.latents is None else by_parameter.latents,
        )

    def _parameters(self, shared: np.ndarray, latents: np.ndarray) -> Arrays:
        return self.prior.parameters(shared, latents if self.width else None)

    def parameters(self, z: np.ndarray) -> Arrays:
        return self._parameters(*self.split(z))

    def site_values(self, z: np.ndarray) -> dict[str, np.ndarray]:
        shared, blocks = z[: self.n_shared], [z[place] for place in self._places]
        layouts = self.joint_prior.layouts
        by_item = {each.site: block.reshape(-1, *each.shape) for each, block in zip(layouts, blocks)}
        return self.prior.site_values(shared) | by_item

    @cached_property
    def _site_shapes(self) -> dict[str, tuple[int, ...]]:
        return {
            name: value.shape for name, value in self.site_values(np.resize(self.centre, self.size)).items()
        }

    def flatten(self, values: dict[str, Any]) -> np.ndarray:
        """The point at which the sample sites have these values."""
        for name, shape in self._site_shapes.items():
            if name not in values or tuple(values[name].shape) != shape:
                raise ValueError(f"Expected a value of shape {shape} for the site {name!r} in every draw.")
        pieces = []

        def invert(msg: Any, transform: Any) -> torch.Tensor:
            pieces.append(
                transform.inv(torch.as_tensor(values[msg["name"]], dtype=torch.get_default_dtype()))
            )
            return pieces[-1]

        with torch.no_grad(), AtPoint(invert):
            self.joint_prior.sample(self.n_items)
        return torch.cat([piece.reshape(-1) for piece in pieces]).numpy()

    def prior_gradient(self, shared: np.ndarray) -> np.ndarray:
        return self.prior.pull_back(shared, self.prior.parameters(shared).map(np.zeros_like))[1]

    def places(self, role: str) -> np.ndarray:
        """Those of the shared sites that declare a role."""
        return np.concatenate(
            [np.empty(0, int), *(s.places.ravel() for s in self.sites if s.declared.get(role))]
        )

    def has_role(self, role: str) -> np.ndarray:
        """(width,) which of an item's latents have a role."""
        layouts = self.joint_prior.layouts
        return np.array([each.role == role for each in layouts for _ in range(each.width)], bool)

    def latent_places(self, role: str) -> np.ndarray:
        """Those of the items' latents that have a role, item after item."""
        return self.split(np.arange(self.size))[1][:, self.has_role(role)].ravel().astype(int)

    @property
    def component_sites(self) -> list[Site]:
        """The sites whose first axis is the component, if components may be permuted."""
        prior = self.joint_prior
        return [site for site in self.sites if prior.exchangeable and site.has_components(prior.n_components)]

    def coordinates_of(self, component: int) -> np.ndarray:
        """The places among the shared sites that belong to one component alone."""
        return np.concatenate(
            [np.empty(0, int), *(s.places[component].ravel() for s in self.component_sites)]
        )
