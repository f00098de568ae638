"""Colours, labels and axes that all plots share."""

from typing import Any

from matplotlib.axes import Axes

# Paul Tol's muted scheme, which readers with any common colour blindness can tell apart.
_COLOURS = ["#332288", "#CC6677", "#44AA99", "#DDCC77", "#88CCEE", "#882255", "#117733", "#999933", "#AA4499"]
GREY = "#BBBBBB"
MARKERS = "os^Dv<>PX"


def colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


def text(value: Any, width: int = 40) -> str:
    """A user's name as a label: shortened, and never read as mathematics or hidden from a legend."""
    label = str(value)
    label = label if len(label) <= width else label[: width - 1] + "…"
    return (" " if label.startswith("_") else "") + label.replace("$", r"\$")


def brief(value: float) -> str:
    """A number of any size, to about three figures."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def axes(ax: Axes | None, width: float = 6.0, height: float = 4.0) -> Axes:
    if ax is None:
        from matplotlib import pyplot  # a caller who brings axes may be doing without it

        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def note(ax: Axes | None, message: str) -> Axes:
    """In place of a picture that this fit has nothing for."""
    ax = axes(ax, 6.0, 0.8)
    ax.text(0.5, 0.5, message, transform=ax.transAxes, ha="center", va="center")
    ax.set_axis_off()
    return ax
