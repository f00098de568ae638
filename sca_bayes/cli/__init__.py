"""The `sca-bayes` command. Nothing heavy is imported until the arguments have been read."""

import io
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from sca_bayes.cli.arguments import parse


def with_flags(problem: Any) -> str:
    """An error or a warning, with flags in place of the settings that it is about."""
    return getattr(problem.args[0] if problem.args else None, "with_flags", str(problem))


def _say(kind: str, problem: Any, said: set[str]) -> None:
    """Each message once: new items are read again for their reasons, and would warn twice."""
    text = with_flags(problem).partition("Trace Shapes:")[0]  # Pyro appends these to any error in a model
    if text not in said:
        said.add(text)
        print(f"sca-bayes: {kind}: {' '.join(text.split())}", file=sys.stderr)


@contextmanager
def _utf8_output() -> Iterator[None]:
    """On Windows, redirected output is otherwise in a code page that lacks most letters."""
    stream = sys.stdout
    if not isinstance(stream, io.TextIOWrapper):
        yield
        return
    encoding, errors = stream.encoding, stream.errors
    stream.reconfigure(encoding="utf-8", errors=errors)
    try:
        yield
    finally:
        stream.reconfigure(encoding=encoding, errors=errors)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    options, say = parse(arguments), partial(_say, said=set())
    try:
        with _utf8_output(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say("warning", message)
            from sca_bayes.cli import commands

            getattr(commands, options.command)(options)
    except BrokenPipeError:
        return 141
    except (ValueError, OSError, FloatingPointError, ImportError) as error:
        say("error", error)
        return 1
    except MemoryError:
        say("error", MemoryError("out of memory"))
        return 1
    except KeyboardInterrupt:
        say("error", KeyboardInterrupt("interrupted"))
        return 130
    return 0
