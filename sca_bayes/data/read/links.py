"""Edge lists and adjacency matrices, reduced to distinct links."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from sca_bayes.data.pairs import contains, distinct
from sca_bayes.data.read.adjacency import read_adjacency
from sca_bayes.data.read.edge_tables import check_type, graph_edges, read_answers, require_link_rows
from sca_bayes.data.read.ends import Ends
from sca_bayes.data.read.frames import plain
from sca_bayes.data.read.pair_tables import (
    PairTable,
    find_declared_endpoints,
    find_documented_endpoints,
    find_remaining_endpoints,
)
from sca_bayes.data.read.schema import Schema, add_index_columns, has_header
from sca_bayes.data.read.squares import has_ids_on_both_axes, labelled
from sca_bayes.data.ties import Ties, coverage_of
from sca_bayes.errors import DataWarning, setting, some, warn

EVERY_PAIR = 100_000  # pairs up to which the default takes them all; chains fit that many in about a minute
_PER_LINK = 10  # non-links that it samples beyond that


class Listed:
    """Pairs as the user listed them: (L, 2) `pairs` of ids, or else the cells of a `matrix` above zero.

    `answers` are those of a table's rows, if they have been read. A table's id columns are found as
    in `PairTable.read`.
    """

    def __init__(
        self,
        given: Any,
        name: str,
        two_mode: bool,
        answers: Any = None,
        columns: Any = None,
        schema: Schema | None = None,
    ) -> None:
        if hasattr(given, "adjacency"):
            raise TypeError(f"{name} is a graph: pass graph.edges(), or use PairData.from_networkx(graph).")
        self.name, self._two_mode, self.matrix = name, two_mode, None
        self.blanks = np.empty((0, 2), np.int64)  # the rows of its unobserved pairs, once it is read
        converted = graph_edges(plain(given))
        is_graph = isinstance(converted, pd.DataFrame) and not hasattr(given, "shape")
        if columns is None and _is_adjacency(converted, two_mode, schema or Schema()):
            self.matrix, given = converted, []
        elif isinstance(converted, pd.DataFrame | list):
            given = converted  # an iterator has been used up
        self.pair_table = PairTable.read(given, name, columns, schema)
        self.pairs, self.table, self._answers = self.pair_table.ids, self.pair_table.table, answers
        if (
            self.table is not None
            and name == "links"
            and columns is None
            and answers is None
            and not is_graph
        ):
            require_link_rows(self.table, self.pair_table.get_other_columns())

    @property
    def schema(self) -> Schema:
        return self.pair_table.build_schema()

    def read_unobserved(self, unobserved: Any) -> "Listed":
        """Read `unobserved`, which may have the same id columns as these links."""
        schema = Schema(self.schema.columns) if has_header(self.pair_table.columns) else None
        return Listed([] if unobserved is None else unobserved, "unobserved", self._two_mode, schema=schema)

    @property
    def ids(self) -> pd.Index | None:
        """The items of an adjacency matrix."""
        if isinstance(self.matrix, pd.DataFrame):
            rows, columns = labelled(self.matrix, self._two_mode).axes
            return rows if self._two_mode else rows.append(columns[~columns.isin(rows)])
        return None if self.matrix is None else pd.RangeIndex(np.shape(self.matrix)[0])

    def rows(self, ends: Ends, drop_unknown: bool) -> tuple[np.ndarray, int]:
        """(L, 2) rows, and how many pairs were dropped for an unknown id."""
        if self.matrix is not None:
            linked, self.blanks = read_adjacency(self.matrix, ends)
            return linked, 0
        self.pair_table.require_order(ends.space, *ends.ids)
        answers = np.ones(len(self.pairs))
        if self.table is not None and self.name == "links":
            check_type(self.table, ends.space)
            others = self.pair_table.get_other_columns()
            answers = np.asarray(read_answers(others) if self._answers is None else self._answers)
        if (is_blank := np.isnan(answers)).any():
            is_known = ends.knows(self.pairs)
            blanks, answered = (ends.locate(self.pairs[is_known & own]) for own in (is_blank, ~is_blank))
            self.blanks = blanks[~np.isin(ends.space.keys(blanks), ends.space.keys(answered))]
        listed = self.pairs if (answers == 1).all() else self.pairs[answers == 1]
        pairs = listed[ends.knows(listed)] if drop_unknown else listed
        advice = f"Check the ids in {self.name}, or drop those with " + setting("drop_unknown", True) + "."
        return ends.locate(pairs, advice), len(listed) - len(pairs)


def _is_adjacency(given: Any, two_mode: bool, schema: Schema) -> bool:
    """Two columns are pairs of ids, unless they are sparse or booleans, or zeros and ones for two modes."""
    if sp.issparse(given):
        return True
    if isinstance(given, pd.DataFrame) and find_declared_endpoints(add_index_columns(given), None, schema):
        return False
    if two_mode and _is_zeros_and_ones(given):
        return True
    if isinstance(given, pd.DataFrame):
        if find_documented_endpoints([given.index.name, given.columns.name]) or (
            given.shape[1] > 2 and has_ids_on_both_axes(given)
        ):
            return True
        if given.shape[1] == 2 and all(dtype.kind == "b" for dtype in given.dtypes):
            return True
        is_crosstab = given.index.name is not None and given.columns.name is not None
        has_ids = any(_is_non_numeric(column) for _, column in given.iloc[:, 1:].items())
        return (
            find_remaining_endpoints(given) is None
            and not has_ids
            and (two_mode or is_crosstab or given.shape[1] - len(given) in (0, 1))
        )
    if isinstance(given, list) and len(given) > 2 and all(isinstance(row, list) for row in given):
        return len(given[0]) > 2 and (two_mode or len(given[0]) == len(given))
    if not isinstance(given, np.ndarray) or given.ndim != 2:
        return False
    return given.dtype == bool or (
        2 not in given.shape and len(given) > 0 and (two_mode or len(given) == given.shape[1])
    )


def _is_non_numeric(column: pd.Series) -> bool:
    return (
        column.dtype.kind == "O"
        and column.notna().any()
        and bool(pd.to_numeric(column, errors="coerce").isna().all())
    )


def _is_zeros_and_ones(given: Any) -> bool:
    """In two rows or columns, and more of them than the four pairs of two items and two targets."""
    cells = np.asarray(given, dtype=object if isinstance(given, list) else None)
    is_narrow = 2 in cells.shape and cells.size > 8
    return is_narrow and all(isinstance(c, Real) and (c in (0, 1) or c != c) for c in cells.flat)


def read_ties(
    links: Listed,
    unobserved: Listed,
    ends: Ends,
    drop_unknown: bool,
    where: str | None = "",
    present: np.ndarray | None = None,
) -> Ties:
    """With the links alone listed. `where` names the network in a warning; None expects repeats."""
    space, linked = ends.space, _link_keys(links, ends, drop_unknown, where)
    unknown = _unobserved_keys(unobserved, links.blanks, linked, ends, drop_unknown)
    pairs = space.rows(linked)
    if present is not None:
        if len(away := distinct(pairs[~present[pairs]])):
            raise ValueError(f"{some(ends.table.ids[away])} have links, but are not in its table of items.")
        unknown = unknown[present[space.rows(unknown)].all(axis=1)]
    shares = (1 - space.shares_by_end(space.rows(unknown), present)) * (1 if present is None else present)
    ties = Ties(space, pairs, np.ones(len(pairs), np.int8), rest=1.0, unknown=unknown, present=present)
    if n_non_links(ties) == 0:
        raise ValueError("Every pair of items is linked or unobserved, so there is one class only.")
    return replace(ties, coverage=coverage_of(shares, space))


def n_non_links(ties: Ties) -> int:
    space = ties.space if ties.present is None else ties.space.among(ties.present)
    return space.count - len(ties.link_keys) - len(ties.unknown)


def non_link_rate(per_link: Any, every: list[Ties], deciding: list[Ties]) -> float:
    """The share of non-links to list in `every` network, so that the `deciding` ones have `per_link`."""
    if per_link is None:
        n_pairs = sum(len(ties.pairs) + n_non_links(ties) for ties in every)
        per_link = "all" if n_pairs <= EVERY_PAIR else _PER_LINK
    if per_link == "all":
        return 1.0
    if not (isinstance(per_link, Real) and float(per_link) > 0):
        raise ValueError(setting("non_links_per_link", per_link) + ' must be positive or "all".')
    n_links, available = sum(len(ties.pairs) for ties in deciding), sum(map(n_non_links, deciding))
    return round(min(available, max(1, float(per_link) * n_links))) / available


def with_non_links(ties: Ties, rate: float, rng: np.random.Generator) -> Ties:
    """With a uniform sample of the non-links listed after the links."""
    present = np.full(ties.space.n_items, True) if ties.present is None else ties.present
    space, places = ties.space.among(present), np.cumsum(present) - 1
    excluded = space.keys(places[ties.space.rows(distinct(np.append(ties.link_keys, ties.unknown)))])
    keys = space.sample(excluded, max(round(rate * n_non_links(ties)), 1), rng)
    pairs = np.vstack([ties.pairs, np.flatnonzero(present)[space.rows(keys)]])
    labels = np.pad(ties.labels, (0, len(keys)))
    return replace(ties, pairs=pairs, labels=labels, non_link_rate=rate, rest=float(rate < 1))


def _link_keys(links: Listed, ends: Ends, drop_unknown: bool, where: str | None) -> np.ndarray:
    """Sorted keys of the distinct links, with one warning that counts what was merged or dropped."""
    space = ends.space
    rows, unknown = links.rows(ends, drop_unknown)
    proper = rows[space.admits(rows)]
    keys = distinct(space.keys(proper))
    unordered = not (space.directed or space.two_mode)
    merged = 0 if where is None else len(proper) - len(keys)
    changes = {
        "merged {:,} reversed or repeated" if unordered else "merged {:,} repeated": merged,
        "dropped {:,} from an item to itself": len(rows) - len(proper),
        "dropped {:,} with unknown ids": unknown,
    }
    if made := [text.format(count) for text, count in changes.items() if count]:
        advice = " If links have a direction, pass " + setting("directed", True) + "."
        said = f"Links{where or ''}: {', '.join(made)}; {len(keys):,} remain."
        warn(said + advice if unordered and merged else said, DataWarning)
    if len(keys) == 0:
        raise ValueError("There are no links between two different items." + " Leave it out." * (where != ""))
    return keys


def _unobserved_keys(
    unobserved: Listed, blanks: np.ndarray, linked: np.ndarray, ends: Ends, drop_unknown: bool
) -> np.ndarray:
    rows = np.concatenate([unobserved.rows(ends, drop_unknown)[0], blanks])
    keys = distinct(ends.space.keys(rows[ends.space.admits(rows)]))
    if len(both := keys[contains(linked, keys)]):
        raise ValueError(
            f"{len(both):,} pairs are both in links and in unobserved, such as "
            f"({some(ends.pair_ids(ends.space.rows(both[:1]))[0])}). Take each out of one."
        )
    return keys
