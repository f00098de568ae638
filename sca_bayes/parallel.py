"""Running jobs on whichever joblib backend the user has configured."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from joblib import Parallel, delayed, wrap_non_picklable_objects
from joblib.parallel import MultiprocessingBackend, get_active_backend


def run_jobs(jobs: Iterable[Any], n_jobs: int | None = None) -> Iterable[Any]:
    """Return the results of `joblib.delayed` calls in order; as they finish, if the backend supports that."""
    backend = get_active_backend()[0]
    if isinstance(backend, MultiprocessingBackend):  # its plain pickle rejects closures and local classes
        calls = (partial(function, *args, **kwargs) for function, args, kwargs in jobs)
        jobs = (delayed(wrap_non_picklable_objects(call, keep_wrapper=False))() for call in calls)
    return_as = "generator" if backend.supports_return_generator else "list"
    return Parallel(n_jobs=n_jobs, max_nbytes=None, return_as=return_as)(jobs)
