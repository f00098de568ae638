"""Stochastic variational inference."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sca_bayes.data.training import working_dtype
from sca_bayes.errors import require_choice, require_count, require_memory, require_number
from sca_bayes.infer.method import Estimate, Method, draws_to_keep
from sca_bayes.infer.modes.enumerated import EnumeratedLikelihood
from sca_bayes.infer.problem import Problem
from sca_bayes.infer.start import leak_ceiling, wake_positions
from sca_bayes.infer.target.density import Density
from sca_bayes.infer.variational import Approximation, Ascent, Minibatches, Plateau
from sca_bayes.infer.vi.curvature import redraw_coefficients
from sca_bayes.infer.vi.pyro_guides import PyroGuide

_WEIGHED_SIZE = 30_000  # pairs and parameters
_INDEPENDENT = (
    "The guide treats parameters as independent, so intervals for sums over pairs are too wide, and those "
    "for single links, strengths and coefficients can be far too narrow."
)
_ITEMS_APART = (
    "The guide correlates the shared parameters, but not the items' effects and positions, so intervals for "
    "single links and for traits' coefficients can be too narrow."
)
_CURVED = (
    "The coefficients' intervals come from the posterior's curvature. The others come from the guide: those "
    "for sums over pairs are too wide, and those for single links, shares and strengths can be too narrow. "
    "A guide can drop faint components and positions, which moves the coefficients."
)


@dataclass(frozen=True)
class SVI(Method):
    """Fits an approximate posterior by maximising the ELBO. The draws are shaped (1, draws, ...).

    It is quick at any size, and its predictions are good. The cost is in its intervals, which are usually too
    narrow. On a small problem, `compare` shows by how much.

    Args:
        guide: a normal over the unconstrained parameters. "mean_field", "low_rank" and "full" name the
            covariance of the shared parameters; the items' own are independent.
            Or your own: a Pyro guide that takes no arguments, or something that makes one from the
            program, such as `pyro.infer.autoguide.AutoNormal`.
        rank: the rank of the "low_rank" guide.
        batch_size: pairs per step; None uses all of them.
        max_steps: where to give up if the stopping rule has not been met.
        learning_rate: the first one. It is cut whenever the ELBO levels off, and the fourth cut stops.
        tolerance: the relative rise of the ELBO, over about 100 steps, that counts as level.
        draws: how many to keep. None keeps 1,000, or as few as 100 for a wide model.
        restarts: independent searches for a mode, to choose the best of.
        enumerate_latents: sum `s` out with `TraceEnum_ELBO`, not in closed form. Same result, slower.
        curvature: after a guide that has a name, draw the terms' coefficients with the covariance that the
            log posterior's curvature gives. That takes about six full gradients for each, and makes their
            intervals nearly as wide as those of chains. The default method does it.
    """

    guide: str | Callable[..., Any] = "mean_field"
    rank: int = 10
    batch_size: int | None = 8192
    max_steps: int = 10_000
    learning_rate: float = 0.04
    tolerance: float = 1e-3
    draws: int | None = None
    restarts: int = 1
    enumerate_latents: bool = False
    curvature: bool = False

    def __post_init__(self) -> None:
        if not callable(self.guide):
            require_choice("guide", self.guide, ["mean_field", "low_rank", "full"])
        elif self.curvature:
            raise ValueError('curvature=True needs guide="mean_field", "low_rank" or "full".')
        for name in ("rank", "max_steps", "restarts"):
            require_count(name, getattr(self, name))
        for name in ("batch_size", "draws"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name), 2)
        require_number("learning_rate", self.learning_rate)
        require_number("tolerance", self.tolerance, closed=True)

    def run(self, problem: Problem) -> Estimate:
        """Returns (1, draws, ...) draws."""
        density = problem.density
        if self.guide == "full":
            request = f"A full covariance of {density.n_shared:,} parameters"
            require_memory(64 * density.n_shared**2, request, 'Use guide="low_rank".')
        if callable(self.guide):
            return self._run_pyro_guide(problem, draws_to_keep(self.draws, density.size))
        size = density.n_shared  # the items' independent latents are kept as means and sds, not in every draw
        points = np.empty((1, draws_to_keep(self.draws, size), size), working_dtype())
        ((q, rule),) = problem.run_each(self._optimise, 1, "fit")
        rng, stats = np.random.default_rng(problem.seed), {}
        for point in points[0]:
            point[:] = q.shared[0] + q.offset(rng)[0]
        mean, sd = (density.join(*part)[size:] for part in (q.mean, q.sd))
        cautions = [_INDEPENDENT] if self.guide == "mean_field" else [_ITEMS_APART] * bool(density.width)
        if self.curvature:
            with problem.bar("measuring the curvature"):
                redraw_coefficients(density, q, points[0], rng)
            cautions = [_CURVED]
        elif _is_weighed(density):
            stats["log_weight"] = np.array([[_log_weight(density, q, point, rng) for point in points[0]]])
        return Estimate(
            kind="independent",
            points=points,
            history=rule.history,
            converged=rule.done,
            item_effects=(mean, sd) if len(mean) else None,
            sample_stats=stats,
            cautions=cautions,
        )

    def _batches(self, problem: Problem, rng: np.random.Generator) -> tuple[Minibatches, Plateau]:
        likelihood = problem.program.likelihood
        likelihood = EnumeratedLikelihood.like(likelihood) if self.enumerate_latents else likelihood
        batches = Minibatches(likelihood, self.batch_size or len(likelihood), rng)
        return batches, Plateau(self.learning_rate, self.tolerance, len(batches))

    def _optimise(self, problem: Problem, rng: np.random.Generator) -> tuple[Approximation, Plateau]:
        density, size = problem.density, problem.density.n_shared
        q = problem.search(self.restarts) if self.restarts > 1 else problem.search_once(rng)
        if self.guide == "full":
            q.mixing = np.zeros((size, size))
        elif self.guide != "mean_field" and size > 1:
            q.mixing = 0.01 * rng.standard_normal((size, min(self.rank, size - 1)))
        batches, rule = self._batches(problem, rng)
        ascent, ceiling = Ascent(density, q, batches, rng), leak_ceiling(density)
        floor, widest = wake_positions(density, q)

        def step(learning_rate: float) -> float:
            if not rule.is_first_climb:
                return ascent.step(learning_rate)
            np.clip(q.shared[0], floor, ceiling, out=q.shared[0])
            return ascent.step(learning_rate, widest)

        self._ascend(problem, step, rule)
        return q, rule

    def _ascend(self, problem: Problem, step: Callable[[float], float], rule: Plateau) -> None:
        with problem.bar("SVI") as bar:
            while not rule.done and len(rule.history) < self.max_steps:
                rule.record(step(rule.learning_rate))
                bar.update()

    def _run_pyro_guide(self, problem: Problem, draws: int) -> Estimate:
        batches, rule = self._batches(problem, np.random.default_rng(problem.seed))
        guide = PyroGuide(
            self.guide, problem, problem.density.join(*problem.search(self.restarts).mean), batches
        )
        self._ascend(problem, guide.step, rule)
        points, log_weights = map(
            np.array, zip(*(guide.draw(_is_weighed(problem.density)) for _ in range(draws)))
        )
        has_weights = np.isfinite(log_weights).all() and np.ptp(points, axis=0).any()  # a point mass has none
        return Estimate(
            kind="independent",
            points=points[None],
            sample_stats={"log_weight": log_weights[None]} if has_weights else {},
            history=rule.history,
            converged=rule.done,
            cautions=guide.cautions,
        )


def _is_weighed(density: Density) -> bool:
    """Whether each draw can afford its importance weight, which takes all the pairs."""
    return len(density.likelihood) + density.size <= _WEIGHED_SIZE


def _log_weight(density: Density, q: Approximation, point: np.ndarray, rng: np.random.Generator) -> float:
    shared, latents = point.astype(np.float64), rng.normal(q.mean[1], q.sd[1])
    log_joint = density.uncounted(density.join(shared, latents))[0]  # no part of the method
    return log_joint - q.log_density(shared, latents)
