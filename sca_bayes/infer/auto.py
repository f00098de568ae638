"""The default method."""

from dataclasses import replace

from sca_bayes.infer.mcmc.langevin import FEWEST_STEPS, Langevin, affordable_steps
from sca_bayes.infer.method import Estimate, Method
from sca_bayes.infer.problem import Problem
from sca_bayes.infer.vi.svi import SVI

_TOO_LARGE = (
    'This problem is too large for the default sampler, so it was fitted by SVI. method="langevin" samples '
    "it all the same, in over ten minutes of a core."
)


class Auto(Method):
    """`Langevin` where its chains are affordable, and otherwise `SVI(curvature=True)`."""

    def run(self, problem: Problem) -> Estimate:
        if affordable_steps(problem.density) >= FEWEST_STEPS:
            return replace(Langevin().run(problem), method="Langevin")
        estimate = SVI(curvature=True).run(problem)
        return replace(estimate, method="SVI", cautions=[_TOO_LARGE, *estimate.cautions])
