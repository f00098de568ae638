"""What all priors share: printing, and hyperparameters that are numbers or distributions."""

import math
from numbers import Real
from typing import Any, TypeAlias

import pyro
import torch
from pyro.distributions.torch_distribution import TorchDistributionMixin
from torch.distributions import Distribution

from sca_bayes.devices import use_cpu_by_default
from sca_bayes.errors import require_number

Hyperparameter: TypeAlias = float | Distribution


class Prior:
    exchangeable: bool = True

    def __repr__(self) -> str:
        settings = [f"{k}={describe(v)}" for k, v in vars(self).items() if k[0] != "_" and v is not None]
        return f"{type(self).__name__}({', '.join(settings)})"

    def is_exchangeable(self) -> bool:
        """Whether components may be permuted: as declared, unless a setting differs by component."""
        return self.exchangeable and all(is_exchangeable(value) for value in vars(self).values())


def is_exchangeable(setting: Any) -> bool:
    if isinstance(setting, Prior):
        return setting.is_exchangeable()
    return not isinstance(setting, Distribution) or (setting.batch_shape + setting.event_shape).numel() == 1


def describe(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name!r}: {describe(each)}" for name, each in value.items()) + "}"
    if isinstance(value, Distribution):
        arguments = [getattr(value, name, None) for name in value.arg_constraints]
        if arguments and all(isinstance(a, torch.Tensor) and a.numel() == 1 for a in arguments):
            return f"{type(value).__name__}({', '.join(f'{float(a):g}' for a in arguments if a is not None)})"
        return f"{type(value).__name__}(<{' × '.join(map(str, value.batch_shape + value.event_shape))}>)"
    if hasattr(value, "shape"):
        return f"<{' × '.join(map(str, value.shape))} array>" if value.shape else f"{float(value):g}"
    return f"{value:g}" if isinstance(value, float) else repr(value)


@use_cpu_by_default()
def check(name: str, value: Any, low: float = 0.0, high: float = math.inf, closed: bool = False) -> None:
    """Require a number between low and high, or a Pyro distribution on that range."""
    if isinstance(value, Distribution):
        if not isinstance(value, TorchDistributionMixin):
            raise TypeError(f"{name} must come from pyro.distributions, not torch.distributions.")
        support = getattr(value.support, "base_constraint", value.support)
        lower = torch.as_tensor(getattr(support, "lower_bound", -math.inf))
        upper = torch.as_tensor(getattr(support, "upper_bound", math.inf))
        if support.is_discrete or (lower < low).any() or (upper > high).any():
            raise ValueError(f"{name} needs a continuous distribution on ({low:g}, {high:g}), not {value}.")
    elif isinstance(value, Real):
        require_number(name, value, low, high, closed)
    else:
        raise TypeError(f"{name} must be a number or a Pyro distribution, not {value!r}.")


def draw(name: str, value: Any, *shape: int, **infer: Any) -> torch.Tensor:
    """A tensor of `shape`: a sample site for a distribution, a constant for a number."""
    if not isinstance(value, Distribution):
        return torch.full(shape, float(value))
    distribution: Any = value
    own_shape = tuple(value.batch_shape + value.event_shape)
    if own_shape == shape:
        return pyro.sample(name, distribution.to_event(), infer=infer)
    if value.event_shape or math.prod(own_shape) != 1 or len(own_shape) > len(shape):
        raise ValueError(f"The distribution of {name} has shape {own_shape}; expected () or {shape}.")
    return pyro.sample(name, distribution.expand(shape).to_event(), infer=infer)
