"""Contexts that leave the user's random state, parameter store and thread counts as they were."""

import os
import random
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

import numpy as np
import pyro
import torch
from threadpoolctl import ThreadpoolController

from sca_bayes.devices import use_cpu_by_default

T = TypeVar("T")

_SETS_THREAD_COUNTS = threading.RLock()
_USES_PYRO = threading.RLock()  # its handlers, and torch's generator, belong to the process
# The threads that stand in for torch's, in the context that took those away.
_helpers: ContextVar[ThreadPoolExecutor | None] = ContextVar("helpers", default=None)
if hasattr(os, "register_at_fork"):  # a forked worker inherits the executor, but not its threads
    os.register_at_fork(after_in_child=lambda: _helpers.set(None))


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def one_thread() -> Iterator[None]:
    """Our matrices are small, so threads inside them cost time, and their number would change rounding.

    `on_cores` gets the cores that torch was allowed.
    """
    # The counts belong to the process. A second thread would take the first one's 1 for the user's number.
    if not _SETS_THREAD_COUNTS.acquire(blocking=False):
        with use_cpu_by_default():
            yield
        return
    threads = torch.get_num_threads()
    helpers = ThreadPoolExecutor(threads, "sca_bayes")  # its threads start on first use
    token = _helpers.set(helpers if threads > 1 else _helpers.get())
    try:
        torch.set_num_threads(1)
        with _thread_pools().limit(limits=1, user_api="blas"), use_cpu_by_default():
            yield
    finally:
        torch.set_num_threads(threads)
        _SETS_THREAD_COUNTS.release()
        _helpers.reset(token)
        helpers.shutdown(cancel_futures=True)


def on_cores(function: Callable[..., T], first: Sequence[Any], *others: Iterable[Any]) -> Iterator[T]:
    """As `map`. Inside `one_thread`, the calls share the cores."""
    if len(first) < 2 or (helpers := _helpers.get()) is None:
        return map(function, first, *others)
    context = copy_context()  # it carries NumPy's error settings
    context.run(_helpers.set, None)  # a helper that waited for the others could wait for ever
    return helpers.map(lambda *arguments: context.copy().run(function, *arguments), first, *others)


@contextmanager
def isolated(seed: int) -> Iterator[None]:
    """Run seeded, on one thread, with an empty parameter store and none of the caller's Pyro handlers."""
    with one_thread(), torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad():
        python_state, numpy_state = random.getstate(), np.random.get_state()
        torch.default_generator.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed % 2**32)
        try:
            with pyro.get_param_store().scope(), pyro.poutine.block():
                yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


@contextmanager
def alone(seed: int) -> Iterator[None]:
    """`isolated`, once no other thread is in such a block. A fit's own tasks must not wait for that."""
    with _USES_PYRO, isolated(seed):
        yield
