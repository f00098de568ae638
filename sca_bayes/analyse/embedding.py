"""Coordinates in which squared Euclidean distance is a component's typical distance."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from sca_bayes.data.encode.encoding import stack_rows
from sca_bayes.data.encode.missing import zero_blanks
from sca_bayes.data.groups import COMMON
from sca_bayes.data.read.tables import as_table
from sca_bayes.posterior.draws import DrawReader
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict.typical import leading, typical, with_median_weights

_EXACT_WIDTH = 1000  # columns up to which the mean of a factor's squares keeps its full rank
_RANK_BEYOND = 256


def transform(posterior: Posterior, features: Any = None, component: int = 0, *, targets: Any = None) -> Any:
    """(N, m) coordinates whose squared distances are those of one component's metric in `metrics`.

    Rows are those of `features`, then of `targets`. With neither, they are the fit's own, and any latent
    positions follow as more columns. A shift is left out. Sparse features may give a sparse matrix.
    """
    items, count = posterior.items, posterior.draws.n_components
    if (
        isinstance(component, bool)
        or not isinstance(component, int | np.integer)
        or not 0 <= component < count
    ):
        known = f"they are 0 to {count - 1}" if count else "the null model has none"
        raise ValueError(f"There is no component {component!r}; {known}.")
    if targets is not None and not items.space.two_mode:
        raise ValueError("targets= describes targets, but this fit was made from one table of items.")
    if features is None and targets is None:
        return _joined(_by_metric(posterior, component, items.values) + _positions(posterior, component))
    if not items.encoder.columns:
        raise ValueError("This fit has no features. Leave them out to get the positions of its own items.")
    values = [
        items.encoder.encode(as_table(table), items.values.dtype, bool(mode)).values
        for mode, table in enumerate([features, targets])
        if table is not None
    ]
    return _joined(_by_metric(posterior, component, stack_rows(values)))


def _by_metric(posterior: Posterior, component: int, values: Any) -> list[Any]:
    flat, basis, values, blocks = (
        with_median_weights(posterior),
        posterior.items.basis,
        zero_blanks(values),
        [],
    )
    if flat.diagonal is not None:
        blocks.append(values * np.sqrt(flat.diagonal[:, component].mean(axis=0, dtype=np.float64)))
    if flat.factor is not None:
        coordinates = values if basis is None else basis.project(values)
        blocks.append(coordinates @ _root(flat.factor[:, component]))
    return blocks


def _root(factors: np.ndarray) -> np.ndarray:
    """R such that R @ R.T is the mean of F @ F.T over (draws, m, rank) factors, which rotate freely."""
    side_by_side = np.hstack(list(factors)) / np.sqrt(len(factors))
    width, rank = side_by_side.shape
    if rank <= min(width, _RANK_BEYOND):
        return side_by_side
    if width > _EXACT_WIDTH:
        return leading(side_by_side, _RANK_BEYOND)
    sizes, axes = np.linalg.eigh(side_by_side @ side_by_side.T)
    return (axes * np.sqrt(sizes.clip(0)))[:, ::-1]


def _positions(posterior: Posterior, component: int) -> list[np.ndarray]:
    """An item that is in no training pair sits at the prior's centre."""
    if posterior.draws.parameters.position_scale is None:
        return []
    items = posterior.items
    reader = DrawReader(typical(posterior, COMMON).draws, items.ids, items.seen_places[:-1], is_point=True)
    return [reader[0].positions()[:, :, component]]


def _joined(blocks: list[Any]) -> Any:
    if any(map(sp.issparse, blocks)):
        return sp.hstack([sp.csr_array(block) for block in blocks], format="csr", dtype=np.float64)
    return np.hstack(blocks, dtype=np.float64)
