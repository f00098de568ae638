"""Pictures of pairs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from sklearn.manifold import TSNE

from sca_bayes.analyse.pairs import component_labels, reasons_of
from sca_bayes.plots.style import GREY, MARKERS, axes, colour, note, text
from sca_bayes.predict import evaluation
from sca_bayes.predict.question import ask
from sca_bayes.result import Result


def links(
    result: Result,
    pairs: Any = None,
    features: Any = None,
    interval: float = 0.9,
    names: Mapping[Any, str] | None = None,
    ax: Axes | None = None,
    *,
    targets: Any = None,
    covariates: Any = None,
    layer: Any = None,
) -> Axes:
    """Each pair's probability, or expected value, and interval, coloured by its likeliest reason.

    Args:
        pairs: (P, 2) ids; by default the 15 likeliest missing links. `features`, `targets`,
            `covariates` and `layer` are as for `predict`.
        names: what to call the items, by id.
    """
    if pairs is None:
        pairs = result.top_links(
            15, None, features, interval, targets=targets, covariates=covariates, layer=layer
        )
    asked = ask(result.posterior, pairs, features, targets, covariates, layer).picked
    table = evaluation.summary(result.posterior, asked, interval)
    if table.empty:
        return note(ax, "There are no pairs to show.")
    observation, space = result.posterior.observation.of_pairs, result.posterior.items.space
    labels = component_labels(result.posterior)
    reasons = reasons_of(result.posterior, asked)[list(labels)].idxmax(axis=1)
    ax = axes(ax, 8.0, 1.2 + 0.26 * len(table))
    for reason, label in labels.items():
        if len(rows := np.flatnonzero(reasons == reason)):
            shade, marker = (
                (GREY, "o") if reason == "leak" else (colour(reason), MARKERS[reason % len(MARKERS)])
            )
            ax.hlines(rows, table["lower"].iloc[rows], table["upper"].iloc[rows], color=shade, linewidth=2)
            ax.scatter(
                table[observation.mean_name].iloc[rows],
                rows,
                color=shade,
                marker=marker,
                label=text(label),
                zorder=3,
            )
    call = {} if names is None else dict(names)
    ticks = [
        (" → " if space.directed else " – ").join(text(call.get(item, item), 28) for item in pair)
        for pair in zip(table["source"], table["target"])
    ]
    if asked.level_names is not None:
        ticks = [f"{tick} ({text(name, 16)})" for tick, name in zip(ticks, asked.level_names)]
    ax.set_yticks(range(len(table)), ticks, fontsize=9)
    band = f" and {interval:.0%} interval" if table["lower"].notna().any() else ""
    ax.set(ylim=(len(table) - 0.4, -0.6), xlabel=f"expected value{band}")
    if observation.is_binary:
        ax.set(xlim=(-0.02, 1.02), xlabel=f"link probability{band}")
    ax.grid(axis="x", color="0.92")
    ax.legend(title="likeliest reason", loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    return ax


def link_embedding(
    result: Result,
    pairs: Any,
    groups: Any = None,
    features: Any = None,
    seed: int = 0,
    ax: Axes | None = None,
    *,
    targets: Any = None,
    covariates: Any = None,
    layer: Any = None,
) -> Axes:
    """A t-SNE map of links by their (P, K + 1) reasons, so that links with the same causes lie together.

    Args:
        pairs: (P, 2) ids of links; a few thousand at most. `features`, `targets`, `covariates` and `layer`
            are as for `predict`.
        groups: (P,) labels to colour by; by default the likeliest reason.
    """
    if not result.posterior.draws.n_components:
        return note(ax, "The model has no components.")
    reasons = result.explain(pairs, features, targets=targets, covariates=covariates, layer=layer)
    labels = component_labels(result.posterior)
    groups = np.asarray(reasons[list(labels)].idxmax(axis=1).map(labels) if groups is None else groups)
    if len(reasons) < 3 or groups.shape != (len(reasons),):
        raise ValueError(
            f"Expected three or more pairs and a group for each, not {len(reasons)} and {len(groups)}."
        )
    perplexity = min(50, (len(reasons) - 1) / 3)
    points = TSNE(perplexity=perplexity, random_state=seed).fit_transform(reasons.to_numpy())
    ax, handles = axes(ax, 7.0, 5.0), []
    for number, group in enumerate(pd.Series(groups).value_counts().index):
        style: dict[str, Any] = {"color": colour(number), "marker": MARKERS[number % len(MARKERS)]}
        x, y = points[groups == group].T
        ax.scatter(x, y, s=10, linewidths=0, alpha=0.8, **style)
        handles.append(Line2D([], [], linestyle="", label=text(group), **style))
    ax.set(xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2")
    ax.legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    return ax
