"""What the terms add to the log odds."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from sca_bayes.analyse.effects import append_units, clearest, coefficient_draws
from sca_bayes.errors import require_count
from sca_bayes.plots.style import GREY, axes, colour, note, text
from sca_bayes.posterior.intervals import summarise
from sca_bayes.result import Result


def effects(
    result: Result, interval: float = 0.9, top: int = 30, ax: Axes | None = None, *, layer: Any = None
) -> Axes:
    """The terms' coefficients and intervals, per standard deviation of each column so that they compare.

    A hollow point's interval holds zero. Of more than `top`, the clearest are shown. `Result.effects` has
    the same coefficients in the user's units.
    """
    table = per_standard_deviation(result, interval, layer)
    unit = "log rate" if "rate_ratio" in table else "log odds"
    return _forest(table, ["mean", "lower", "upper"], 0, f"{unit} per standard deviation", interval, top, ax)


def per_standard_deviation(result: Result, interval: float, layer: Any) -> pd.DataFrame:
    group = None if layer is None else result.posterior.group(layer)
    labels, values = coefficient_draws(result.posterior, group, per_sd=True)
    return result.effects(interval, layer=layer).head(len(labels)).assign(**summarise(values, interval))


def odds_ratios(
    effects: Result | pd.DataFrame,
    interval: float = 0.9,
    top: int = 30,
    ax: Axes | None = None,
    *,
    layer: Any = None,
) -> Axes:
    """A forest plot of odds ratios, or rate ratios, per unit or doubling of a column. A hollow one holds 1.

    Args:
        effects: a fit, or the (T, 10) rows of its `effects(interval)` that you want to show.
        top: of more than this, the clearest are shown.
    """
    table = effects.effects(interval, layer=layer) if isinstance(effects, Result) else effects
    ratio = "rate_ratio" if "rate_ratio" in table else "odds_ratio"
    table, label = table[table["term"] != "Shift"].dropna(subset=ratio), ratio.replace("_", " ") + " per unit"
    table = table.assign(name=append_units(table))
    ax = _forest(table, [ratio, "ratio_lower", "ratio_upper"], 1, label, interval, top, ax)
    if len(table):
        ax.set_xscale("log")
        decades = np.ptp(np.log10(ax.get_xlim()))
        if decades < 4:
            ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades > 0.8 else "all"))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(NullFormatter())
    return ax


def _forest(
    table: pd.DataFrame,
    columns: list[str],
    null: float,
    label: str,
    interval: float,
    top: int,
    ax: Axes | None,
) -> Axes:
    require_count("top", top)
    if table.empty:
        return note(ax, "The model has no such coefficients.")
    title, table = f"the clearest {top} of {len(table)}" if len(table) > top else None, clearest(table, top)
    ax, (mean, lower, upper) = axes(ax, 7.0, 1.0 + 0.24 * len(table)), table[columns].to_numpy().T
    ax.axvline(null, color=GREY, linewidth=1, zorder=0)
    for number, term in enumerate(table["term"].unique()):
        rows, shade = np.flatnonzero(table["term"] == term), colour(number)
        fills = np.where((lower[rows] < null) & (upper[rows] > null), "white", shade)
        ax.hlines(rows, lower[rows], upper[rows], shade, linewidth=2, label=text(term))
        ax.scatter(mean[rows], rows, facecolors=fills, edgecolors=shade, zorder=3)
    names = [text(name) for name in table["name"]]
    if "layer" in table:
        names = [f"{name} → {text(layer, 16)}" for name, layer in zip(names, table["layer"])]
    ax.set_yticks(range(len(table)), names, fontsize=9)
    band = "" if np.isnan(lower).all() else f", with {interval:.0%} interval"
    ax.set(ylim=(len(table) - 0.4, -0.6), xlabel=label + band)
    ax.legend(title=title, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    return ax


def curve(
    result: Result, name: str, interval: float = 0.9, ax: Axes | None = None, *, layer: Any = None
) -> Axes:
    """The (values, 4) table of `Result.curve`: the log odds along a covariate or trait, with its interval."""
    table, ax = result.curve(name, interval, layer=layer), axes(ax, 5.0, 3.2)
    ax.axhline(0, color=GREY, linewidth=1, zorder=0)
    ax.fill_between(table["value"], table["lower"], table["upper"], color=colour(4), alpha=0.5, linewidth=0)
    ax.plot(table["value"], table["mean"], color=colour(0))
    unit = "log rate" if result.posterior.observation.ratio_name == "rate_ratio" else "log odds"
    ax.set(
        xlabel=text(name),
        xscale="log" if table.attrs["is_logarithmic"] else "linear",
        ylabel=unit + ("" if result.posterior.is_point else f", with {interval:.0%} interval"),
    )
    return ax
