"""How the people who judge the items differ."""

from dataclasses import dataclass, field

import pyro.distributions as dist

from sca_bayes.devices import make_cpu_factory
from sca_bayes.priors.base import Hyperparameter, Prior, check


@dataclass(repr=False)
class RaterEffects(Prior):
    """Each of R raters has (K,) strengths and some habits of their own, drawn around the common ones.

    Habits are how a person answers, whatever their reasons: the sharpness of choices; the level, spread and
    noise of ratings; the level and spread of ordered levels; and the level of counts and of links.

    Args:
        scale: the standard deviation, among raters, of a strength's log odds. With 0, all use the reasons
            alike.
        habits: for each habit, its standard deviation among raters, as a multiple of a usual one.
    """

    scale: Hyperparameter = field(default_factory=make_cpu_factory(dist.LogNormal, -0.7, 1.0))
    habits: Hyperparameter = field(default_factory=make_cpu_factory(dist.LogNormal, 0.0, 0.7))

    def __post_init__(self) -> None:
        check("scale", self.scale, closed=True)
        check("habits", self.habits, closed=True)
