"""The poster's model and its EM guide, in plain Pyro. Tests hold the package's faster forms equal to these.

`prior` is any Pyro function that returns K metrics, (K, D, D), and K biases; and, if it likes, a decay.
`gaps` is (P, D): the differences between the features of each pair's two items. The cost doubles with each
component.
"""

from collections.abc import Callable
from typing import Any

import pyro
import pyro.distributions as dist
import torch

__all__ = ["em_guide", "model"]


def chance_of_being_alike(
    metrics: torch.Tensor, bias: torch.Tensor, gaps: torch.Tensor, decay: Any = 1.0
) -> torch.Tensor:
    """(K, P): 1 at distance 0, and falling from a distance of about the bias."""
    distance = torch.einsum("pd,kde,pe->kp", gaps, metrics, gaps) ** decay
    return torch.sigmoid(bias[:, None] - distance) / torch.sigmoid(bias[:, None])


def model(prior: Callable[[], Any], gaps: torch.Tensor, links: torch.Tensor | None = None) -> torch.Tensor:
    """Two items are linked if any of the K components finds them alike. Returns the (P,) links."""
    metrics, bias, *decay = prior()
    with pyro.plate("pair", len(gaps)):
        any_alike = torch.zeros(())
        for k, p in enumerate(chance_of_being_alike(metrics, bias, gaps, *decay)):
            s = pyro.sample(f"s_{k}", dist.Bernoulli(p), infer={"enumerate": "parallel"})
            any_alike = torch.maximum(any_alike, s)
        return pyro.sample("link", dist.Bernoulli(any_alike), obs=links)


def em_guide(
    point: Callable[[], Any], prior: Callable[[], Any], gaps: torch.Tensor, links: torch.Tensor
) -> None:
    """The exact posterior of each `s_k`, at the parameters of `point`, which is `AutoDelta(prior)`."""
    metrics, bias, *decay = pyro.poutine.block(pyro.condition(prior, point()))()
    p = chance_of_being_alike(metrics, bias, gaps, *decay).detach()  # the E-step holds the parameters fixed
    with pyro.plate("pair", len(gaps)):
        any_alike = torch.zeros(())
        for k in range(len(p)):
            # A link that nothing has explained yet needs this component or a later one.
            some_remaining = -torch.expm1(torch.log1p(-p[k:]).sum(0))
            given_link = torch.where(any_alike == 1, p[k], (p[k] / some_remaining).nan_to_num(1).clamp(max=1))
            s = pyro.sample(f"s_{k}", dist.Bernoulli(links * given_link), infer={"enumerate": "parallel"})
            any_alike = torch.maximum(any_alike, s)
