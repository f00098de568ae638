"""Who uses which reason."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from sca_bayes.analyse.pairs import component_labels
from sca_bayes.data.pairs import spaced
from sca_bayes.errors import require_count
from sca_bayes.plots.style import MARKERS, axes, colour, note, text
from sca_bayes.result import Result


def raters(result: Result, interval: float = 0.9, top: int = 40, ax: Axes | None = None) -> Axes:
    """Each of R raters' use of each reason, as `Result.raters` has it, in order of their use of the first.

    Args:
        top: of more raters than this, so many are shown, evenly spread over that order.
    """
    require_count("top", top)
    table, labels = result.raters(interval), component_labels(result.posterior)
    if (count := table["component"].nunique()) < 2:
        return note(
            ax, "There is one reason, so everyone uses it." if count else "No component is a clear reason."
        )
    order = np.argsort(-table["mean"].to_numpy()[::count], kind="stable")
    shown, handles = spaced(order, top), []
    ax = axes(ax, 8.0, 1.2 + len(shown) * (0.1 + 0.035 * count))
    for place, (k, own) in enumerate(table.groupby("component")):
        own, y = own.iloc[shown], np.arange(len(shown)) + 0.7 * ((place + 0.5) / count - 0.5)
        style: dict[str, Any] = {"color": colour(k), "marker": MARKERS[k % len(MARKERS)]}
        ax.hlines(y, own["lower"], own["upper"], colour(k), linewidth=1.5, alpha=0.6)
        ax.scatter(own["mean"], y, 16, zorder=3, **style)
        handles.append(Line2D([], [], label=text(labels[k], 36), **style))
    for row in range(0, len(shown), 2):
        ax.axhspan(row - 0.5, row + 0.5, color="0.96", zorder=0)
    ax.set_yticks(range(len(shown)), (text(name, 20) for name in own["rater"]), fontsize=8)
    band = "" if result.posterior.is_point else f", with {interval:.0%} interval"
    who = "rater" if len(shown) == len(order) else f"{len(shown)} of {len(order):,} raters"
    ax.set(xlim=(-0.02, 1.02), ylim=(len(shown) - 0.5, -0.5), xlabel=f"use of the reason{band}", ylabel=who)
    ax.legend(
        handles=handles, title="reason", loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9
    )
    return ax
