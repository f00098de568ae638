"""The built-in priors on metrics. All but Wishart and LKJ have a size that is linear in the features."""

import math
from dataclasses import dataclass, field
from typing import Any

import pyro
import pyro.distributions as dist
import torch

from sca_bayes.data.encode.features import Features
from sca_bayes.devices import make_cpu_factory
from sca_bayes.errors import require_count, require_memory
from sca_bayes.priors.base import Hyperparameter, check, draw
from sca_bayes.priors.from_normal import LogitNormal, SinhSquared
from sca_bayes.priors.metric import Metric, MetricPrior, per_unit_distance

_TAIL = 0.5  # z = 3 gives 280 times the weight that z = 1 does
_MEAN_FOURTH = (3 - 4 * math.exp(2 * _TAIL**2) + math.exp(8 * _TAIL**2)) / 8  # of sinh(tail × z)
_LEVEL_SD = 0.25  # in logs, of a level's size about its column's
_LEAST_SPREAD = 0.05  # so that a flag that hardly any item has gets no vast weight


def _per_component(name: str, distribution: Any, *shape: int, **infer: Any) -> torch.Tensor:
    """Independent draws at a site whose first axis is the component."""
    return pyro.sample(name, distribution.expand(shape).to_event(), infer={"per_component": True, **infer})


def standard_normal(name: str, *shape: int, **infer: bool) -> torch.Tensor:
    require_memory(
        100 * torch.Size(shape).numel(),  # gradients, optimiser state and a few draws
        f"Fitting {' × '.join(f'{size:,}' for size in shape)} metric entries",
        "Use priors.LowRank with a small rank, or priors.Diagonal.",
    )
    return pyro.sample(name, dist.Normal(0.0, 1.0).expand(shape).to_event(len(shape)), infer=infer)


def _raw_factor(name: str, n_components: int, rows: int, rank: int) -> torch.Tensor:
    """A factor that its caller scales only by row, so that rotating its columns changes nothing."""
    return standard_normal(name, n_components, rows, rank, per_component=True, rotatable=True)


@dataclass(repr=False)
class Diagonal(MetricPrior):
    """A (K, D) weight per component and feature, Gamma distributed: the poster's SCA-DIAG.

    Args:
        scale: the mean distance between two random items. A distribution gives each component its own.
        concentration: the Gamma's shape. Below 1, a few features take most of the weight.
    """

    scale: Hyperparameter = 10.0
    concentration: Hyperparameter = 0.25

    def __post_init__(self) -> None:
        check("scale", self.scale)
        check("concentration", self.concentration)

    def sample(self, n_components: int, features: Features) -> Metric:
        scale = draw("diagonal_scale", self.scale, n_components, per_component=True)
        shape = draw("diagonal_concentration", self.concentration)
        raw = _per_component("diagonal_raw", dist.Gamma(shape, shape), n_components, len(features))
        return Metric(diagonal=raw * (scale * per_unit_distance(features.spread))[:, None])


@dataclass(repr=False)
class LowRank(MetricPrior):
    """`M = F @ F.T`, with independent normal entries in the (K, D, rank) factor F.

    Args:
        rank: the number of directions that each component measures; at most D are used.
        scale: the mean distance between two random items. A distribution gives each component its own.
    """

    rank: int = 8
    scale: Hyperparameter = 10.0

    def __post_init__(self) -> None:
        require_count("rank", self.rank)
        check("scale", self.scale)

    def sample(self, n_components: int, features: Features) -> Metric:
        rank = min(self.rank, len(features))
        variance = draw("factor_scale", self.scale, n_components, per_component=True) * (
            per_unit_distance(features.spread) / rank
        )
        return Metric(
            factor=_raw_factor("factor_raw", n_components, len(features), rank)
            * variance.sqrt()[:, None, None]
        )


