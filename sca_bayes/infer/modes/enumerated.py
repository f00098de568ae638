"""The EM guide, and the densities that Pyro's enumeration gives."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro.distributions.util import sum_rightmost
from pyro.infer import TraceEnum_ELBO

from sca_bayes.backend.likelihood import DataFit, Likelihood, differentiate
from sca_bayes.backend.params import Arrays, Tensors, on_device
from sca_bayes.data.pair_data import PairData
from sca_bayes.infer.problem import Problem
from sca_bayes.infer.target.sites import AtPoint, is_observed
from sca_bayes.isolation import alone
from sca_bayes.model.discrete import Chain, sample_chain
from sca_bayes.model.program import causes, sample_links
from sca_bayes.model.sca import SCA


def em_guide(model: SCA, data: PairData, *, unconstrained: bool = False, seed: int = 0) -> Callable[[], Any]:
    """A Pyro guide for `model.program(data)` whose `TraceEnum_ELBO` is the log joint, `s` summed out.

    It has a point mass on each parameter, held unconstrained in the `pyro.param` "em.<site>", and the
    exact posterior of each (P,) `s_k`, which is `EM`'s E-step. Calling it returns the parameters by site.

    Args:
        unconstrained: add the Jacobian to the ELBO, so that its maximum is the mode that `EM` finds.
        seed: for the search that gives the parameters their first values.
    """
    program = model.program(data, enumerate_latents=False)
    with alone(seed):
        problem = Problem(program, seed, progress=False, n_jobs=1)
        start = problem.sites(problem.start())

    def point_mass(msg: Any, transform: Any) -> torch.Tensor:
        name, event_dim = msg["name"], msg["fn"].event_dim
        free = pyro.param(f"em.{name}", lambda: transform.inv(start[name]).clone())
        value, log_density = transform(free), 0.0
        if unconstrained:
            log_density = -sum_rightmost(
                transform.log_abs_det_jacobian(free, value), event_dim - transform.codomain.event_dim
            )
        msg["fn"] = dist.Delta(value, log_density, event_dim)
        return free

    def guide() -> dict[str, torch.Tensor]:
        with pyro.poutine.block(hide_fn=is_observed), AtPoint(point_mass) as point:
            theta = program.sample_prior()
        sample_posterior(theta.map(torch.Tensor.detach), program.likelihood)
        return point.values

    return guide


def sample_posterior(theta: Tensors, pairs: Likelihood) -> None:
    """Counts and ratings depend on the chance of a link and not on `s`, which the model then sums out."""
    if pairs.observation.is_binary:
        with pyro.plate("pair", len(pairs), dim=-1), pyro.markov():
            sample_chain(Chain.given(pairs.rows.labels, *causes(theta, pairs.rows)))


def _elbo(pairs: Likelihood, guide: Callable[[], None], theta: Arrays) -> tuple[float, Arrays]:
    def elbo(tensors: Tensors) -> torch.Tensor:
        loss = TraceEnum_ELBO(max_plate_nesting=1, strict_enumeration_warning=False).differentiable_loss
        with pyro.poutine.block(), pyro.validation_enabled(False):
            return -loss(partial(sample_links, tensors, pairs), guide)

    return differentiate(elbo, theta, pairs.device)


class EnumeratedLikelihood(Likelihood):
    """The same likelihood, with `s` summed out by `TraceEnum_ELBO`."""

    @classmethod
    def like(cls, other: Likelihood) -> Likelihood:
        return cls(other.rows, other.observation, other.device)

    def value_and_grad(self, theta: Arrays) -> tuple[float, Arrays]:
        return _elbo(self, lambda: None, theta)


def enumerated_bound(likelihood: Likelihood, frozen: Arrays) -> DataFit:
    """The E-step: the ELBO with the guide's posterior held at `frozen`."""
    guide = partial(sample_posterior, on_device(frozen, likelihood.device), likelihood)
    return partial(_elbo, likelihood, guide)
