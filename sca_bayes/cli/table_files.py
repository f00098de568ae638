"""A file with a header: a table of items, or a matrix."""

from argparse import Namespace
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from sca_bayes.cli import formats
from sca_bayes.cli.graph_files import read_graph
from sca_bayes.data.read.attributed_graphs import node_table
from sca_bayes.data.read.columns import stray_cell
from sca_bayes.data.read.id_columns import by_id, id_candidates
from sca_bayes.data.read.spelling import as_text
from sca_bayes.data.read.text_columns import Notation
from sca_bayes.errors import DataWarning, some, warn


def notation(options: Namespace) -> Notation:
    return Notation(options.decimal, options.thousands, {"dmy": True, "mdy": False}.get(options.date_order))


def read_table(path: Path, options: Namespace) -> pd.DataFrame:
    if formats.is_graph(path):
        return nodes_of(read_graph(path, options.encoding))
    if formats.is_parquet(path):
        return formats.read_parquet(path)
    return headed(path, formats.read_cells(path, options))


def nodes_of(graph: Any) -> pd.DataFrame:
    return formats.numbered(node_table(graph).rename(columns={"id": "id attribute"}).reset_index(names="id"))


def read_matrix(path: Path, options: Namespace) -> pd.DataFrame:
    """Numbers, with the ids of the first column and of the header."""
    table, typed = read_table(path, options), notation(options).typed
    with formats.about(path):
        numbers = pd.DataFrame({n: typed(table[n], as_numbers=True) for n in table.columns[1:]}, table.index)
    return numbers.set_axis(as_text(table.iloc[:, 0])).rename_axis(index="source", columns="target")


class ItemFile:
    """Which column has the ids may depend on the pairs, so `possible_ids` comes first and `indexed` later."""

    def __init__(self, path: Path, table: pd.DataFrame, id_column: str | None) -> None:
        self.path, self.table, self._id_column = path, table, id_column
        if table.empty:
            raise ValueError(f"{path} has a header but no items.")
        numbers = pd.to_numeric(pd.Series(table.columns[1:]), errors="coerce")
        if numbers.notna().all() and (numbers % 1).any() and not numbers.is_monotonic_increasing:
            raise ValueError(
                f"{path}: the first line, {some(table.columns)}, holds numbers and not column names. "
                "Add a header with a name for each column."
            )
        if (names := list(table))[0].isdigit() and names != [str(place) for place in range(len(names))]:
            advice = "If that is an item, add a header."
            warn(f"{path}: reading {some(names)} as the header. {advice}", DataWarning)
        require_columns(path, table, [] if id_column is None else [id_column])

    def possible_ids(self) -> set[str]:
        names = id_candidates(self.table) if self._id_column is None else [self._id_column]
        return {item for name in names for item in as_text(self.table[name])}

    def indexed(self, mentioned: Any, features: Collection[str] = ()) -> pd.DataFrame:
        with formats.about(self.path):
            return by_id(self.table, self._id_column, mentioned, features)

    def typed(
        self, items: pd.DataFrame, options: Namespace, labels: Collection[str], numbers: Collection[str] = ()
    ) -> pd.DataFrame:
        with formats.about(self.path):
            typed = notation(options).typed
            locations = pd.MultiIndex.from_arrays([self.table.index, items.index])  # for messages
            located = items.set_axis(locations)
            columns = {name: typed(located[name], name in labels, name in numbers) for name in items}
            for name, column in columns.items():
                if column.dtype.kind == "f" and (is_infinite := column.abs() == float("inf")).any():
                    raise stray_cell(name, column[is_infinite])
            return pd.DataFrame(columns, locations).set_axis(items.index)


def headed(path: Path, cells: pd.DataFrame) -> pd.DataFrame:
    """The rows below the first, under its names."""
    header, body = cells.iloc[0], cells.iloc[1:]
    if len(unnamed := header.index[1:][header.iloc[1:] == ""]):
        line = (body[unnamed[0]] != "").idxmax()
        raise ValueError(
            f"{path}, line {line}: {body.loc[line, unnamed[0]]!r} is in a column with no name in "
            f"line {cells.index[0]}. Is that a title, or is there a stray separator or decimal comma?"
        )
    if header.duplicated().any():
        raise ValueError(
            f"{path}: the header repeats {some(header[header.duplicated()].to_numpy())}. Is it missing? "
            "A matrix needs ids in its first row and column."
        )
    if (again := (body == header.to_numpy()).all(axis=1)).any() and not header.str.isdigit().all():
        raise ValueError(f"{path}, line {again.idxmax()} repeats the header.")
    return body.set_axis(header.tolist(), axis=1)


def require_columns(path: Path, table: pd.DataFrame, names: Collection[str]) -> None:
    if absent := [name for name in names if name not in table]:
        raise ValueError(f"{path} has no column {some(absent)}; it has {some(table.columns, 10)}.")
