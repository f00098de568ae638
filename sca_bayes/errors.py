"""The package's warnings and errors, and the checks on arguments that every layer shares."""

import inspect
import math
import shlex
import warnings
from collections.abc import Collection
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from sca_bayes.memory import get_memory_limit as get_memory_limit

_PACKAGE = str(Path(__file__).parent)
_FLAGS = {"n_components": "components", "non_links_per_link": "non-links", "n": "top", "ids": "id"}


class DataWarning(UserWarning):
    """The input was usable after a change, which the message describes."""


class FitWarning(UserWarning):
    """A fit or a simulation finished, but should not be trusted as it is."""


class TooLargeError(ValueError):
    """A request was refused before it started. The message gives its size and an alternative."""


class Message(str):
    """Text with a second wording for the command, which names its flags. Joining with + keeps both."""

    with_flags: str

    def __new__(cls, text: str, with_flags: str = "") -> "Message":  # pickle passes the text alone
        message = super().__new__(cls, text)
        message.with_flags = with_flags
        return message

    def __add__(self, other: str) -> "Message":
        return Message(f"{self}{other}", self.with_flags + getattr(other, "with_flags", other))

    def __radd__(self, other: str) -> "Message":
        return Message(f"{other}{self}", other + self.with_flags)


def setting(name: str, value: Any = None, text: str | None = None) -> Message:
    """`name=value` in a message, or `text` where Python says it otherwise."""
    flag = "--" + _FLAGS.get(name, name.replace("_", "-"))
    if value is None:
        return Message(text or f"{name}=", flag)
    shown = f'"{value}"' if isinstance(value, str) else repr(value)
    return Message(text or f"{name}={shown}", flag if value is True else f"{flag} {shlex.quote(str(value))}")


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the first line outside the package, which is the one that the user can change."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def require_memory(n_bytes: float, request: str, alternative: str) -> None:
    """Raise TooLargeError if `n_bytes` exceeds half of `get_memory_limit()`."""
    limit = get_memory_limit()
    if n_bytes > limit / 2:
        raise TooLargeError(
            f"{request} would take about {format_bytes(n_bytes)}, which is over half of the "
            f"{format_bytes(limit)} of memory that this process may use. " + alternative
        )


def format_bytes(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:,.0f} MB"


def require_count(name: str, value: Any, minimum: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        fault = f" must be a whole number of at least {minimum}, not {value!r}."
        raise ValueError(setting(name, text=name) + fault)


def require_number(
    name: str, value: Any, low: float = 0.0, high: float = math.inf, closed: bool = False
) -> None:
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if not (low < float(value) < high or (closed and value in (low, high))):
        raise ValueError(f"{name} must lie between {low:g} and {high:g}, not {value!r}.")


def require_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def some(values: Any, limit: int = 5) -> str:
    """The first few values, for a message."""
    shown = [repr(value.item() if hasattr(value, "item") else value) for value in list(values[:limit])]
    return ", ".join(shown) + (f" and {len(values) - limit:,} more" if len(values) > limit else "")
