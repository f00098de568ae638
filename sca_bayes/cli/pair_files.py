"""A file with a row per pair, which may have no header."""

import re
from argparse import Namespace
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sca_bayes.cli import formats
from sca_bayes.cli.graph_files import read_graph
from sca_bayes.cli.table_files import headed, notation, read_matrix
from sca_bayes.data.read.attributed_graphs import node_names
from sca_bayes.data.read.edge_tables import edge_table
from sca_bayes.data.read.id_columns import counts_rows, leading_counters
from sca_bayes.data.read.pair_tables import (
    find_declared_endpoints,
    find_documented_endpoints,
    find_remaining_endpoints,
)
from sca_bayes.data.read.schema import (
    Schema,
    describe_columns,
    describe_row,
    find_columns,
    has_header,
    normalize_name,
)
from sca_bayes.data.read.spelling import match
from sca_bayes.data.read.tables import locate
from sca_bayes.errors import DataWarning, some, warn

ENDS = ["source", "target"]
_HEADER = re.compile(
    r"#?(source|target|src|dst|from|to|sender|receiver|left|right|[abijuvxy]|\D*id|[vx][12]|"
    r"(id|node|item|name|person|user)[ _]?[12ab]?|)",
    re.I,
)
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.I)


def read_pair_file(
    path: Path, options: Namespace, known: set[str], names: Collection[str] = ()
) -> pd.DataFrame:
    """Return all columns. Those with no header are "1", "2", ...

    `known` ids and expected column `names` help to tell a header from a pair.
    """
    if formats.is_graph(path):
        graph = read_graph(path, options.encoding)
        return edges_of(graph, node_names(graph, known), as_links=False)
    if formats.is_parquet(path):
        return formats.read_parquet(path)
    return _with_names(path, formats.read_cells(path, options, known), options, known, names)


def read_pairs(path: Path, options: Namespace, known: set[str], schema: Schema) -> pd.DataFrame:
    """Return a further list of pairs, such as covariates, with its id columns first."""
    table = read_pair_file(path, options, known, schema.columns)
    return ends_first(path, table, find_named_columns(table, options), schema=schema)


def find_named_columns(table: pd.DataFrame, options: Namespace) -> list[str] | None:
    """Return the columns that --columns names, unless they are another file's."""
    return find_columns(table, options.columns) if options.columns else None


def edges_of(graph: Any, names: dict[Any, Any], as_links: bool) -> pd.DataFrame:
    edges = formats.numbered(edge_table(graph, as_links))
    return edges.assign(**{end: edges[end].map(names) for end in ENDS})


def ends_first(
    path: Path, table: pd.DataFrame, columns: Any, roles: Collection[str] = (), schema: Schema | None = None
) -> pd.DataFrame:
    """Return `table` with its two id columns first, and without row counters.

    `roles` are columns that do not hold ids. Id columns that have no header are named source and target.
    """
    counters = [name for name in leading_counters(table) if name not in roles]
    with formats.about(path):
        names = _find_id_columns(table, columns, [*roles, *counters], schema or Schema())
        if shared := [name for name in roles if name in names]:
            raise ValueError(f"Two columns of ids are needed beside {shared[0]!r}. {describe_columns(table)}")
        for name in (*names, *roles):
            if (is_blank := table[name].isna() | table[name].isin([""])).any():
                hint = "A pair needs two ids." if name in names else "Fill it in, or drop the row."
                raise ValueError(f"{describe_row(table, is_blank.argmax(), name)} is blank. {hint}")
    others = table.drop(columns=[*names, *counters])
    return (table[names] if has_header(names) else table[names].set_axis(ENDS, axis=1)).join(others)


def require_known_ids(path: Path, table: pd.DataFrame, ids: pd.Index, hint: Any = "") -> None:
    """Raise ValueError, with the line and the column, if a value in `table` is not among `ids`."""
    is_unknown = match(ids, values := table.to_numpy(dtype=object)) < 0
    if is_unknown.any():
        row, column = np.argwhere(is_unknown)[0]
        with formats.about(f"{path}: {describe_row(table, row, table.columns[column])[:-1]}"):
            locate(ids, values, hint)


def drop_edges_between_layers(path: Path, table: pd.DataFrame) -> pd.DataFrame:
    """Of muxViz's rows: node, layer, node, layer and weight."""
    if len(lines := table.index[table["2"] != table["4"]]):
        warn(f"{path}: dropped the edges between layers, in lines {some(lines)}.", DataWarning)
    return table.drop(index=lines, columns="4").rename(columns={"5": "weight"})


