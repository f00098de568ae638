"""Running a Pyro prior at chosen points of its unconstrained space."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyro.distributions as dist
import torch
from pyro.distributions.util import scale_and_mask
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch.distributions import biject_to

from sca_bayes.priors.from_normal import FromNormal, NormalTransform, standard_log_prob

_PROBES = 15  # draws, whose median is a random point near the prior's centre


@dataclass(frozen=True)
class Site:
    """Where a sample site's unconstrained value lies in the flat vector, and what its `infer` dict declares.

    `variance_component`: the scale of non-centred variables. `per_component`: whether the first axis is the
    component. `rotatable`: the last axis can be rotated, for each component, without changing the model.
    `linear`: a coefficient, in which the log density is nearly quadratic. `intercept`: a chance that moves
    every pair's, as the strengths and the leak do. `threshold`: the biases themselves, with no transform.
    `balance`: a weight in (0, 1) between two parts of the model. `unit`: a value that moves the log odds by
    about 1, however vague its prior. `least_start`: a value that the search begins at or above.
    """

    name: str
    shape: tuple[int, ...]
    place: slice
    is_positive: bool
    declared: dict[str, Any]
    transform: Any  # from the unconstrained value

    @property
    def size(self) -> int:
        return self.place.stop - self.place.start

    @property
    def places(self) -> np.ndarray:
        return np.arange(self.place.start, self.place.stop).reshape(self.shape)

    def has_components(self, n_components: int) -> bool:
        return self.shape[:1] == (n_components,) and self.declared.get("per_component", True)


class AtPoint(Messenger):
    """Takes each site's unconstrained value from `choose`, and adds up the log density of those values.

    Attributes:
        normals: the (2, ...) means and sds of the sites whose unconstrained values are normal.
    """

    def __init__(self, choose: Callable[[Any, Any], torch.Tensor], left_out: Container[str] = ()) -> None:
        super().__init__()
        self._choose, self._left_out = choose, left_out
        self.values: dict[str, torch.Tensor] = {}
        self.log_densities: dict[str, torch.Tensor] = {}  # by site; by element, for a vector of coefficients
        self._plain: dict[str, Any] = {}

    @property
    def log_density(self) -> torch.Tensor:
        return sum((part.sum() for part in self.log_densities.values()), torch.zeros(()))

    @property
    def normals(self) -> dict[str, np.ndarray]:
        found = {name: _loc_and_scale(base) for name, base in self._plain.items()}
        return {
            name: np.array([each.expand(self.values[name].shape).double().numpy() for each in both])
            for name, both in found.items()
            if both and not any(each.requires_grad for each in both)
        }

    def _pyro_sample(self, msg: Any) -> None:
        if site_is_subsample(msg) or msg["infer"].get("_deterministic"):
            return
        jacobian: Any = 0.0
        if not msg["is_observed"]:
            name, base = msg["name"], base_of(msg["fn"])
            if msg["fn"].support.is_discrete:
                raise ValueError(
                    f"The prior's site {name!r} is discrete; expected continuous sites only. "
                    "Use a continuous relaxation, such as a Beta in place of a Bernoulli."
                )
            if name in self.values:
                raise ValueError(f"Two sample sites are named {name!r}; expected distinct names.")
            transform = (
                NormalTransform(base) if isinstance(base, FromNormal) else biject_to(msg["fn"].support)
            )
            free = self._choose(msg, transform)
            msg["value"] = self.values[name] = transform(free)
            if name in self._left_out:
                return
            if msg["scale"] == 1 and msg["mask"] is None:
                self._plain[name] = base
                if (own := _by_element(base, free)) is not None:
                    self.log_densities[name] = own if msg["infer"].get("linear") else own.sum()
                    return
            jacobian = transform.log_abs_det_jacobian(free, msg["value"]).sum()
        log_prob = (
            scale_and_mask(msg["fn"].log_prob(msg["value"]), msg["scale"], msg["mask"]).sum() + jacobian
        )
        self.log_densities[msg["name"]] = self.log_densities.get(msg["name"], 0.0) + log_prob


def _by_element(base: Any, free: torch.Tensor) -> torch.Tensor | None:
    """The log density of an unconstrained value, for the distributions that have a short way to it."""
    if isinstance(base, FromNormal):
        return standard_log_prob(free)
    if type(base) is dist.Beta:
        return _of_log_odds(base, free)
    return base.log_prob(free) if type(base) in (dist.Normal, dist.StudentT) else None


def _loc_and_scale(base: Any) -> tuple[torch.Tensor, ...]:
    if isinstance(base, FromNormal):
        return torch.zeros(()), torch.ones(())
    return (base.loc, base.scale) if type(base) in (dist.Normal, dist.LogNormal) else ()


def base_of(distribution: Any) -> Any:
    while isinstance(distribution, dist.Independent):
        distribution = distribution.base_dist
    return distribution


def _of_log_odds(beta: Any, x: torch.Tensor) -> torch.Tensor:
    """By way of the value, this would take five times the operations, and lose the tail that rounds to 1."""
    a, b = beta.concentration1, beta.concentration0
    return a * x - (a + b) * torch.nn.functional.softplus(x) + ((a + b).lgamma() - a.lgamma() - b.lgamma())


def is_observed(msg: Any) -> bool:
    return msg["type"] == "sample" and msg["is_observed"]


def _base_support(distribution: Any) -> Any:
    support = distribution.support
    while hasattr(support, "base_constraint"):
        support = support.base_constraint
    return support


def probe(prior: Callable[[], Any]) -> tuple[list[Site], np.ndarray, np.ndarray]:
    """The sites, a random point near the prior's centre, and the prior's spread around it."""
    sites: list[Site] = []
    centres, spreads = [np.empty(0)], [np.empty(0)]

    def median(msg: Any, transform: Any) -> torch.Tensor:
        draws = transform.inv(msg["fn"].sample((_PROBES,))).nan_to_num().sort(dim=0).values
        centre, start = draws[_PROBES // 2], sites[-1].place.stop if sites else 0
        support = _base_support(msg["fn"])
        positive = getattr(support, "lower_bound", None) == 0 and not hasattr(support, "upper_bound")
        place = slice(start, start + centre.numel())
        sites.append(
            Site(msg["name"], tuple(centre.shape), place, bool(positive), dict(msg["infer"]), transform)
        )
        spread = (draws[-3] - draws[2]).numpy().ravel() / 1.9
        if isinstance(transform, NormalTransform):
            spread[:] = 1
        if (unit := msg["infer"].get("unit")) and transform(draws).std() > unit:  # a start must not overflow
            centre = transform.inv(transform(centre).clamp(-unit, unit)).nan_to_num(float(centre), 0, 0)
            spread = spread.clip(max=unit if support is dist.constraints.real else 1)
        centres.append(centre.numpy().ravel())
        # Few probes make a noisy estimate, so entries that may well share one spread are given it.
        typical = np.median(spread)
        spreads.append(np.where((spread > typical / 3) & (spread < typical * 3), typical, spread))
        return centre

    with torch.no_grad(), AtPoint(median):
        prior()
    return sites, np.concatenate(centres), np.maximum(np.concatenate(spreads), 1e-12)
