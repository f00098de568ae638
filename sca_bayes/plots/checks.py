"""Pictures that judge a fit, or several side by side."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from sca_bayes.analyse.scores import calibration_table, labels_for, of_every_answer
from sca_bayes.data.pair_data import PairData
from sca_bayes.errors import require_count
from sca_bayes.observations.link import among_kept
from sca_bayes.plots.effects import clearest, per_standard_deviation
from sca_bayes.plots.style import GREY, MARKERS, axes, brief, colour, note, text
from sca_bayes.predict.question import ask
from sca_bayes.result import Result

_FAR = 3.0  # half-widths of the simulated range, beyond which a point is drawn at the edge
_HIGHER = ["accuracy", "auc", "average_precision", "average_precision_all", "r2"]
_LOWER = ["log_loss", "calibration_error", "rmse", "mean_absolute_error"]
_BETTER = dict.fromkeys(_HIGHER, " (higher is better)") | dict.fromkeys(_LOWER, " (lower is better)")


def calibration(
    result: Result, test: PairData, bins: int = 10, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """The fraction of links among P held-out pairs against their predicted probability, with 90% error bars.

    For counts, ratings and levels, it is the mean value against the predicted mean, in bins of equal size.
    Call it again with the same axes and another `label` to overlay a fit.
    """
    observation, labels = result.posterior.observation, labels_for(result.posterior, test)
    predicted, ax = result.predict(test)[observation.mean_name].to_numpy(), axes(ax, 4.4, 4.2)
    if is_choice := result.posterior.rows.choice is not None:  # every possible answer counts, given or not
        predicted = of_every_answer(result.posterior, ask(result.posterior, test), predicted).ravel()
        labels = np.arange(len(predicted)) < len(test)
    if observation.is_binary or is_choice:
        table = calibration_table(among_kept(predicted, test.non_link_rate), labels, bins)
        smoothed = (table["observed"] * table["pairs"] + 1) / (table["pairs"] + 2)
        error = np.sqrt(smoothed * (1 - smoothed) / table["pairs"])
        ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        ax.set(xlabel="predicted probability", ylabel="fraction chosen" if is_choice else "fraction linked")
    else:
        pairs = pd.DataFrame({"predicted": predicted, "observed": observation.values(labels)})
        groups = pairs.groupby((pairs["predicted"].rank(method="min") - 1) * bins // len(pairs))
        table, error = groups.mean(), groups["observed"].sem().fillna(0)
        ax.set(xlabel="predicted mean", ylabel="observed mean")
    ax.axline((table["predicted"].mean(),) * 2, slope=1, color=GREY, linewidth=1, zorder=0)
    style: dict[str, Any] = {"color": colour(len(ax.containers)), "label": label and text(label)}
    ax.errorbar(table["predicted"], table["observed"], 1.645 * error, marker="o", **style)
    if label:
        ax.legend(frameon=False)
    return ax


def goodness_of_fit(checks: Result | pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Each observed statistic against the range of the simulated ones, with each row on its own scale.

    Args:
        checks: the (statistics, 4) table of `Result.goodness_of_fit`, or a fit to make it from.
    """
    table = checks.goodness_of_fit() if isinstance(checks, Result) else checks
    ax = axes(ax, 6.5, 0.9 + 0.3 * len(table))
    ax.axvspan(-1, 1, color=colour(4), alpha=0.25, linewidth=0)
    for row, (observed, lower, upper) in enumerate(table[["observed", "lower", "upper"]].to_numpy()):
        if np.isnan(observed + lower):
            ax.text(0, row, "not judged", ha="center", va="center", color="0.4", fontsize=9)
            continue
        place = np.clip((2 * observed - lower - upper) / max(upper - lower, 1e-12), -_FAR, _FAR)
        marker = {-_FAR: "<", _FAR: ">"}.get(place, "o")
        ax.scatter(place, row, color=colour(0 if lower <= observed <= upper else 1), marker=marker, zorder=3)
        ax.text(_FAR + 0.4, row, f"{brief(lower)} to {brief(upper)}", va="center", fontsize=9, color="0.4")
    ticks = [f"{text(name)}: {brief(value)}" for name, value in table["observed"].items()]
    ax.set_yticks(range(len(table)), ticks, fontsize=9)
    ax.set_xticks(
        [-2.1, 0, 2.1], ["observed\nis lower", "simulated\nrange", "observed\nis higher"], fontsize=9
    )
    ax.set(xlim=(-_FAR - 0.3, _FAR + 0.3), ylim=(len(table) - 0.4, -0.6))
    ax.tick_params(length=0)
    ax.grid(axis="y", color="0.92")
    return ax


def convergence(result: Result, ax: Axes | None = None) -> Axes:
    """The (iterations,) objective of EM, MAP or SVI, or the (chain, draw) log density of chains."""
    ax, posterior, history = axes(ax, 6.0, 3.0), result.posterior, result.history
    if "lp" in posterior.sample_stats:
        for chain, trace in enumerate(posterior.sample_stats["lp"]):
            ax.plot(trace, color=colour(chain), linewidth=0.6, alpha=0.8, label=f"chain {chain}")
        ax.set(xlabel="draw", ylabel="log density")
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    elif posterior.is_point:
        ax.plot(history, color=colour(0))
        ax.set(xlabel="iteration after the start", ylabel="log joint")
    else:
        ax.plot(history, color=GREY, linewidth=0.5, label="each step")
        ax.plot(
            pd.Series(history).rolling(50, center=True, min_periods=1).mean(),
            color=colour(0),
            label="mean of 50",
        )
        ax.set(xlabel="step after the start", ylabel="ELBO")
        ax.legend(loc="lower right", frameon=False, fontsize=9)
    return ax


