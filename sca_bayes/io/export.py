"""A fit as ArviZ's groups. The posterior has a few variables to read, or those that are asked for."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
import xarray as xr

from sca_bayes.analyse.effects import coefficient_draws, reported_offsets
from sca_bayes.analyse.raters import use_draws
from sca_bayes.analyse.relevance import is_narrow, relevance_draws, that_matter
from sca_bayes.analyse.weights import diagonal_draws, encoded_metrics
from sca_bayes.data.groups import COMMON
from sca_bayes.errors import FitWarning, require_memory, some, warn
from sca_bayes.io import arviz_lines
from sca_bayes.posterior.draws import DrawReader
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict import evaluation

_SAMPLE = ("chain", "draw")
_BY_COMPONENT = (*_SAMPLE, "component")
_MOST_PLOTS = 40  # ArviZ's plot.max_subplots, beyond which 1.x refuses to plot
_LARGEST_VARIABLE = 25_000_000  # numbers; a larger one must be asked for by name
_MATRIX = "metric_matrix"  # az.summary makes a dimension that is called metric
# Variables that the brief posterior gives up, in this order, until it is small enough.
_SPARED = [
    "rater_use",
    "feature_weight",
    "shift",
    "inactive components",
    "layer_strength",
    "wave_strength",
    "position_scale",
    "layer_share",
    "wave_share",
    "layer_leak",
    "wave_leak",
]


def to_arviz(
    posterior: Posterior,
    log_likelihood: bool = False,
    posterior_predictive: bool = False,
    sites: bool = False,
    *,
    var_names: str | Sequence[str] | None = None,
) -> Any:
    """An InferenceData under ArviZ 0.23, or a DataTree under 1.x, of (chain, draw, ...) variables.

    The posterior has `share`, `strength`, `bias` and `leak`. Where the model has them, it adds
    `coefficient`, `decay`, the scales of the items' latents, the observation's own parameters, and `shift`
    and `feature_weight` in your units. It is kept to 40 quantities, which is as many as ArviZ plots: feature
    weights go first, then inactive components. `posterior.attrs["left_out"]` says what went. It has the
    `relevance` of as many of the columns that matter as there is room for, with labels such as "0: school".

    Args:
        log_likelihood: add `link` (chain, draw, pair), for `az.loo` and `az.compare`. Its pairs are
            the fit's: yours, and then any non-links that it added. `constant_data` has their ids.
            With graph terms LOO is only rough, so prefer `cross_validate`.
        posterior_predictive: add simulated labels of the same name and shape, for `az.plot_ppc`.
        sites: add the priors' own sample sites, to all the other variables.
        var_names: the variables that you want, whole, or "all". `metric_matrix` has every entry of
            the metrics, and `relevance` every component and column, up to 100 encoded ones.
            "all" skips any of over 25 million numbers.

    Example:
        >>> import arviz as az
        >>> "leak" in az.summary(result.to_arviz(), kind="stats").index
        True
        >>> result.to_arviz(var_names="feature_weight").posterior["feature_weight"].dims
        ('chain', 'draw', 'component', 'feature')
    """
    if log_likelihood and posterior.is_point:
        warn(
            f"{posterior.run.method} gives one estimate, and az.loo and az.compare fail without draws. "
            "Use the default method for those, or use sca.cross_validate.",
            FitWarning,
        )
    groups = basic_groups(posterior, _chosen(posterior, var_names, sites))
    log_priors = {
        name.replace("/", "."): (_SAMPLE, values.reshape(*posterior.draws.shape, -1).sum(axis=-1))
        for name, values in posterior.draws.log_priors.items()
    }
    if log_priors:
        groups["log_prior"] = xr.Dataset(log_priors, _sample_coords(posterior))
    if log_likelihood or posterior_predictive:
        groups |= _pointwise_groups(posterior, log_likelihood, posterior_predictive)
    return arviz_lines.container({name: group.copy(deep=True) for name, group in groups.items()})


def basic_groups(posterior: Posterior, variables: xr.Dataset) -> dict[str, xr.Dataset]:
    labels = posterior.rows.labels[: posterior.n_listed]
    groups = {"posterior": variables, "observed_data": _by_pair({"link": labels})}
    if posterior.sample_stats:
        stats = {name: (_SAMPLE, values) for name, values in posterior.sample_stats.items()}
        groups["sample_stats"] = xr.Dataset(stats, coords=_sample_coords(posterior))
    return groups


def _pointwise_groups(posterior: Posterior, log_likelihood: bool, predictive: bool) -> dict[str, xr.Dataset]:
    """Over the very terms of the fit's likelihood, with `s` summed out.

    The user's pairs alone would not do: their rates allow for the non-links that the fit added.
    """
    rows, every, values = posterior.fitted_rows(), np.arange(len(posterior.draws)), {}
    evaluation.require_room(posterior, rows)
    if log_likelihood:
        values["log_likelihood"] = evaluation.log_likelihoods(posterior, rows, every)
    if predictive:
        labels = evaluation.sampled_labels(posterior, rows, every, posterior.run.seed)
        values["posterior_predictive"] = labels.astype(rows.labels.dtype)
    pairs = rows.table({"non_link_rate": rows.rates, "is_added": np.arange(len(rows)) >= posterior.n_listed})
    # netCDF takes no objects but text.
    columns = {name: (c if c.dtype.kind in "biuf" else c.map(str)).to_numpy() for name, c in pairs.items()}
    groups = {"observed_data": _by_pair({"link": rows.labels}), "constant_data": _by_pair(columns)}
    coords = _sample_coords(posterior) | {"pair": np.arange(len(rows))}
    for name, array in values.items():
        groups[name] = xr.Dataset(
            {"link": ((*_SAMPLE, "pair"), array.reshape(*posterior.draws.shape, -1))}, coords
        )
    return groups


def _by_pair(columns: dict[str, np.ndarray]) -> xr.Dataset:
    data = xr.Dataset({name: ("pair", values) for name, values in columns.items()})
    return data.assign_coords(pair=np.arange(data.sizes["pair"]))


def _sample_coords(posterior: Posterior) -> dict[str, np.ndarray]:
    return {name: np.arange(size) for name, size in zip(_SAMPLE, posterior.draws.shape)}


def _chosen(posterior: Posterior, var_names: str | Sequence[str] | None, sites: bool) -> xr.Dataset:
    if var_names is None and not sites:
        data, shortened = brief(posterior)
        if shortened:
            warn(
                f"ArviZ plots {_MOST_PLOTS} quantities at most, so this export lacks {shortened}. "
                'For those, pass var_names=["coefficient", "share"] or the like.',
                UserWarning,
            )
        return data
    data, sizes = _parameters(posterior), _sizes_by_feature(posterior)
    if var_names is None or (isinstance(var_names, str) and var_names == "all"):
        names = [*data, *(name for name in sizes if sizes[name] * len(posterior.draws) <= _LARGEST_VARIABLE)]
    else:
        names = [var_names] if isinstance(var_names, str) else list(var_names)
    if unknown := [name for name in names if name not in [*data, *sizes]]:
        raise ValueError(f"The fit has no variable {some(unknown)}; it has {some([*data, *sizes], 20)}.")
    data = data.assign({name: _by_feature(posterior, name) for name in names if name in sizes})[names]
    return _with_sites(data, posterior) if sites else data


def brief(posterior: Posterior) -> tuple[xr.Dataset, str]:
    """As much as ArviZ will plot; and in words, any coefficients and active components that it lacks."""
    data, sizes = _parameters(posterior), _sizes_by_feature(posterior)
    small = [
        name for name, size in sizes.items() if size <= _MOST_PLOTS and name not in (_MATRIX, "relevance")
    ]
    data = data.assign({name: _by_feature(posterior, name) for name in small})
    left_out, shortened = [name for name in sizes if name not in small], []

    def excess() -> int:
        return sum(each.size for each in data.values()) // len(posterior.draws) - _MOST_PLOTS

    uses = that_matter(posterior)
    if uses:
        labels = [f"{k}: {name}" for k, name in uses]
        values = np.stack(list(uses.values()), axis=-1).reshape(*posterior.draws.shape, -1)
        data["relevance"] = xr.DataArray(values, {"use": labels}, (*_SAMPLE, "use"))
        left_out.remove("relevance")
    for name in [
        *_SPARED,
        *(str(name) for name in data if f"{name}_dim" in data.dims),
    ]:  # then the observation's lists
        if excess() > 0 and name in data:
            data, left_out = data.drop_vars(name), [*left_out, name]
        elif excess() > 0 and name == "inactive components" and not (is_active := posterior.active()).all():
            kept = data.isel(component=is_active) if is_active.any() else data.drop_dims("component")
            data, left_out = kept, [*left_out, name, *(str(each) for each in data if each not in kept)]
    if uses and excess() > 0:
        room = len(uses) - excess()
        data = data.isel(use=slice(room)) if room > 0 else data.drop_dims("use")
        left_out.append("the smallest relevance" if room > 0 else "relevance")
    if excess() > 0 and "decay" in data:
        data, left_out = data.drop_vars("decay"), [*left_out, "decay"]
    for dim, noun in {"effect": "coefficients", "component": "active components"}.items():
        if excess() > 0 and (total := data.sizes.get(dim, 0)) > 1:
            width = sum(dim in each.dims for each in data.values())
            count = max(total - ceil(excess() / width), 1)
            order = np.arange(total)
            if dim == "component":
                order = np.argsort(-posterior.shares().mean(axis=0)[data["component"]], kind="stable")
            data = data.isel({dim: np.sort(order[:count])})
            shortened.append(f"{total - count} of the {total} {noun}")
    return data[list(data)].assign_attrs(left_out=", ".join(left_out + shortened)), " and ".join(shortened)


def _parameters(posterior: Posterior) -> xr.Dataset:
    """All but those with a number for each feature."""
    draws, theta = posterior.draws, posterior.draws.parameters
    data = xr.Dataset(coords=_sample_coords(posterior))
    if draws.n_components:
        data = data.assign_coords(component=np.arange(draws.n_components))
        for name, values in _by_group(posterior).items():
            data[name] = _BY_COMPONENT, values[:, :, COMMON]
        data["bias"] = _BY_COMPONENT, theta.bias
    data["leak"] = _SAMPLE, theta.leak[..., COMMON]
    if theta.decay is not None:
        data["decay"] = _SAMPLE, theta.decay
    if theta.position_scale is not None:
        data["position_scale"] = _BY_COMPONENT, theta.position_scale[..., 0]
    if theta.offset_loading is not None:
        for name, place in reported_offsets(posterior).items():
            data[f"{name}_scale"] = (
                _SAMPLE,
                np.linalg.norm(theta.offset_loading[..., COMMON, :, place], axis=-1),
            )
    if (noun := posterior.groups.noun) is not None:
        data = _with_groups(data, posterior, noun)
    if posterior.groups.raters is not None:
        data = _with_raters(data, posterior)
    own = None if theta.observation is None else theta.observation[:, :, COMMON]
    for name, values in posterior.observation.named(own).items() if posterior.rows.choice is None else ():
        data[name] = (*_SAMPLE, f"{name}_dim")[: values.ndim], values
        if values.ndim > 2:  # ArviZ 1.x plots by coordinates
            data = data.assign_coords({f"{name}_dim": np.arange(values.shape[2])})
    labels, values = coefficient_draws(posterior)
    if labels:
        data = data.assign_coords(effect=[": ".join(map(str, label)) for label in labels])
        data["coefficient"] = (*_SAMPLE, "effect"), values.reshape(*draws.shape, -1)
    return data


def _by_group(posterior: Posterior) -> dict[str, Any]:
    return {"share": posterior.draws.share, "strength": posterior.draws.parameters.strength}


def _with_groups(data: xr.Dataset, posterior: Posterior, noun: str) -> xr.Dataset:
    groups = posterior.fitted_groups
    data = data.assign_coords({noun: list(map(str, posterior.groups.names[groups]))})
    data[f"{noun}_leak"] = (*_SAMPLE, noun), posterior.draws.parameters.leak[..., groups]
    for name, values in _by_group(posterior).items() if posterior.draws.n_components else []:
        data[f"{noun}_{name}"] = (*_BY_COMPONENT, noun), values[:, :, groups].mT
    return data


def _with_raters(data: xr.Dataset, posterior: Posterior) -> xr.Dataset:
    draws = posterior.draws
    data = data.assign_coords(rater=list(map(str, posterior.groups.raters)))  # type: ignore[arg-type]
    if draws.n_components:
        use = np.zeros((len(draws), len(data["rater"]), draws.n_components), np.float32)
        use[..., posterior.active()] = use_draws(posterior)
        data["rater_use"] = (*_BY_COMPONENT, "rater"), use.reshape(*draws.shape, *use.shape[1:]).mT
    for name, values in draws.sites.items():
        if name.startswith("rater_") and name.endswith("_scale"):
            data[name] = _SAMPLE, values
    return data


def _sizes_by_feature(posterior: Posterior) -> dict[str, int]:
    """The numbers in one draw of each variable that `_by_feature` can make."""
    theta, width = posterior.draws.parameters, len(posterior.items.encoder.names)
    if theta.diagonal is None and theta.factor is None:
        return {}
    size = posterior.draws.n_components * width
    sizes = {"feature_weight": size, _MATRIX: size * width} | ({} if theta.shift is None else {"shift": size})
    return sizes | ({"relevance": size} if is_narrow(posterior) else {})


def _by_feature(posterior: Posterior, name: str) -> xr.DataArray:
    draws, names, scale = posterior.draws, posterior.items.encoder.names, posterior.items.encoder.scale
    size = len(draws) * _sizes_by_feature(posterior)[name]
    require_memory(16 * size, f"Every draw of {name}", "Use metrics() or feature_weights(), for their means.")
    dims, coords = [*_BY_COMPONENT, "feature"], {"feature": names}
    if name == "relevance":  # an inactive component rules nothing out
        columns = posterior.items.encoder.columns
        values = np.zeros((len(draws), draws.n_components, len(columns)))
        values[:, posterior.active()] = relevance_draws(posterior)
        return xr.DataArray(
            values.reshape(*draws.shape, *values.shape[1:]), {"column": columns}, [*_BY_COMPONENT, "column"]
        )
    if name == "shift":
        return xr.DataArray(draws.parameters.shift * scale, coords, dims)
    if name == _MATRIX:
        metrics = encoded_metrics(posterior, np.arange(draws.n_components), np.arange(len(names)))
        metrics /= np.outer(scale, scale)
        return xr.DataArray(metrics, coords | {"feature_2": names}, [*dims, "feature_2"])
    weights = diagonal_draws(posterior, np.arange(len(draws))).reshape(*draws.shape, draws.n_components, -1)
    return xr.DataArray(weights / (scale**2).astype(weights.dtype), coords, dims)


def _with_sites(data: xr.Dataset, posterior: Posterior) -> xr.Dataset:
    draws, items = posterior.draws, posterior.items
    for name, values in draws.sites.items():
        if name in data and data[name].shape == values.shape and np.allclose(data[name], values):
            continue
        label = name.replace("/", ".") + ("_site" if name in [*data.variables, "metric"] else "")
        dims = [f"{label}_dim_{axis}" for axis in range(values.ndim - 2)]
        dims = ["component", *dims[1:]] if name in draws.component_sites else dims
        data[label] = (*_SAMPLE, *dims), values
    if draws.layouts:
        ids = items.ids[items.seen]
        reader = DrawReader(draws, ids, np.arange(len(ids)), posterior.is_point)
        latents = np.array([reader.latents(draw) for draw in range(len(draws))])
        edges = np.cumsum([layout.width for layout in draws.layouts])
        for layout, values in zip(draws.layouts, np.split(latents, edges, axis=-1)):
            dims = [*_SAMPLE, "item", *(f"{layout.site}_dim_{axis}" for axis in range(len(layout.shape)))]
            shaped = values.reshape(*draws.shape, len(ids), *layout.shape)
            data[layout.site] = xr.DataArray(shaped, dims=dims, coords={"item": ids.to_numpy()})
    return data
