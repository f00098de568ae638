"""One posterior to approximate, and the running of chains and restarts on it."""

import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch
from joblib import delayed, effective_n_jobs
from tqdm import tqdm

from sca_bayes.infer.start import find_start, is_poor, start_at
from sca_bayes.infer.target.density import Density
from sca_bayes.infer.variational import Approximation
from sca_bayes.isolation import isolated
from sca_bayes.model.program import Program
from sca_bayes.parallel import run_jobs

T = TypeVar("T")

# Pyro's handlers and torch's generator belong to the process, and Dask workers run tasks in threads.
_ONE_TASK_AT_A_TIME = threading.RLock()


class Problem:
    """What `Method.run` receives.

    Attributes:
        program: the Pyro model with `s` summed out; it takes no arguments.
        seed: the fit's seed.
        progress: whether the user wants progress bars.
        origin: where `start` and the searches begin: "search", "cold", or (n, size) points to choose from.
    """

    def __init__(
        self,
        program: Program,
        seed: int,
        progress: bool,
        n_jobs: int | None,
        *,
        watch: Callable[[Any], np.ndarray] | None = None,
    ) -> None:
        self.program, self.seed, self.progress, self._n_jobs = program, seed, progress, n_jobs
        self._watch = watch
        self.origin: str | np.ndarray = "search"

    def watched(self, estimate: Any) -> np.ndarray:
        """For an `Estimate`, (chain, draw, n) of what its verdict will rest on. Outside a fit, its points."""
        return estimate.points if self._watch is None else self._watch(estimate)

    @property
    def size(self) -> int:
        """The number of unconstrained parameters. Any item effects are the last of them."""
        return self.density.size

    @cached_property
    def density(self) -> Density:
        """The log posterior with its structure: `sites`, the items' latents, and the `likelihood`."""
        return Density(self.program.prior, self.program.likelihood)

    def log_density(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The unnormalised log posterior at a (size,) unconstrained point, and its (size,) gradient."""
        return self.density(np.asarray(point, dtype=np.float64))

    def start(self) -> np.ndarray:
        """A (size,) unconstrained point in a good mode."""
        return self.density.join(*self.search().mean)

    def search(self, restarts: int = 1) -> Approximation:
        """A rough normal approximation, with a `mean` and an `sd`, in the best of the restarts' modes."""
        return max(self.run_each(Problem.search_once, restarts, "restarts"), key=lambda start: start.elbo)

    def starts(self, count: int, retries: int) -> list[Approximation]:
        """A search for each chain. One that ends far below the best is tried again, up to so many times."""
        found = self.run_each(Problem.search_once, count, "starts")
        for retry in range(retries if isinstance(self.origin, str) and self.origin == "search" else 0):
            poor = np.flatnonzero(is_poor(self.density, np.array([start.elbo for start in found])))
            if not len(poor):
                break
            again = self.run_all([Problem.search_once] * len(poor), "starts", skip=(retry + 1) * count)
            for place, start in zip(poor, again):
                found[place] = max(found[place], start, key=lambda each: each.elbo)
        return found

    def search_once(self, rng: np.random.Generator) -> Approximation:
        """One restart of `search`, as a task for `run_each`."""
        if isinstance(self.origin, np.ndarray):
            return start_at(self.density, rng.choice(self.origin), rng)
        if self.origin == "cold":
            return start_at(self.density, None, rng)
        with self.bar("finding a start") as bar:
            return find_start(self.density, rng, bar.update)

    def sites(self, point: np.ndarray) -> dict[str, torch.Tensor]:
        """The program's sample sites at a (size,) unconstrained point, as for Pyro's `init_to_value`."""
        values = self.density.site_values(point)
        return {name: torch.tensor(value, dtype=torch.get_default_dtype()) for name, value in values.items()}

    def bar(self, label: str, total: int | None = None) -> tqdm:
        """A progress bar, which is silent unless the user wants it."""
        return tqdm(desc=label, total=total, disable=not self.progress, leave=False, mininterval=0.5)

    def run_each(
        self, task: Callable[["Problem", np.random.Generator], T], count: int, label: str
    ) -> list[T]:
        """Run `count` independently seeded tasks through joblib, with the same results wherever they run."""
        return self.run_all([task] * count, label)

    def run_all(
        self, tasks: Sequence[Callable[["Problem", np.random.Generator], T]], label: str, skip: int = 0
    ) -> list[T]:
        """As `run_each`, for different tasks. `skip` passes over the seeds of so many earlier ones."""
        count = len(tasks)
        sequences = np.random.SeedSequence(self.seed).spawn(skip + count)[skip:]
        seeds = [int(each.generate_state(1)[0]) for each in sequences]
        jobs = [
            delayed(_run)(task, self, seed, torch.get_default_dtype()) for task, seed in zip(tasks, seeds)
        ]
        if count == 1 or effective_n_jobs(self._n_jobs) == 1:
            found = [function(*arguments) for function, arguments, _ in jobs]
        else:
            with self.bar(f"{count} {label} in parallel"):
                found = list(run_jobs(jobs, self._n_jobs))
        self.density.gradients += sum(gradients for _, gradients in found)
        return [result for result, _ in found]

    def __getstate__(self) -> dict[str, Any]:
        """A compiled prior does not pickle, and a worker makes its own."""
        kept = {name: value for name, value in vars(self).items() if name != "density"}
        return kept | {"progress": False, "_watch": None}


def _run(
    task: Callable[[Problem, np.random.Generator], T], problem: Problem, seed: int, dtype: Any
) -> tuple[T, float]:
    """Also hands the task's count of gradients back, since a worker's own density is lost."""
    with _ONE_TASK_AT_A_TIME, isolated(seed):
        own_dtype = torch.get_default_dtype()
        torch.set_default_dtype(dtype)
        try:
            before = problem.density.gradients
            result = task(problem, np.random.default_rng(seed))
            taken, problem.density.gradients = problem.density.gradients - before, before
            return result, taken
        finally:
            torch.set_default_dtype(own_dtype)
