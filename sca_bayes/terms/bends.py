"""Departures from a straight line."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pyro.distributions as dist
import torch
from scipy.special import expit

from sca_bayes.devices import make_cpu_factory
from sca_bayes.priors.base import Hyperparameter, check, draw
from sca_bayes.priors.from_normal import AbsNormal
from sca_bayes.terms import variables
from sca_bayes.terms.base import CoefficientPrior, Term
from sca_bayes.terms.pairs import Pairs
from sca_bayes.terms.variables import Variable

_QUANTILES = [0.05, 0.25, 0.5, 0.75, 0.95]
_FEWEST_VALUES = 3

Steps = list[list[float]]  # for each: its place, its width, and the slope and intercept of its own best line


@dataclass(repr=False)
class Bends(Term):
    """Lets covariates and numeric traits bend, by soft steps at five quantiles. `Result.curve` shows them.

    Each step has its own best line taken out, so a linear coefficient remains the overall slope. A variable's
    steps share a scale, which shrinks them to nothing unless the data ask for them.

    Args:
        names: the covariates and traits that may bend. The default is all of them or, where that would be
            costly, the covariates that clearly do.
        scale: of a variable's steps, in log odds.
        prior: of each step's coefficient, in units of that scale.
    """

    names: Sequence[str] | None = None
    scale: Hyperparameter = field(default_factory=make_cpu_factory(AbsNormal, 0.2))
    prior: CoefficientPrior = field(default_factory=make_cpu_factory(dist.Normal, 0.0, 1.0))
    _steps: dict[str, Steps] = field(default_factory=dict, kw_only=True)
    is_quoted = False

    def __post_init__(self) -> None:
        check("scale", self.scale)
        self.names = [self.names] if isinstance(self.names, str) else self.names

    def fitted_to(self, pairs: Pairs) -> Self:
        """With its steps placed."""
        sample = variables.sample_of(pairs)
        known = variables.variables(pairs) if self.names is None else variables.named(pairs, self.names)
        steps = {name: found for name, each in known.items() if (found := _placed(each.values(sample)))}
        if self.names is None and not variables.is_cheap(pairs, sum(map(len, steps.values()))):
            # Item effects take up most of what a trait's bend would.
            candidates = {n: partial(_summed, known[n], steps[n]) for n in steps if not known[n].ends}
            steps = {name: steps[name] for name in variables.screened(pairs, candidates)}
        return replace(self, _steps=steps)

    def columns(self, pairs: Pairs) -> dict[str, Any]:
        """The steps, such as "km, step 2"."""
        known = variables.variables(pairs)
        found = [self.along(name, known[name].values(pairs)) for name in self._steps]
        return {label: column.sum(axis=0) for columns in found for label, column in columns.items()}

    def along(self, name: str, values: np.ndarray) -> dict[str, np.ndarray]:
        """One variable's columns at these values; none if it is straight."""
        steps = self._steps.get(name, [])
        return {f"{name}, step {j + 1}": _bend(step, values) for j, step in enumerate(steps)}

    def sample(self, names: list[str]) -> torch.Tensor:
        """A scale for each variable, times a standardised coefficient for each of its steps."""
        owners, places = np.unique([name.rpartition(", ")[0] for name in names], return_inverse=True)
        scales = draw("Bends_scale", self.scale, len(owners), per_component=False, variance_component=True)
        return scales[places.tolist()] * draw("Bends_raw", self.prior, len(names), per_component=False)

    def why_unsuitable(self, pairs: Pairs) -> str | None:
        """It needs numbers."""
        return None if variables.variables(pairs) else "there is no covariate or numeric trait"

    def is_default(self, pairs: Pairs) -> bool:
        """Where there is something to bend."""
        return super().is_default(pairs) and bool(self.fitted_to(pairs)._steps)

    def saved_settings(self) -> dict[str, Any]:
        """The steps."""
        return {"_steps": self._steps}


def _bend(step: list[float], values: np.ndarray) -> np.ndarray:
    place, width, slope, intercept = step
    return np.nan_to_num(expit((values - place) / width) - slope * (values - place) - intercept)


def _summed(variable: Variable, steps: Steps, pairs: Pairs) -> np.ndarray:
    values = variable.values(pairs)
    return np.column_stack([_bend(step, values).sum(axis=0) for step in steps])


def _placed(values: np.ndarray) -> Steps:
    """A step is half as wide as the gaps to its neighbours, so it is sharp where values crowd."""
    values = values[np.isfinite(values)]
    if len(distinct := np.unique(values)) < _FEWEST_VALUES:
        return []
    # Between two values that occur, so that a common one, such as zero, can stand apart.
    above = np.searchsorted(distinct, np.quantile(values, _QUANTILES), side="right").clip(
        1, len(distinct) - 1
    )
    places = np.unique((distinct[above - 1] + distinct[above]) / 2)[: len(distinct) - 2]
    edges, steps = np.concatenate([distinct[:1], places, distinct[-1:]]), []
    for place, width in zip(places, np.minimum(np.diff(edges)[:-1], np.diff(edges)[1:]) / 2):
        step, centred = expit((values - place) / width), values - values.mean()
        slope = centred @ step / (centred @ centred)
        steps.append([float(x) for x in (place, width, slope, np.mean(step - slope * (values - place)))])
    return steps