@dataclass(repr=False)
class Spectral(MetricPrior):
    """For wide data such as text: a (K, directions, rank) factor in the items' leading singular directions.

    It compares items by direction, as cosine similarity does, and ignores their lengths.

    Args:
        rank: the number of directions that each component measures.
        scale: the mean distance between two random items. A distribution gives each component its own.
        directions: how many singular directions to use.
        decay: a direction's prior variance is its spread to this power. Above 0 favours the leading ones.
    """

    rank: int = 16
    scale: Hyperparameter = field(default_factory=make_cpu_factory(dist.LogNormal, 2.3, 1.0))
    directions: int = 256
    decay: Hyperparameter = field(default_factory=make_cpu_factory(dist.Normal, 0.5, 0.5))

    def __post_init__(self) -> None:
        require_count("rank", self.rank)
        require_count("directions", self.directions)
        check("scale", self.scale)
        check("decay", self.decay, low=-math.inf)

    def sample(self, n_components: int, features: Features) -> Metric:
        basis, spread = features.directions(self.directions)
        rank = min(self.rank, len(spread))
        scale = draw("spectral_scale", self.scale, n_components, per_component=True)
        profile = (spread + 1e-3 * spread.mean() + 1e-12) ** draw("spectral_decay", self.decay)
        variance = scale[:, None] * profile * (per_unit_distance(profile * spread) / rank)
        raw = _raw_factor("spectral_raw", n_components, len(spread), rank)
        return Metric(factor=raw * variance.sqrt()[..., None], basis=basis, cosine=True)


@dataclass(repr=False)
class Selective(MetricPrior):
    """A component uses a few of your columns, and the others drop out: `M = S (ρ I + (1 - ρ) U Uᵀ) S`.

    The diagonal S has a size for each column, usually near zero and now and then large, which the levels of a
    category share. The rest is a shape: U is a standard normal (K, D, rank) factor, and ρ is between 0 and 1.
    So a column is in or out by its size alone, whether its weight is on the diagonal or in the factor.

    Args:
        scale: the mean distance between two random items that the diagonal gives; None for no diagonal.
        rank: the number of directions that the factor measures, at most D; None for diagonal metrics.
        factor_scale: the mean distance that the factor adds.
    """

    scale: Hyperparameter | None = 2.0
    rank: int | None = 5
    factor_scale: Hyperparameter = 2.0

    def __post_init__(self) -> None:
        if self.scale is not None or self.rank is None:
            check("scale", self.scale)
        check("factor_scale", self.factor_scale)
        if self.rank is not None:
            require_count("rank", self.rank)

    def sample(self, n_components: int, features: Features) -> Metric:
        size = self._sizes(n_components, features)
        if self.scale is None:
            return Metric(factor=self._factor(size, 1.0))
        scale = draw("selective_scale", self.scale, n_components, per_component=True)
        if self.rank is None:
            return Metric(diagonal=size.square() * scale[:, None])
        balance = _per_component("selective_balance", LogitNormal(0.0, 1.5), n_components, balance=True)
        return Metric(size.square() * (2 * balance * scale)[:, None], self._factor(size, 2 * (1 - balance)))

    def _factor(self, size: torch.Tensor, part: torch.Tensor | float) -> torch.Tensor:
        rank = min(self.rank or 0, size.shape[1])
        variance = draw("selective_factor_scale", self.factor_scale, len(size), per_component=True)
        row_sd = size * (part * variance / rank).sqrt()[:, None]
        return _raw_factor("selective_factor", len(size), size.shape[1], rank) * row_sd[..., None]

    def _sizes(self, n_components: int, features: Features) -> torch.Tensor:
        """(K, D). Under their squares, every column adds as much to a mean distance of 1."""
        widths = torch.tensor([len(places) for places in features.groups.values()])
        column = torch.repeat_interleave(widths)
        spread = torch.zeros(len(widths)).index_add(0, column, features.spread)
        unit = (len(widths) * spread.clamp(min=_LEAST_SPREAD) * _MEAN_FOURTH) ** -0.5
        shape, prior = (n_components, len(widths)), SinhSquared(1.0, _TAIL)
        size = _per_component("selective_size", prior, *shape, least_start=_MEAN_FOURTH**0.5)
        size, (levels,) = (size * unit)[:, column], torch.where(widths[column] > 1)
        if not len(levels):
            return size
        own = dist.LogNormal(-(_LEVEL_SD**2), _LEVEL_SD)
        own = _per_component("selective_level", own, n_components, len(levels))
        return size * torch.ones_like(size).index_copy(1, levels, own)


