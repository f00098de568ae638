"""Why items link: what each reason uses, and what made one pair likely."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy.special import expit

from sca_bayes.analyse.display import doubt_about
from sca_bayes.analyse.pairs import component_labels
from sca_bayes.errors import require_count
from sca_bayes.plots.style import GREY, MARKERS, axes, brief, colour, note, text
from sca_bayes.result import Result


def relevance(result: Result, interval: float = 0.9, top: int = 20, ax: Axes | None = None) -> Axes:
    """Each column's relevance to each reason, as `Result.relevance` has it. A hollow point does not matter.

    Args:
        top: of more columns than this, the most relevant are shown.
    """
    require_count("top", top)
    if (table := result.relevance(interval)).empty:
        return note(
            ax,
            "No component is a clear reason."
            if not result.posterior.active().any()
            else "There are no columns.",
        )
    best = table.loc[table["mean"].abs().groupby(table["column"]).idxmax()]
    best = best.loc[best["mean"].abs().nlargest(top).index]
    best = best.assign(place=best["component"].where(best["matters"] > 0.5))
    names = pd.Index(best.sort_values(["place", "mean"], ascending=[True, False])["column"])
    components, labels, handles = result.components().query("active"), component_labels(result.posterior), []
    noun = "choices" if result.posterior.rows.choice else "links"
    ax = axes(ax, 8.0, 1.0 + len(names) * (0.2 + 0.06 * len(components)))
    for place, (k, own) in enumerate(table[table["column"].isin(names)].groupby("component")):
        y = names.get_indexer(own["column"]) + 0.7 * ((place + 0.5) / len(components) - 0.5)
        shade, marker = colour(k), MARKERS[k % len(MARKERS)]
        ax.hlines(y, own["lower"], own["upper"], shade, linewidth=2)
        fills = np.where(own["matters"] > 0.5, shade, "white")
        ax.scatter(own["mean"], y, 26, marker=marker, facecolors=fills, edgecolors=shade, zorder=3)
        doubt = f"; {doubt_about(result.posterior)}" * (not components["stable"].fillna(True)[k])
        label = f"{text(labels[k], 36)}\n{components['share'][k]:.0%} of {noun}{doubt}"
        handles.append(Line2D([], [], color=shade, marker=marker, label=label))
    for row in range(0, len(names), 2):
        ax.axhspan(row - 0.5, row + 0.5, color="0.96", zorder=0)
    ax.set_yticks(range(len(names)), map(text, names), fontsize=9)
    band = "" if result.posterior.is_point else f", with {interval:.0%} interval"
    ax.set(ylim=(len(names) - 0.5, -0.5), xlabel=f"relevance: the part of pairs that it rules out{band}")
    ax.set_xlim(
        min(ax.get_xlim()[0], -0.03), 1 if table["upper"].fillna(table["mean"]).max() > 0.25 else None
    )
    ax.legend(
        handles=handles, title="reason", loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9
    )
    return ax


def evidence(
    result: Result,
    pair: Any,
    features: Any = None,
    top: int = 12,
    ax: Axes | None = None,
    *,
    targets: Any = None,
    covariates: Any = None,
    layer: Any = None,
) -> Axes:
    """A waterfall of `Result.evidence`, from a random pair's log odds to this pair's.

    Args:
        pair: two ids. `features`, `targets`, `covariates` and `layer` are as for `predict`.
        top: of more parts than this, the smallest are drawn as one.
    """
    require_count("top", top)
    pairs = [tuple(pair)] if np.ndim(pair) == 1 else pair
    table = result.evidence(pairs, features, targets=targets, covariates=covariates, layer=layer)
    if (count := (table["kind"] == "baseline").sum()) != 1:
        raise ValueError(f"pair must be the two ids of one pair, not {count} pairs.")
    start, parts = table["log_odds"].iloc[0], table.iloc[1:]
    largest = parts["log_odds"].abs().nlargest(top + (len(parts) == top + 1)).index
    shown = parts.loc[largest].sort_values("log_odds", ascending=False)
    names = [text(c, 24) + f" ({text(v, 30)})" * bool(v) for c, v in zip(shown["column"], shown["values"])]
    changes = shown["log_odds"].tolist()
    if len(rest := parts.drop(shown.index)):
        names, changes = [*names, f"{len(rest)} smaller parts"], [*changes, rest["log_odds"].sum()]

    ends, rows = start + np.cumsum([0, *changes]), np.arange(1, len(changes) + 1)
    ax = axes(ax, 7.5, 1.6 + 0.27 * len(changes))
    bars = ax.barh(rows, changes, 0.7, ends[:-1], color=[colour(2 if x > 0 else 1) for x in changes])
    ax.bar_label(bars, [f"{x:+.2f}".replace("-", "−") for x in changes], padding=3, fontsize=8)
    ax.vlines(ends, np.arange(len(ends)), np.arange(len(ends)) + 1, GREY, linewidth=1, zorder=0)
    observation = result.posterior.observation
    for y, end in [(0, ends[0]), (len(ends), ends[-1])]:
        value = f"chance {expit(end):.2g}" if observation.shifts_odds else f"mean {brief(np.exp(end))}"
        ax.scatter(end, y, color=colour(0), zorder=3)
        ax.annotate(value, (end, y), (7, 0), textcoords="offset points", va="center", fontsize=9)
    ax.set_yticks(range(len(ends) + 1), ["a random pair", *names, "this pair"], fontsize=9)
    margin, arrow = 0.25 * max(np.ptp(ends), 0.5), " → " if result.posterior.items.space.directed else " – "
    ax.set(xlim=(ends.min() - margin / 2, ends.max() + margin), ylim=(len(ends) + 0.6, -0.6))
    behind = "" if observation.is_binary else " of the chance behind the value"
    ax.set_xlabel(f"log odds{behind}" if observation.shifts_odds else "log of the expected count")
    ax.set_title(arrow.join(text(table[end].iloc[0], 30) for end in ("source", "target")), fontsize=10)
    return ax
