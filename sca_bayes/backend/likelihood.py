"""The log likelihood of some rows, with its gradient."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import Any, Self

import numpy as np
import torch

from sca_bayes.backend import kernels, observed
from sca_bayes.backend.kernels.sweep import Plan
from sca_bayes.backend.log_odds import log_odds
from sca_bayes.backend.params import Arrays, Params, Tensors, on_device, zeros_like
from sca_bayes.backend.reference import kept
from sca_bayes.data.rows import Rows
from sca_bayes.isolation import on_cores
from sca_bayes.observations import Observation

# A shard projects the items afresh, and has a gradient for each, so it must hold many more pairs than that.
_PAIRS_PER_ITEM, _FEWEST_PAIRS, _MOST_SHARDS = 8, 2**15, 64

DataFit = Callable[[Arrays], tuple[float, Arrays]]  # a log likelihood, or a stand-in, and its gradient


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The latents of its parameters are those of `rows.touched`."""

    rows: Rows
    observation: Observation
    device: str = "cpu"

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, index: Any) -> Self:
        return replace(self, rows=self.rows.take(index, laid_out=True))

    @cached_property
    def places(self) -> np.ndarray:
        """Of its items among the seen ones, which are those that the whole likelihood has."""
        return self.rows.items.seen_places[self.rows.touched]

    @cached_property
    def log_rates(self) -> np.ndarray:
        """Sampling non-links at a rate ρ adds -log ρ to the log odds."""
        return np.log(self.rows.compared.rates)

    @cached_property
    def _shards(self) -> list[tuple[Self, np.ndarray]]:
        """Runs of rows that cores can share. They depend on the data alone, and so does the rounding."""
        layout = self.rows.layout
        size = max(_FEWEST_PAIRS, len(layout.owners) * max(_PAIRS_PER_ITEM, layout.coordinates.shape[1]))
        count = 2 ** int(np.log2(np.clip(len(self) // size, 1, _MOST_SHARDS)))
        step = -(-len(self) // count)
        shards = [self.take(slice(at, at + step)) for at in range(0, len(self), step)] if count > 1 else []
        return [(shard, np.searchsorted(layout.touched, shard.rows.touched)) for shard in shards]

    def value_and_grad(self, params: Arrays) -> tuple[float, Arrays]:
        if not self._shards:
            return self._at_once(params)
        return summed([(shard._at_once, places) for shard, places in self._shards], params)

    def plan(self, params: Arrays) -> Plan | None:
        """What makes the kernels give this likelihood, if they can."""
        if "_plan" not in vars(self):
            vars(self)["_plan"] = observed.plan_for(self.observation, self.rows, params)
        return vars(self)["_plan"]

    def _at_once(self, params: Arrays) -> tuple[float, Arrays]:
        plan = self.plan(params) if self.device == "cpu" else None
        found = plan and kernels.value_and_grad(params, plan)
        return found or differentiate(self.in_torch, params, self.device)

    def in_torch(self, params: Tensors) -> torch.Tensor:
        """For any batch of parameters."""
        plain, offset, *_ = log_odds(params, self.rows)
        odds = self.observation.combined(plain.double(), offset)
        labels = kept(vars(self), "labels", lambda: self.rows.labels.astype(np.float64), odds)
        log_rates = kept(vars(self), "log rates", lambda: self.log_rates, odds)
        own = params.observation_at(kept(vars(self), "level", lambda: self.rows.level, odds))
        return self.observation.distribution(odds - log_rates, own).log_prob(labels).sum(-1)

    def as_torch(self, params: Tensors) -> torch.Tensor:
        """The log likelihood as a node of autograd's graph, with the kernels' speed."""
        if params.bias.ndim > 1:
            each = (params.map(itemgetter(n)) for n in range(len(params.bias)))
            return torch.stack([self.as_torch(own) for own in each])
        return _InAutograd.apply(self, list(params.parts()), *params.parts().values())


def summed(fits: list[tuple[DataFit, np.ndarray]], params: Arrays) -> tuple[float, Arrays]:
    """Of fits to parts of the rows, each with the places of its items. Cores share them."""
    total, gradient = 0.0, zeros_like(params)
    for (_, places), (value, own) in zip(fits, on_cores(lambda fit: fit[0](params.for_items(fit[1])), fits)):
        total += value
        for name, part in own.parts().items():
            getattr(gradient, name)[places if name == "latents" else ...] += part
    return total, gradient


def differentiate(function: Any, params: Arrays, device: str) -> tuple[float, Arrays]:
    """The value and gradient of a torch function of the parameters."""
    with torch.enable_grad():
        tensors = on_device(params, device).map(torch.Tensor.requires_grad_)
        value = function(tensors)
        gradients = torch.autograd.grad(value, list(tensors.parts().values()), materialize_grads=True)
    return value.item(), Params(**{n: g.cpu().numpy() for n, g in zip(tensors.parts(), gradients)})


class _InAutograd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, likelihood: Likelihood, names: list[str], *tensors: torch.Tensor) -> torch.Tensor:
        params = Params(**{name: tensor.detach().numpy() for name, tensor in zip(names, tensors)})
        value, gradient = likelihood.value_and_grad(params)
        ctx.gradients = [torch.as_tensor(gradient.parts()[n]).to(tensor) for n, tensor in zip(names, tensors)]
        ctx.likelihood, ctx.names = likelihood, names
        ctx.save_for_backward(*tensors)
        return tensors[0].new_tensor(value)

    @staticmethod
    def backward(ctx: Any, *upstream: torch.Tensor) -> Any:
        gradients = ctx.gradients
        if torch.is_grad_enabled():  # a second derivative is coming, which only torch can give
            tensors = [
                t.view_as(t) if t.requires_grad else t.clone().requires_grad_() for t in ctx.saved_tensors
            ]
            value = ctx.likelihood.in_torch(Params(**dict(zip(ctx.names, tensors))))
            gradients = torch.autograd.grad(value, tensors, create_graph=True, materialize_grads=True)
        return None, None, *(upstream[0] * gradient for gradient in gradients)
