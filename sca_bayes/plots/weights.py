"""What the components compare, and where each one matters."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.optimize import linear_sum_assignment

from sca_bayes.analyse.pairs import component_labels
from sca_bayes.analyse.weights import importance
from sca_bayes.plots.style import axes, note, text
from sca_bayes.result import Result

_MOST_FEATURES = 40
_NO_WEIGHTS = "No component clearly compares items by their features."
_ROOM = 8  # columns that have room for an interval


def worth_showing(result: Result) -> pd.DataFrame:
    """The rows of `Result.components` whose weights mean something."""
    table = result.components()
    return table[table["top_features"] != ""]


def feature_weights(result: Result, top: int = 5, ax: Axes | None = None) -> Axes:
    """Each component's `top` features, as a (features, components) heat map. A category is one feature.

    A cell is what the feature adds to the distance between two random items, relative to the component's
    heaviest feature. Components that use disjoint features show as a staircase. One that is
    inactive, or to which no feature matters, is left out; one that the starts or chains disagree on is grey.
    """
    if (shown := worth_showing(result)).empty:
        return note(ax, _NO_WEIGHTS)
    weights, is_unstable = importance(result.posterior).loc[shown.index], ~shown["stable"].fillna(True)
    weights = weights.div(weights.max(axis=1).clip(lower=1e-30), axis=0)
    heaviest = [row[row > 0.05].nlargest(top).index for _, row in weights.iterrows()]
    names = list(dict.fromkeys(name for index in heaviest for name in index))
    ax = axes(ax, 3.5 + 0.6 * len(weights), 1.7 + 0.2 * len(names))
    image = ax.imshow(weights[names].mask(is_unstable, axis=0).T, "Blues", vmin=0, vmax=1, aspect="auto")
    if is_unstable.any():
        ax.imshow(weights[names].where(is_unstable, axis=0).T, "Greys", vmin=0, vmax=2, aspect="auto")
    ticks = [f"{k}\n{share:.0%}" + "\nunstable" * bool(is_unstable[k]) for k, share in shown["share"].items()]
    ax.set_xticks(range(len(weights)), ticks, fontsize=9)
    ax.set_yticks(range(len(names)), map(text, names), fontsize=9)
    ax.set_xlabel("component, and its share of links")
    ax.figure.colorbar(image, ax=ax, label="relative weight", aspect=25)
    return ax


def metrics(
    result: Result, truth: Any = None, columns: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """The (D, D) metrics of the components that `feature_weights` shows, over standardised features.

    Args:
        truth: (K, D, D) true metrics, drawn in a row above the fitted ones that match them best.
        columns: the features to show. The default is all of them, or the 40 heaviest.
    """
    encoder, shown = result.posterior.items.encoder, worth_showing(result).index.tolist()
    if not shown:
        return note(ax, _NO_WEIGHTS)
    if columns is None:
        weights = result.feature_weights().loc[shown] * encoder.scale**2
        heaviest = weights.div(weights.max(axis=1), axis=0).max().nlargest(_MOST_FEATURES).index
        columns = [name for name in encoder.names if name in heaviest]
    found = result.metrics(shown, columns)
    names = found["feature"].to_numpy().tolist()
    places = [encoder.names.index(name) for name in names]
    units = np.outer(encoder.scale[places], encoder.scale[places])
    rows = {"fitted": found.to_numpy() * units}
    if truth is not None:
        if np.ndim(truth) != 3 or np.shape(truth)[1:] != (len(encoder.names),) * 2:
            raise ValueError(
                f"truth has shape {np.shape(truth)}; expected (K, D, D) with D = {len(encoder.names)}."
            )
        true = np.asarray(truth)[:, places][:, :, places] * units
        a, b = (m.reshape(len(m), -1) / _sizes(m)[:, None] for m in (true, rows["fitted"]))
        matched, order = linear_sum_assignment(a @ b.T, maximize=True)
        order = np.append(order, np.setdiff1d(range(len(shown)), order))
        true = true[np.append(matched, np.setdiff1d(range(len(true)), matched))]
        rows, shown = {"true": true, "fitted": rows["fitted"][order]}, [shown[k] for k in order]

    size, n_panels = len(names), max(map(len, rows.values()))
    pitch = size * 1.08
    side = max(1.9, 0.12 * size)  # room for a label on every row
    ax = axes(ax, 2.6 + side * n_panels, 0.7 + side * len(rows))
    for row, matrices in enumerate(rows.values()):
        for panel, matrix in enumerate(matrices):
            extent = (panel * pitch, panel * pitch + size, row * pitch + size, row * pitch)
            image = ax.imshow(
                matrix / (np.abs(matrix).max() or 1), cmap="RdBu_r", vmin=-1, vmax=1, extent=extent
            )
    ax.set(xlim=(0, (n_panels - 1) * pitch + size), ylim=((len(rows) - 1) * pitch + size, 0), frame_on=False)
    ax.set_xticks(np.arange(len(shown)) * pitch + size / 2, [f"component {k}" for k in shown])
    ticks = [row * pitch + j + 0.5 for row in range(len(rows)) for j in range(size)]
    ax.set_yticks(ticks, [text(name, 24) for name in names] * len(rows), fontsize=7)
    ax.tick_params(length=0)
    if truth is not None:
        ax.set_title("true metrics (above) and fitted ones (below)", fontsize=10)
    ax.figure.colorbar(
        image, ax=ax, label="relative to the largest entry", ticks=[-1, 0, 1], shrink=0.8, pad=0.02
    )
    return ax


def _sizes(matrices: np.ndarray) -> np.ndarray:
    return np.maximum(np.linalg.norm(matrices, axis=(1, 2)), 1e-30)


def layers(result: Result, interval: float = 0.9, ax: Axes | None = None) -> Axes:
    """A (components, layers) heat map of each active component's share of a layer's or a wave's links."""
    table, labels = result.layers(interval), component_labels(result.posterior)
    if (table := table[table["component"].isin(list(labels))]).empty:
        return note(ax, "No component is active.")
    noun, components = table.columns[0], table["component"].unique()
    names = table[noun].unique()
    cells = table[["share", "share_lower", "share_upper"]].to_numpy().reshape(len(names), -1, 3)
    ax = axes(ax, 3.2 + min(0.95 * len(names), 8), 1.1 + 0.55 * len(components))
    ax.imshow(cells[..., 0].T, "Blues", vmin=0, vmax=1, aspect="auto")
    for column, of_layer in enumerate(cells if len(names) <= 2 * _ROOM else []):
        for row, (share, lower, upper) in enumerate(of_layer):
            band = "" if result.posterior.is_point or len(names) > _ROOM else f"\n{lower:.0%} to {upper:.0%}"
            shade = "white" if share > 0.55 else "black"
            ax.text(column, row, f"{share:.0%}{band}", ha="center", va="center", fontsize=8, color=shade)
    ticks = [text(name, 19) for name in names]
    ax.set_xticks(range(len(names)), ticks, fontsize=9, rotation=90 * (sum(map(len, ticks)) > 55))
    ax.set_yticks(range(len(components)), [text(labels[k], 34) for k in components], fontsize=9)
    ax.set_title(f"each component's share of a {noun}'s links", fontsize=10)
    ax.tick_params(length=0)
    return ax
