"""Keeping the package's tensors on the CPU, whatever `torch.set_default_device` was given."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from copy import copy
from functools import partial
from typing import Any, TypeVar

import torch
from torch.distributions import Distribution, Transform
from torch.distributions.constraints import Constraint

T = TypeVar("T")


@contextmanager
def use_cpu_by_default() -> Iterator[None]:
    """Override a non-CPU default device in this thread. It also serves as a decorator."""
    # `torch.device` intercepts every torch call, so it is entered only when it changes the device.
    with nullcontext() if torch.empty(0).is_cpu else torch.device("cpu"):
        yield


def make_cpu_factory(constructor: Callable[..., T], *arguments: Any) -> Callable[[], T]:
    """Return a dataclass `default_factory` that calls `constructor(*arguments)` on the CPU."""
    return use_cpu_by_default()(partial(constructor, *arguments))


def copy_to_cpu(value: Any, container_type: type, ancestors: frozenset[int] = frozenset()) -> Any:
    """Return `value` with its tensors on the CPU. An object with no tensor to move is returned as it is.

    It descends into dicts, lists, tuples, torch's distributions and instances of `container_type`.
    `ancestors` are the ids of the objects above `value`: a transform and its inverse refer to each other.
    """
    if id(value) in ancestors:
        return value
    ancestors |= {id(value)}
    if isinstance(value, torch.Tensor):
        return value.cpu()
    if isinstance(value, (Distribution, Transform, Constraint, container_type)):
        if (attributes := copy_to_cpu(vars(value), container_type, ancestors)) is not vars(value):
            value = copy(value)
            value.__dict__.update(attributes)
    elif type(value) in (dict, list, tuple):
        children = list(value.values() if isinstance(value, dict) else value)
        copies = [copy_to_cpu(child, container_type, ancestors) for child in children]
        if any(copied is not child for copied, child in zip(copies, children)):
            return dict(zip(value, copies)) if isinstance(value, dict) else type(value)(copies)
    return value
