"""Markov chains from the No-U-Turn sampler, in variables that suit it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sca_bayes.errors import TooLargeError, require_count, require_number, setting
from sca_bayes.infer.mcmc.gauge import Gauge
from sca_bayes.infer.mcmc.nutpie_chain import Chain, sample_chain
from sca_bayes.infer.mcmc.whitening import Whitening
from sca_bayes.infer.method import Estimate, Method
from sca_bayes.infer.problem import Problem
from sca_bayes.infer.target.density import Objective

_WORK_LIMIT = 3e9  # iterations × cost of a gradient; an hour or two of one core


@dataclass(frozen=True)
class NUTS(Method):
    """Exact posterior draws, shaped (chains, draws, ...), for problems of up to a few thousand parameters.

    Each chain searches for a mode from its own random point, so chains that disagree show up in R-hat.

    Args:
        chains: how many; `fit(n_jobs=...)` runs them in parallel.
        draws: kept per chain.
        warmup: iterations per chain that tune the step size and the mass matrix; at least 20 are run.
        target_accept: raise this towards 1 if there are divergences. It is high because a chain meets
            sharper curvature, as components trade roles, than the end of its warm-up may have shown.
        max_tree_depth: an iteration takes at most 2 ** this many gradients.
        force: run even a problem that looks too large.
    """

    chains: int = 4
    draws: int = 700
    warmup: int = 200
    target_accept: float = 0.99
    max_tree_depth: int = 9
    force: bool = False

    def __post_init__(self) -> None:
        for name, minimum in {"chains": 1, "draws": 4, "warmup": 0, "max_tree_depth": 1}.items():
            require_count(name, getattr(self, name), minimum)
        require_number("target_accept", self.target_accept, 0, 1)

    def run(self, problem: Problem) -> Estimate:
        """Returns (chains, draws, ...) draws, with the sampler's statistics."""
        n_pairs, n_components = len(problem.program.likelihood), problem.program.prior.n_components
        work = self.chains * (self.warmup + self.draws) * (n_pairs * n_components + 30 * problem.size)
        if work > _WORK_LIMIT and not self.force:
            raise TooLargeError(
                f"NUTS would be very slow here: {problem.size:,} parameters, {n_pairs:,} pairs and "
                f"{n_components} components. Use SVI ("
                + setting("method", "svi")
                + "), or insist with NUTS(force=True)."
            )
        points, statistics = zip(*problem.run_each(self._chain, self.chains, "chains"))
        stats = {name: np.array([chain[name] for chain in statistics]) for name in statistics[0]}
        return Estimate(
            kind="mcmc", points=np.array(points), sample_stats=stats, history=stats["lp"].mean(axis=0)
        )

    def _chain(self, problem: Problem, rng: np.random.Generator) -> Chain:
        density, start = problem.density, problem.search_once(rng)
        with problem.bar("NUTS chain", self.warmup + self.draws) as bar:
            mean, sd = density.join(*start.mean), density.join(*start.sd)
            typical = mean + sd * rng.standard_normal(density.size)
            gauge = Gauge(density, typical, rng)
            frame = Whitening.at(density, typical[None], sd).within(gauge.free, gauge.scales(sd))

            def whitened(u: np.ndarray) -> tuple[float, np.ndarray]:
                value, gradient = gauge(gauge.start + frame.move(u))
                return value, frame.gradient(gradient)

            draws, statistics = self._sample(whitened, 0 * gauge.start, int(rng.integers(2**31)), bar.update)
        return gauge.release([gauge.start + frame.move(u) for u in draws], rng), statistics

    def _sample(self, objective: Objective, first: np.ndarray, seed: int, tick: Callable[[], Any]) -> Chain:
        settings = {"draws": self.draws, "target_accept": self.target_accept, "maxdepth": self.max_tree_depth}
        return sample_chain(objective, first, tick, warmup=self.warmup, seed=seed, **settings)
