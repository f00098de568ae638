"""Priors made from other priors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from pyro.poutine.messenger import Messenger

from sca_bayes.data.encode.features import Features
from sca_bayes.priors.base import Hyperparameter, check, draw
from sca_bayes.priors.metric import Metric, MetricPrior, check_metric, per_unit_distance
from sca_bayes.priors.structured import Diagonal


def require_metric_prior(name: str, prior: object) -> None:
    if not isinstance(prior, MetricPrior):
        raise TypeError(
            f"{name} must be an instance of a MetricPrior, such as priors.Diagonal(), not {prior!r}."
        )


def sample_metric(prior: MetricPrior, n_components: int, features: Features) -> Metric:
    """Sample, and check the result whenever Pyro's validation is on."""
    metric = prior.sample(n_components, features)
    if torch.distributions.Distribution._validate_args:
        check_metric(metric, n_components, len(features), f"The result of {type(prior).__name__}.sample")
    return metric


class _DistinctNames(Messenger):
    """Puts "second/" before the second prior's site names, and again where a nested Sum took that name.

    Pyro's `scope` would give b and c the same names in Sum(Sum(a, b), c).
    """

    def __init__(self) -> None:
        super().__init__()
        self._taken: set[str] = set()
        self._renamed: dict[str, str] | None = None

    def start_second(self) -> None:
        self._renamed = {}

    def _pyro_sample(self, msg: Any) -> None:
        if self._renamed is not None:
            name = f"second/{msg['name']}"
            while name in self._taken:
                name = f"second/{name}"
            msg["name"] = self._renamed.setdefault(msg["name"], name)  # a prior's own repeat stays an error
        self._taken.add(msg["name"])


@dataclass(repr=False)
class Sum(MetricPrior):
    """The sum of two priors' (K, D, D) metrics, such as a diagonal and a low-rank part."""

    first: MetricPrior
    second: MetricPrior

    def __post_init__(self) -> None:
        require_metric_prior("first", self.first)
        require_metric_prior("second", self.second)

    def sample(self, n_components: int, features: Features) -> Metric:
        with _DistinctNames() as names:
            a = sample_metric(self.first, n_components, features)
            names.start_second()
            b = sample_metric(self.second, n_components, features)
        diagonals = [metric.diagonal for metric in (a, b) if metric.diagonal is not None]
        diagonal = sum(diagonals[1:], diagonals[0]) if diagonals else None
        if a.factor is None or b.factor is None:
            owner = b if a.factor is None else a
            return Metric(diagonal, owner.factor, owner.basis, owner.cosine)
        if a.cosine or b.cosine:
            raise ValueError("A cosine metric, such as Spectral's, can be summed with a diagonal one only.")
        factors = [factor for metric in (a, b) if (factor := metric.full_factor()) is not None]
        return Metric(diagonal, torch.cat(factors, dim=-1))


@dataclass(repr=False)
class Disjoint(MetricPrior):
    """Makes components compete for features, so that each feature tends to serve one of them.

    Each of the base prior's (K, D) weights is multiplied by its fraction of that feature's total weight,
    to the power `exclusivity`. A sole user keeps its weight, and sharing is costly.
    """

    base: MetricPrior = field(default_factory=lambda: Diagonal(scale=30.0, concentration=0.3))
    exclusivity: Hyperparameter = 2.0

    def __post_init__(self) -> None:
        require_metric_prior("base", self.base)
        check("exclusivity", self.exclusivity)

    def sample(self, n_components: int, features: Features) -> Metric:
        metric = sample_metric(self.base, n_components, features)
        log_fraction = (metric.weights() + 1e-12).log().log_softmax(dim=0)
        return metric.stretched((log_fraction * draw("exclusivity", self.exclusivity) / 2).exp())


@dataclass(repr=False)
class Restricted(MetricPrior):
    """Confines components to named features. The components keep their order.

    Args:
        features: the column names that a component may use, by its number in 0..K-1, for example
            `{0: ["school"], 1: ["age", "zip"]}`. Components that are not listed may use all D.
        base: the prior on the weights that remain, rescaled to keep its mean distance.
    """

    features: Mapping[int, Sequence[str]]
    base: MetricPrior = field(default_factory=Diagonal)
    exchangeable = False

    def __post_init__(self) -> None:
        require_metric_prior("base", self.base)
        if not isinstance(self.features, Mapping) or not all(len(names) for names in self.features.values()):
            raise ValueError('features must map components to lists of columns, such as {0: ["school"]}.')

    def sample(self, n_components: int, features: Features) -> Metric:
        if unknown := [k for k in self.features if k not in range(n_components)]:
            raise ValueError(f"Restricted names component {unknown[0]!r}; they are 0 to {n_components - 1}.")
        multipliers = []
        for component in range(n_components):
            allowed = set(features.positions(self.features.get(component, features.groups)))
            mask = torch.tensor([float(j in allowed) for j in range(len(features))])
            gain = per_unit_distance(features.spread * mask) / per_unit_distance(features.spread)
            multipliers.append(mask * gain.sqrt())
        return sample_metric(self.base, n_components, features).stretched(torch.stack(multipliers))