def read_covariates(
    options: Namespace, known: set[str], schema: Schema, skip: Collection[str] = ()
) -> list[tuple[Path, dict[str, Any]]]:
    """Return each file with its covariates by name. The columns in `skip` are not covariates."""
    files = [(path, {name: read_matrix(path, options)}) for name, path in options.matrices]
    for path in options.covariates:
        table, typed = read_pairs(path, options, known, schema), notation(options).typed
        if not (names := [name for name in table.columns[2:] if name not in skip]):
            raise ValueError(f"{path} has no column of numbers beside its ids.")
        require_known_ids(path, table.iloc[:, :2], pd.Index(sorted(known)))
        with formats.about(path):
            pairs = pd.MultiIndex.from_frame(name_declared_endpoints(table, options).iloc[:, :2])
            files.append(
                (path, {name: typed(table[name], as_numbers=True).set_axis(pairs) for name in names})
            )
    if len(set(names := [name for _, covariates in files for name in covariates])) < len(names):
        raise ValueError(f"Two covariates have the same name: {some(names, 20)}.")
    return files


def name_declared_endpoints(table: pd.DataFrame, options: Namespace) -> pd.DataFrame:
    """Return `table` with the id columns that --columns names as source and target."""
    if find_named_columns(table, options) is None:
        return table
    return table.set_axis([*ENDS, *table.columns[2:]], axis=1)


def _with_names(
    path: Path, cells: pd.DataFrame, options: Namespace, known: set[str], names: Collection[str]
) -> pd.DataFrame:
    if cells.shape[1] < 2:
        raise ValueError(f"{path} has one column only. If it has more, pass --separator.")
    named = {normalize_name(name) for name in [*names, *(options.columns or ())] if not name.isdigit()}
    header = options.header
    if header is None:
        header = bool((named - known) & set(map(normalize_name, cells.iloc[0]))) or _starts_with_header(
            path, cells, known
        )
    return headed(path, cells) if header else cells.set_axis(_positions(cells, 1), axis=1)


def _positions(table: pd.DataFrame, start: int) -> list[str]:
    return [str(start + number) for number in range(table.shape[1])]


def _are_numbers(cells: Any) -> bool:
    return all(_NUMBER.fullmatch(str(cell)) for cell in np.ravel(cells[:100]))


def _starts_with_header(path: Path, cells: pd.DataFrame, known: set[str]) -> bool:
    first, below = cells.iloc[0].tolist(), cells.iloc[1:]
    if first[0] == "" or find_documented_endpoints(set(first)):
        return True
    if first == _positions(cells, 0):  # how pandas heads columns with no names
        is_pair = {"0", "1"} <= known or not known
        if is_pair and path.name.lower().removesuffix(".gz").endswith((".csv", ".tsv", ".xlsx")):
            warn(
                f"{path}: reading the first row, {some(first)}, as a pair. If it is the header that pandas "
                "writes, pass --header; --no-header silences this.",
                DataWarning,
            )
        return not is_pair
    mentioned = pd.Index(list(known) or pd.unique(below.iloc[:, :2].to_numpy().ravel()))
    if _are_numbers(first[:2]) or (match(mentioned, np.array(first[:2], dtype=object)) >= 0).any():
        return False
    over_numbers = len(below) > 0 and any(
        not _NUMBER.fullmatch(name) and _are_numbers(below[place]) for place, name in zip(below, first)
    )
    if over_numbers or all(_HEADER.fullmatch(name) for name in first[:2]):
        if not (known or over_numbers) and len(first[0]) == 1:
            advice = "If it is a pair, pass --no-header."
            warn(f"{path}: reading {some(first)} as a header. {advice}", DataWarning)
        return True
    if known:
        warn(f"{path}: taking {some(first)} as a header, since neither is an item.", DataWarning)
    else:
        warn(f"{path}: reading {some(first)} as a pair. If it is a header, pass --header.", DataWarning)
    return bool(known)


def _find_id_columns(table: pd.DataFrame, columns: Any, excluded: list[str], schema: Schema) -> list[str]:
    excluded = [] if table.shape[1] == 2 else excluded
    if names := find_declared_endpoints(table, columns, schema) or find_remaining_endpoints(table, excluded):
        return names
    rest = table.drop(columns=excluded)
    # With no names, ids come first, as in NetworkX, SNAP and KONECT, unless the first column counts the rows.
    unnamed = 2 < rest.shape[1] <= 4 and all(name.isdigit() for name in rest) and rest.columns[0] < "2"
    if unnamed and _are_numbers(rest.iloc[:, 2:]) and not (len(rest) > 2 and counts_rows(rest.iloc[:, 0])):
        return list(rest.columns[:2])
    raise ValueError(
        f"{describe_columns(table)} Name the two of ids with --columns (or --ends), or rename them to "
        "source and target. For a matrix, pass --adjacency; for triplets, --triplets. "
        "The table of items comes before the links."
    )
