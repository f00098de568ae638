"""The components' metrics and their diagonals, over the draws."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from sca_bayes.backend.params import diagonals
from sca_bayes.data.encode.features import find_columns, spread_of, thinned
from sca_bayes.errors import TooLargeError
from sca_bayes.posterior.intervals import summarise
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict.typical import with_median_weights

_LARGEST_METRICS = 50_000_000
_CELLS = 2**24


def diagonal_draws(posterior: Posterior, chosen: np.ndarray) -> np.ndarray:
    """(draws, K, D)."""
    draws, width = posterior.draws, len(posterior.items.encoder.names)
    return np.array([diagonals(draws.flat.map(lambda a: a[s]), posterior.items.basis, width) for s in chosen])  # noqa: B023


def median_weights(posterior: Posterior) -> np.ndarray:
    """The (K, D) diagonals of M over the encoded columns."""
    flat, basis = with_median_weights(posterior), posterior.items.basis
    total = np.zeros((posterior.draws.n_components, len(posterior.items.encoder.names)))
    if flat.diagonal is not None:
        total += flat.diagonal.mean(axis=0, dtype=np.float64)
    if flat.factor is not None and basis is not None:
        matrix = basis.matrix
        total += [
            ((matrix @ _mean_square(flat.factor[:, k])) * matrix).sum(axis=1) for k in range(len(total))
        ]
    elif flat.factor is not None:
        total += np.einsum("skdr,skdr->kd", flat.factor, flat.factor, dtype=np.float64) / len(flat.factor)
    return total


def _mean_square(factors: np.ndarray) -> np.ndarray:
    """The mean of F @ F.T over (draws, m, rank) factors."""
    side_by_side = factors.transpose(1, 0, 2).reshape(factors.shape[1], -1)
    return side_by_side @ side_by_side.T / len(factors)


def metrics(
    posterior: Posterior, component: int | Sequence[int] | None = None, columns: Sequence[str] | None = None
) -> xr.DataArray:
    """The (K, D, D) typical metrics in the user's units, or those of some components and columns.

    Each has the median weights on its diagonal, and the mean over draws of the correlations between them. A
    factor in a basis, as `Spectral` has, gives its mean.

    One component, given as a number, gives (D, D). More than 50 million entries are refused.
    """
    encoder, every = posterior.items.encoder, range(posterior.draws.n_components)
    chosen = list(every) if component is None else np.atleast_1d(component).tolist()
    if unknown := [k for k in chosen if k not in every]:
        raise ValueError(f"There is no component {unknown[0]!r}; they are 0 to {len(every) - 1}.")
    places = find_columns(encoder.names, encoder.groups, encoder.groups if columns is None else columns)
    names = [encoder.names[j] for j in places]
    coords = {"component": chosen, "feature": names, "feature_2": names}
    array = xr.DataArray(_typical_metrics(posterior, chosen, places), coords, list(coords), "metric")
    return array[0] if np.isscalar(component) else array


def _typical_metrics(posterior: Posterior, components: list[int], columns: list[int]) -> np.ndarray:
    flat, basis, size = (
        with_median_weights(posterior),
        posterior.items.basis,
        len(components) * len(columns) ** 2,
    )
    if size > _LARGEST_METRICS:
        raise TooLargeError(
            f"{len(components)} metrics on {len(columns):,} features would take {8 * size / 1e9:,.1f} GB. "
            "Choose some with component= and columns=, or use feature_weights()."
        )
    metrics = np.zeros((len(components), len(columns), len(columns)))
    for metric, k in zip(metrics, components):
        if flat.diagonal is not None:
            metric += np.diag(flat.diagonal[:, k, columns].mean(axis=0, dtype=np.float64))
        if flat.factor is not None and basis is not None:
            metric += basis.matrix[columns] @ _mean_square(flat.factor[:, k]) @ basis.matrix[columns].T
        elif flat.factor is not None:
            metric += _mean_square(flat.factor[:, k, columns])
    scale = posterior.items.encoder.scale[columns]
    return metrics / scale / scale[:, None]


def encoded_metrics(posterior: Posterior, components: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """(chain, draw, components, columns, columns) of M over the encoded columns."""
    theta, basis, every = posterior.draws.parameters, posterior.items.basis, range(len(columns))
    metrics = np.zeros(
        (*posterior.draws.shape, len(components), len(columns), len(columns)), theta.bias.dtype
    )
    if theta.factor is not None:
        factor = theta.factor[:, :, components]
        factor = factor[..., columns, :] if basis is None else basis.matrix[columns] @ factor
        metrics += factor @ factor.swapaxes(-1, -2)
    if theta.diagonal is not None:
        metrics[..., every, every] += theta.diagonal[:, :, components][..., columns]
    return metrics


def _by_column(posterior: Posterior, values: np.ndarray) -> np.ndarray:
    starts = [columns[0] for columns in posterior.items.encoder.groups.values()]
    return np.add.reduceat(values, starts, axis=-1) if starts else values


def importance(posterior: Posterior) -> pd.DataFrame:
    """(K, user's columns): what each adds to the distance of two random items, by the diagonal of M."""
    weights = median_weights(posterior) * spread_of(thinned(posterior.items.seen_values))
    return pd.DataFrame(_by_column(posterior, weights), columns=posterior.items.encoder.columns)


def feature_weights(posterior: Posterior, interval: float | None = None) -> pd.DataFrame:
    """(K, D): the median weights, which are the diagonals of `metrics`, in the user's units.

    Any large weight acts alike, so the data often give it no upper limit; `relevance` has no such trouble.
    Inactive components, whose weights are the prior's noise, are marked when the table is shown.

    Args:
        interval: gives a row per component and column instead: active, median, mean, sd, lower and upper.
            A category then has one weight, the mean distance that unlike labels add.
    """
    encoder, is_active = posterior.items.encoder, posterior.active()
    if interval is not None:
        return _column_weights(posterior, is_active, interval)
    medians = median_weights(posterior) / encoder.scale**2
    table = WeightTable(medians, columns=pd.Index(encoder.names, name="feature")).rename_axis("component")
    table.attrs["inactive"] = np.flatnonzero(~is_active).tolist()
    return table


def _column_weights(posterior: Posterior, is_active: np.ndarray, interval: float) -> pd.DataFrame:
    """A row per component and user's column. A category's weight is the mean distance of unlike labels."""
    encoder, n_components = posterior.items.encoder, posterior.draws.n_components
    spread, units = spread_of(thinned(posterior.items.seen_values)), 1 / encoder.scale**2
    for name in encoder.levels:
        where = encoder.groups[name]
        units[where] = 2 * spread[where] / max(spread[where].sum(), 1e-300)
    chosen = posterior.draws.spaced(max(_CELLS // max(n_components * len(units), 1), 100))
    draws = _by_column(posterior, diagonal_draws(posterior, chosen) * units)
    index = pd.MultiIndex.from_product([range(n_components), encoder.columns], names=["component", "feature"])
    table = {"active": np.repeat(is_active, len(encoder.columns)), "median": np.median(draws, axis=0).ravel()}
    return pd.DataFrame(table | summarise(draws.reshape(len(draws), -1), interval), index)


class WeightTable(pd.DataFrame):
    """A DataFrame with a row per component, which marks those in `attrs["inactive"]` when it is shown."""

    @property
    def _constructor(self) -> Any:
        return WeightTable

    def _marked(self) -> pd.DataFrame:
        marks, table = {k: f"{k} (inactive)" for k in self.attrs.get("inactive", [])}, pd.DataFrame(self)
        if self.index.name == "component":
            return table.rename(index=marks)
        return table.rename(columns=marks) if self.columns.name == "component" else table

    def __repr__(self) -> str:
        return repr(self._marked())

    def _repr_html_(self) -> Any:
        return self._marked()._repr_html_()