@dataclass(repr=False)
class Horseshoe(MetricPrior):
    """Most features get almost no weight and a few get a lot: a regularised horseshoe on each (K, D) entry.

    Args:
        scale: the global shrinkage: the mean distance if every local scale were 1.
        slab: the weight that the largest entries level off at.
        rank: None for diagonal metrics, or the rank of a (K, D, rank) factor whose rows are shrunk.
        diagonal_fraction: with a rank, the part of each weight that is on the diagonal, not in the factor.
    """

    scale: Hyperparameter = 0.3
    slab: Hyperparameter = 9.0
    rank: int | None = None
    diagonal_fraction: Hyperparameter = field(default_factory=make_cpu_factory(dist.Beta, 0.5, 0.5))

    def __post_init__(self) -> None:
        check("scale", self.scale)
        check("slab", self.slab)
        check("diagonal_fraction", self.diagonal_fraction, 0, 1, closed=True)
        if self.rank is not None:
            require_count("rank", self.rank)

    def sample(self, n_components: int, features: Features) -> Metric:
        shape = n_components, len(features)
        scale = draw("horseshoe_scale", self.scale, n_components, per_component=True) * per_unit_distance(
            features.spread
        )
        local = _per_component("horseshoe_local", dist.HalfCauchy(1.0), *shape)
        weight = 1 / (1 / draw("horseshoe_slab", self.slab) + 1 / (scale[:, None] * local.square()))
        if self.rank is None:
            return Metric(diagonal=weight)
        rank = min(self.rank, len(features))
        fraction = draw(
            "horseshoe_diagonal_fraction",
            self.diagonal_fraction,
            n_components,
            per_component=True,
            balance=True,
        )[:, None]
        factor = (
            _raw_factor("horseshoe_raw", *shape, rank)
            * (weight.sqrt() * ((1 - fraction) / rank).sqrt())[..., None]
        )
        return Metric(diagonal=weight * fraction, factor=factor)


def _require_room(n_components: int, n_features: int) -> None:
    require_memory(
        100 * n_components * n_features**2,  # gradients, optimiser state and a few draws
        f"Fitting {n_components} full metrics on {n_features:,} features",
        "Use priors.LowRank or priors.Diagonal.",
    )


@dataclass(repr=False)
class Wishart(MetricPrior):
    """Wishart (K, D, D) metrics centred on a multiple of the identity.

    Args:
        extra_df: degrees of freedom beyond D - 1; more keeps M nearer its mean.
        scale: the mean distance between two random items. A distribution gives each component its own.
    """

    extra_df: Hyperparameter = 2.0
    scale: Hyperparameter = 10.0

    def __post_init__(self) -> None:
        check("extra_df", self.extra_df)
        check("scale", self.scale)

    def sample(self, n_components: int, features: Features) -> Metric:
        size = len(features)
        _require_room(n_components, size)
        scale = draw("wishart_scale", self.scale, n_components, per_component=True)
        scale = scale * per_unit_distance(features.spread)
        df = size - 1 + draw("wishart_extra_df", self.extra_df)
        # Bartlett's entries, because a dist.Wishart site fails under NUTS and AutoNormal.
        chi_squared = _per_component(
            "wishart_diagonal", dist.Chi2(df - torch.arange(size)), n_components, size
        )
        factor = torch.diag_embed(chi_squared.sqrt())
        if size > 1:
            rows, columns = torch.tril_indices(size, size, -1)
            below = _per_component("wishart_below", dist.Normal(0.0, 1.0), n_components, len(rows))
            flat = below.new_zeros(n_components, size * size).index_copy(1, rows * size + columns, below)
            factor = factor + flat.view(n_components, size, size)
        return Metric(factor=factor * (scale / df).sqrt()[:, None, None])


@dataclass(repr=False)
class LKJ(MetricPrior):
    """(K, D, D) metrics made of half-normal feature scales and an LKJ correlation matrix.

    Args:
        concentration: 1 is uniform over correlation matrices; more favours diagonal metrics.
        scale: the mean distance between two random items. A distribution gives each component its own.
    """

    concentration: Hyperparameter = 2.0
    scale: Hyperparameter = 10.0

    def __post_init__(self) -> None:
        check("concentration", self.concentration)
        check("scale", self.scale)

    def sample(self, n_components: int, features: Features) -> Metric:
        size = len(features)
        _require_room(n_components, size)
        scale = draw("lkj_scale", self.scale, n_components, per_component=True)
        scale = scale * per_unit_distance(features.spread)
        sd = _per_component("lkj_sd", dist.HalfNormal(1.0), n_components, size)
        factor = (sd * scale.sqrt()[:, None])[..., None]
        if size > 1:
            correlation = dist.LKJCholesky(size, draw("lkj_concentration", self.concentration))
            factor = factor * _per_component("lkj_correlation", correlation, n_components)
        return Metric(factor=factor)
