"""Climbing to the posterior's mode by gradients: for MAP, and for the M-step of EM."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from sca_bayes.errors import require_count, require_number
from sca_bayes.infer.method import Estimate, Method
from sca_bayes.infer.modes.enumerated import EnumeratedLikelihood
from sca_bayes.infer.problem import Problem
from sca_bayes.infer.target.density import Density, Objective
from sca_bayes.infer.variational import Approximation

_WINDOW = 5  # iterations over which a rise is judged, since single ones can stall


@dataclass(frozen=True)
class ModeFinder(Method):
    max_iterations: int = 1000
    tolerance: float = 2e-5
    restarts: int = 1
    enumerate_latents: bool = False

    def __post_init__(self) -> None:
        require_count("max_iterations", self.max_iterations)
        require_count("restarts", self.restarts)
        require_number("tolerance", self.tolerance, closed=True)


class MAP(ModeFinder):
    """The mode of the posterior in unconstrained space, by L-BFGS. The estimate is shaped (1, 1, ...).

    Args:
        max_iterations: where to give up.
        tolerance: stop once the objective's relative rise per iteration is below this.
        restarts: independent starts to choose the best of.
        enumerate_latents: sum `s` out with `TraceEnum_ELBO`, not in closed form. Same result, slower.
    """

    def run(self, problem: Problem) -> Estimate:
        """Returns a (1, 1, ...) point."""
        density, start = problem.density, problem.search(self.restarts)
        likelihood = (
            EnumeratedLikelihood.like(density.likelihood) if self.enumerate_latents else density.likelihood
        )
        objective, scales = partial(density, fit=likelihood.value_and_grad), step_scales(density, start)
        z = density.join(*start.mean)
        history, converged, first = [objective(z)[0]], False, 0

        def record(value: float) -> bool:
            history.append(value)
            bar.update()
            return has_levelled_off(history[first:], self.tolerance)

        with problem.bar("MAP") as bar:
            # A bad curvature estimate can stall L-BFGS far from the mode, so a fresh run must be level too.
            while not converged and (first := len(history) - 1) < self.max_iterations:
                z = climb(objective, z, scales, self.max_iterations - first, record)
                cut_short = len(history) > self.max_iterations
                converged = not cut_short and is_level(history[first], history[-1], self.tolerance)
        return Estimate(kind="point", points=z[None, None], history=history, converged=converged)


def step_scales(density: Density, start: Approximation) -> np.ndarray:
    """The start's sds, as a preconditioner. A variance component gets 0, which holds it at the start.

    Its joint mode is far too large: growing the scale shrinks every standardised effect at no cost.
    """
    scales = density.join(*start.sd)
    for site in density.sites:
        if site.declared.get("variance_component"):
            scales[site.place] = 0
    return scales


def is_level(before: float, after: float, tolerance: float, window: int = _WINDOW) -> bool:
    return after - before <= tolerance * window * abs(after)


def has_levelled_off(history: list[float], tolerance: float, window: int = _WINDOW) -> bool:
    return len(history) > window and is_level(history[-1 - window], history[-1], tolerance, window)


def climb(
    objective: Objective,
    z: np.ndarray,
    scales: np.ndarray,
    max_iterations: int,
    should_stop: Callable[[float], bool] = lambda value: False,
) -> np.ndarray:
    """L-BFGS from z. `should_stop` hears the objective after each iteration."""
    best = -np.inf

    def loss(u: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal best
        value, gradient = objective(z + scales * u)
        floor = best - abs(best) - 100
        if not (value > floor and np.isfinite(value + gradient.sum())):
            # Told the true depth of a wild step, the line search would retreat to no step at all.
            return min(-floor, 1e30), np.zeros_like(u)
        best = max(best, value)
        return -value, -scales * gradient

    def callback(intermediate_result: OptimizeResult) -> None:
        if should_stop(-float(intermediate_result.fun)):
            raise StopIteration

    options = {"maxiter": max_iterations, "ftol": 0, "gtol": 1e-8}
    found = minimize(loss, np.zeros_like(z), jac=True, method="L-BFGS-B", callback=callback, options=options)
    return z + scales * found.x