def prior_predictive(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Each observed statistic against the range that the prior expects, as `goodness_of_fit` draws it.

    Args:
        table: the (draws, statistics) table of `SCA.prior_predictive`. A range holds 90% of the draws.
    """
    observed = pd.Series({"density": table["observed"].iloc[0]} | table.attrs.get("observed", {}))
    ranges = table[observed.index.intersection(table.columns)].quantile([0.05, 0.95]).T
    return goodness_of_fit(ranges.set_axis(["lower", "upper"], axis=1).assign(observed=observed), ax)


def comparison(table: pd.DataFrame, score: str = "log_loss", ax: Axes | None = None) -> Axes:
    """One score of each fit, and the time it took, from the table of `compare` or `cross_validate`.

    Where the table has them, bars span two standard errors of the difference from the best model.
    """
    if score not in table:
        raise ValueError(f"There is no score {score!r}; the table has {', '.join(table.columns)}.")
    ax, rows, label = axes(ax, 6.0, 1.0 + 0.4 * len(table)), range(len(table)), score.replace("_", " ")
    ax.scatter(table[score], rows, color=colour(0), zorder=3)
    if (error := table.get(f"{score}_difference_se")) is not None:
        ax.hlines(rows, table[score] - 2 * error, table[score] + 2 * error, color=colour(0))
        ax.axvline((table[score] - table[f"{score}_difference"]).iloc[0], color=GREY, linewidth=1, zorder=0)
    for row, value in enumerate(table[score]):
        ax.annotate(
            f"{value:.3f}", (value, row), xytext=(0, 5), textcoords="offset points", ha="center", fontsize=9
        )
    ax.set_yticks(rows, [f"{text(name)} ({seconds:.0f} s)" for name, seconds in table["seconds"].items()])
    bars = "" if error is None else "\n± 2 standard errors of the difference"
    ax.set(ylim=(len(table) - 0.5, -0.7), xlabel=label + _BETTER.get(score, "") + bars)
    ax.margins(x=0.15)
    ax.grid(axis="y", color="0.92")
    return ax


def error_against_time(table: pd.DataFrame, error: str = "mean_error", ax: Axes | None = None) -> Axes:
    """How far each fit is from the reference, against the seconds that it took. Lower left is best.

    Args:
        table: the (fits, 14) table of `compare(..., reference=...)`.
        error: its column to show, such as "coefficient_error" or "sd_ratio".
    """
    if error not in table:
        raise ValueError(
            f"The table has no column {error!r}; make it with compare(fits, test, reference=...)."
        )
    ax, reference, is_ratio = axes(ax, 6.5, 3.8), table.attrs.get("reference"), error.endswith("ratio")
    for number, (name, row) in enumerate(table.iterrows()):
        if name == reference:
            ax.axvline(row["seconds"], color=GREY, linestyle="--", label=f"{text(name)} (reference)")
        elif np.isfinite(row[error]):
            style: dict[str, Any] = {"color": colour(number), "marker": MARKERS[number % len(MARKERS)]}
            ax.scatter(row["seconds"], row[error], 45, label=text(name), zorder=3, **style)
    if is_ratio:
        ax.axhline(1, color=GREY, linewidth=1, zorder=0)
    unit = "" if is_ratio else ", in the reference's sds"
    ax.set(xscale="log", xlabel="seconds", ylabel=error.replace("_", " ") + unit, ylim=(0, None))
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    return ax


def intervals(
    results: Mapping[str, Result],
    pairs: Any = None,
    interval: float = 0.9,
    top: int = 10,
    ax: Axes | None = None,
    *,
    layer: Any = None,
) -> Axes:
    """Several fits' intervals side by side: for coefficients per standard deviation, or for (P, 2) `pairs`.

    Args:
        top: how many to show, of the first pairs or of the coefficients that are clearest in the last fit.
    """
    require_count("top", top)
    tables = {name: _estimates(result, pairs, interval, layer) for name, result in results.items()}
    last = list(tables.values())[-1]
    if not len(shown := (clearest(last, top) if pairs is None else last.head(top)).index):
        return note(ax, "There is nothing to show.")
    ax = axes(ax, 7.5, 1.0 + len(shown) * (0.15 + 0.09 * len(tables)))
    for number, (name, table) in enumerate(tables.items()):
        own, rows = table.reindex(shown), np.arange(len(shown)) + 0.8 * ((number + 0.5) / len(tables) - 0.5)
        ax.hlines(rows, own["lower"], own["upper"], colour(number), linewidth=1.5)
        ax.scatter(
            own["mean"], rows, 14, colour(number), marker=MARKERS[number % len(MARKERS)], label=text(name)
        )
    for row in range(0, len(shown), 2):
        ax.axhspan(row - 0.5, row + 0.5, color="0.96", zorder=0)
    ax.set_yticks(range(len(shown)), map(text, shown), fontsize=9)
    what = "coefficient per standard deviation" if pairs is None else "prediction"
    ax.set(ylim=(len(shown) - 0.5, -0.5), xlabel=f"{what}, with {interval:.0%} interval")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    return ax


def _estimates(result: Result, pairs: Any, interval: float, layer: Any) -> pd.DataFrame:
    """Mean, sd, lower and upper, indexed by label."""
    if pairs is None:
        table = per_standard_deviation(result, interval, layer)
    else:
        table = result.predict(pairs, interval=interval, layer=layer).rename(columns={"probability": "mean"})
    names = table.filter(["layer", "wave", "term", "name", "source", "target"]).astype(str)
    table.index = pd.Index([(": " if pairs is None else " – ").join(row) for row in names.to_numpy()])
    return table[~table.index.duplicated()]
