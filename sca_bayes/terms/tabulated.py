"""Saving terms without their code."""

from typing import Any

import numpy as np

from sca_bayes.errors import FitWarning, warn
from sca_bayes.terms.base import Term
from sca_bayes.terms.checks import raw_columns
from sca_bayes.terms.pairs import Pairs

_LARGEST_TABLE = 25_000_000  # numbers
_AT_ONCE = 2**18


class Tabulated(Term):
    """A user's term in a loaded fit: its columns for every pair of the fit's items, in order of rank."""

    def __init__(self, name: str, uses_graph: bool, names: list[str], table: np.ndarray | None) -> None:
        self._name, self.uses_graph, self._names, self.table = name, uses_graph, names, table

    @property
    def name(self) -> str:
        return self._name

    def columns(self, pairs: Pairs) -> dict[str, Any]:
        rows, space = pairs.rows, pairs.ties.space
        if self.table is None or (rows < 0).any() or (pairs.items.is_altered and not self.uses_graph):
            which = "so many pairs or waves" if self.table is None else "a contrast or for new items"
            raise ValueError(
                f"A saved fit cannot hold the values of your term {self.name} for {which}. "
                f"Load it with the term: sca.load(path, terms=[{self.name}(...)])."
            )
        return dict(zip(self._names, self.table[space.ranks(space.keys(rows))].T))


def to_saved(
    term: Term, names: list[str], pairs: Pairs, features_change: bool
) -> tuple[dict[str, Any], np.ndarray | None]:
    """Settings for JSON and, for a user's term, a table. `pairs` are any of the term's group."""
    if term.is_built_in and not isinstance(term, Tabulated):
        return {"name": term.name, "class": type(term).__name__, "settings": term.saved_settings()}, None
    settings = {
        "name": term.name,
        "uses_graph": bool(term.uses_graph),
        "links_in_pattern": int(term.links_in_pattern),
        "is_quoted": bool(term.is_quoted),
    }
    space = pairs.ties.space
    if isinstance(term, Tabulated) or not names:
        return settings, getattr(term, "table", None)
    by_wave = pairs.groups.in_time and (term.uses_graph or features_change)
    if by_wave or space.count * len(names) > _LARGEST_TABLE:
        warn(
            f"There are too many {'waves' if by_wave else 'pairs'} to save the values of your term "
            f"{term.name}. To predict from the saved fit, load it with the term: "
            f"sca.load(path, terms=[{term.name}(...)]).",
            FitWarning,
        )
        return settings, None
    pieces = []
    for start in range(0, space.count, _AT_ONCE):
        rows = space.rows(space.keys_by_rank(np.arange(start, min(start + _AT_ONCE, space.count))))
        asked = pairs.others(rows).take(slice(None), pairs.read.graph if term.uses_graph else None)
        found = raw_columns(term, asked, names, exactly=False)
        pieces.append(np.column_stack([found[name] for name in names]))
    return settings, np.concatenate(pieces)


def from_saved(settings: dict[str, Any], names: list[str], table: np.ndarray | None, classes: Any) -> Term:
    if "settings" in settings:
        return classes[settings["class"]](**settings["settings"])
    term = Tabulated(settings["name"], settings["uses_graph"], names, table)
    term.links_in_pattern, term.is_quoted = settings["links_in_pattern"], settings["is_quoted"]
    return term
