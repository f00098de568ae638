"""Where the items are."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox
from sklearn.decomposition import PCA

from sca_bayes.errors import some
from sca_bayes.isolation import one_thread
from sca_bayes.plots.style import GREY, MARKERS, axes, colour, note, text
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.result import Result

_MOST_ITEMS = 3000
_MOST_LINKS = 2000
_MOST_NAMES = 40
_MOST_GROUPS = 9
_FEW_NUMBERS = 4  # that are taken for labels
_SPOTS = 25  # across the map


def positions(
    result: Result,
    component: int | None = None,
    groups: str | pd.Series | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A map of the items as a component sees them, by features and latent positions, with training links.

    Its axes are the two directions in which the items differ most. It shows up to 3,000 items.
    Up to 40 are named, as far as there is room.

    Args:
        component: by default, the one with the largest share.
        groups: what to colour by: the name of a column of the fit, or a Series indexed by id.
    """
    posterior, items, shares = result.posterior, result.posterior.items, result.components()["share"]
    if component is None and shares.empty:
        return note(ax, "The model has no components.")
    component = int(shares.idxmax()) if component is None else component
    rows = np.sort(np.random.default_rng(0).permutation(items.seen)[:_MOST_ITEMS])
    labels = _labels(posterior, rows, groups)
    points, parts = _flattened(result.transform(component=component)[rows])

    ax, links = axes(ax, 6.5, 5.0), items.space.rows(posterior.groups.link_keys)
    links = np.searchsorted(rows, links[np.isin(links, rows).all(axis=1)])
    links = links[:0] if posterior.groups[0].is_judged else links  # nearly every pair was picked by someone
    lines = points[links[:: 1 + len(links) // _MOST_LINKS]]
    ax.add_collection(LineCollection(list(lines), colors=GREY, linewidths=0.4, alpha=0.5, zorder=0))
    _scatter(ax, points, labels)
    ax.set(xlabel=f"{parts[0]:.0%} of the distance", ylabel=f"{parts[1]:.0%} of the distance")
    ax.set_title(f"component {component}", fontsize=10)
    ax.set_aspect("equal", adjustable="datalim")
    if len(rows) <= _MOST_NAMES:
        _name(ax, points, items.ids[rows])
    return ax


def _name(ax: Axes, points: np.ndarray, ids: pd.Index) -> None:
    """Items on one spot share a label, and a label that would cover another is left out."""
    spots = np.round(points / max(np.ptp(points, axis=0).max(), 1e-12) * _SPOTS)
    _, firsts, counts = np.unique(spots, axis=0, return_index=True, return_counts=True)
    labels, middle = [], (points[:, 0].min() + points[:, 0].max()) / 2
    for first, count in zip(firsts, counts):
        name = text(ids[first], 20) + (f" +{count - 1}" if count > 1 else "")
        gap, side = (3, "left") if points[first, 0] <= middle else (-3, "right")  # clear of the legend
        labels.append(
            ax.annotate(name, points[first], (gap, 3), textcoords="offset points", ha=side, fontsize=7)
        )
    ax.figure.canvas.figure.draw_without_rendering()  # settles the layout, and so where labels fall
    taken: list[Bbox] = []
    for label in labels:
        if (box := label.get_window_extent()).count_overlaps(taken):
            label.remove()
        else:
            taken.append(box)


def _flattened(coordinates: Any) -> tuple[np.ndarray, np.ndarray]:
    """(items, 2) principal components, and the part of the variance that each has."""
    if not sp.issparse(coordinates):
        coordinates = np.pad(coordinates, ((0, 0), (0, 1)))  # there may be only one
    with one_thread(), np.errstate(invalid="ignore"):
        points = (pca := PCA(2, random_state=0)).fit_transform(coordinates)
    return points, np.nan_to_num(pca.explained_variance_ratio_)


def _labels(posterior: Posterior, rows: np.ndarray, groups: str | pd.Series | None) -> pd.Series | None:
    items, encoder, n_sources = posterior.items, posterior.items.encoder, posterior.items.space.n_sources
    if groups is None:
        return None if n_sources is None else pd.Series(np.where(rows < n_sources, "items", "targets"))
    if isinstance(groups, pd.Series):
        return groups.reindex(items.ids[rows])
    if not isinstance(groups, str) or groups not in encoder.groups:
        raise ValueError(f"groups must be a Series, or one of the columns: {some(encoder.columns, 10)}.")
    labels = pd.Series(encoder.decode(items.values[rows], groups), name=groups)
    if n_sources is None:
        return labels
    return labels.where((rows < n_sources) == (encoder.groups[groups][0] < (encoder.n_source_features or 0)))


def _scatter(ax: Axes, points: np.ndarray, labels: pd.Series | None) -> None:
    (x, y), size = points.T, float(np.clip(3000 / len(points), 4, 36))
    if labels is None:
        ax.scatter(x, y, size, color=colour(0), linewidths=0)
        return
    title = None if labels.name is None else text(labels.name)
    if pd.api.types.is_numeric_dtype(labels) and labels.nunique() > _FEW_NUMBERS:
        numbers = labels.to_numpy(float, na_value=np.nan)
        ax.scatter(x[np.isnan(numbers)], y[np.isnan(numbers)], size, color=GREY, linewidths=0)
        ax.figure.colorbar(ax.scatter(x, y, size, numbers, linewidths=0), ax=ax, label=title, aspect=25)
        return
    common = labels.astype(object).value_counts().index[:_MOST_GROUPS]
    codes, handles = common.get_indexer(labels.astype(object)), []
    for code in dict.fromkeys(sorted(codes, key=lambda code: (code < 0, code))):
        name, shade = ("others", GREY) if code < 0 else (text(common[code]), colour(code))
        ax.scatter(x[codes == code], y[codes == code], size, shade, marker=MARKERS[code], linewidths=0)
        handles.append(Line2D([], [], linestyle="", color=shade, marker=MARKERS[code], label=name))
    ax.legend(
        handles=handles, title=title, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9
    )
