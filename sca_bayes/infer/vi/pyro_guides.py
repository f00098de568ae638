"""Fitting a user's Pyro guide, or one of Pyro's autoguides, on minibatches."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import numpy as np
import pyro
import torch
from pyro import poutine
from pyro.distributions import constraints
from pyro.infer.autoguide import AutoDelta, AutoLaplaceApproximation, init_to_value
from pyro.poutine.guide import GuideMessenger

from sca_bayes.backend.likelihood import Likelihood
from sca_bayes.backend.params import Tensors
from sca_bayes.infer.problem import Problem
from sca_bayes.infer.target.sites import base_of, is_observed
from sca_bayes.infer.variational import Minibatches
from sca_bayes.model.program import Program

_FURTHEST = 15.0  # in logs or log odds
_NO_MODE = (
    "AutoDelta seeks the mode in the parameters' own units, where a sparse prior is infinite at zero, so "
    'it ran some weights or strengths to the edge of their range. method="map" finds a mode that exists.'
)


@dataclass(frozen=True, eq=False)
class _Minibatched(Program):
    """The program on the next batch at each call, for as long as `streams` holds one."""

    streams: list[Iterator[tuple[Likelihood, np.ndarray]]] = field(default_factory=list)

    def log_likelihood(self, theta: Tensors) -> torch.Tensor:
        if not self.streams:
            return super().log_likelihood(theta)
        batch = next(self.streams[0])[0]
        return batch.as_torch(theta.for_items(batch.places)) * (len(self.likelihood) / len(batch))


class PyroGuide:
    def __init__(self, given: Any, problem: Problem, start: np.ndarray, batches: Minibatches) -> None:
        self._problem, self._n_batches = problem, len(batches)
        self._model = _Minibatched(problem.program.prior, batches.likelihood, False, streams=[iter(batches)])
        self._guide = _as_guide(given, self._model, problem.sites(start))
        self._optimiser = pyro.optim.Adam({"betas": (0.9, 0.99)})
        self._svi = pyro.infer.SVI(self._model, self._guide, self._optimiser, pyro.infer.Trace_ELBO())
        self._point(
            poutine.trace(self._guide).get_trace()
        )  # a guide that misses a site fails here, not after the fit
        self._bounded = list(_point_masses_in_logs(self._guide))

    @property
    def cautions(self) -> list[str]:
        at_edge = any(free.abs().max() >= _FURTHEST for free in self._bounded)
        return [_NO_MODE] * at_edge

    def step(self, learning_rate: float) -> float:
        self._optimiser.pt_optim_args["lr"] = learning_rate
        for part in self._optimiser.optim_objs.values():
            part.param_groups[0]["lr"] = learning_rate
        elbo = -self._svi.step()
        self._problem.density.gradients += 1 / self._n_batches
        for free in self._bounded:  # a sparse prior is infinite at its edge, and the point would run there
            free.data.clamp_(-_FURTHEST, _FURTHEST)
        return elbo

    def draw(self, is_weighed: bool) -> tuple[np.ndarray, float]:
        """After the last step: a point, and the log of its importance weight or else NaN."""
        guide, log_weight = self._fitted, np.nan
        with torch.no_grad(), pyro.validation_enabled(False):
            trace = poutine.trace(guide).get_trace()
            if is_weighed:
                joint = poutine.trace(poutine.replay(self._problem.program, trace)).get_trace()
                log_weight = float(joint.log_prob_sum() - trace.log_prob_sum())
        return self._point(trace), log_weight

    @cached_property
    def _fitted(self) -> Callable[[], Any]:
        if not isinstance(self._guide, AutoLaplaceApproximation):
            return self._guide
        self._model.streams.clear()  # one batch's Hessian would be noisy
        try:
            return self._guide.laplace_approximation()
        except torch.linalg.LinAlgError as error:
            raise ValueError(
                "The posterior is flat or curves upwards in some direction at the guide's point, so it has "
                "no Laplace approximation. Factors that rotate, positions and spare components do that. "
                'Use guide="full", or a smaller model with priors.Diagonal().'
            ) from error

    def _point(self, trace: Any) -> np.ndarray:
        nodes = trace.nodes
        values = {name: node["value"].detach() for name, node in nodes.items() if node["type"] == "sample"}
        return self._problem.density.flatten(values)


def _point_masses_in_logs(guide: Any) -> Iterator[torch.Tensor]:
    """The parameters in which an `AutoDelta`, alone or in a list, holds sites with a bounded support."""
    for module in guide.modules() if isinstance(guide, torch.nn.Module) else []:
        if isinstance(module, AutoDelta):
            for name, site in module.prototype_trace.iter_stochastic_nodes():
                if base_of(site["fn"]).support in (
                    constraints.positive,
                    constraints.nonnegative,
                    constraints.unit_interval,
                ):
                    yield attrgetter(name)(module).unconstrained()


def _as_guide(guide: Any, model: Program, start: dict[str, torch.Tensor]) -> Callable[[], Any]:
    if isinstance(guide, GuideMessenger):  # Pyro would fit it to the program that it was made from
        return poutine.block(lambda: guide(), hide_fn=is_observed)
    maker, keywords = (guide.func, guide.keywords) if isinstance(guide, partial) else (guide, {})
    is_class = inspect.isclass(maker)
    parameters = inspect.signature(maker.__init__ if is_class else guide).parameters
    required = {
        n for n, p in parameters.items() if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD
    }
    if not (is_class or required):
        return guide
    # A function's default is the user's choice, and an autoguide's is only Pyro's.
    offers = {"init_loc_fn": init_to_value(values=start), "hierarchical_sites": _with_finite_mean(model)}
    wanted = (set(parameters) if is_class else required) - set(keywords)
    return guide(model, **{name: offer for name, offer in offers.items() if name in wanted})


def _with_finite_mean(model: Program) -> list[str]:
    """A hierarchical guide is centred on the prior's mean, which a Cauchy site lacks."""
    names = []
    for name, site in poutine.trace(model.prior.sample).get_trace(1).iter_stochastic_nodes():
        with suppress(NotImplementedError):
            names += [name] if site["fn"].mean.isfinite().all() else []
    return names
