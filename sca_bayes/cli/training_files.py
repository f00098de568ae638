"""From the files and flags of `sca-bayes fit` to a PairData."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sca_bayes.cli import formats
from sca_bayes.cli.graph_files import read_graph
from sca_bayes.cli.pair_files import (
    drop_edges_between_layers,
    edges_of,
    ends_first,
    find_named_columns,
    name_declared_endpoints,
    read_covariates,
    read_pair_file,
    read_pairs,
    require_known_ids,
)
from sca_bayes.cli.table_files import ItemFile, nodes_of, notation, read_matrix, read_table, require_columns
from sca_bayes.cli.triplet_files import read_triplets
from sca_bayes.data.pair_data import PairData
from sca_bayes.data.read.attributed_graphs import (
    by_mode,
    check_direction,
    items_first,
    modes,
    node_names,
    own_features,
)
from sca_bayes.data.read.missing_ids import require_ids
from sca_bayes.data.read.pair_tables import find_documented_endpoints
from sca_bayes.data.read.schema import Schema, describe_row, require_column
from sca_bayes.data.read.spelling import as_text, match, text_ids
from sca_bayes.data.read.squares import labelled
from sca_bayes.data.read.triplets import Triplets
from sca_bayes.errors import DataWarning, some, warn
from sca_bayes.observations import CHOICES


def read_data(options: Namespace) -> PairData:
    column, named = options.labels or options.values, [options.id, options.target_id]
    if options.links in options.covariates and column is None:
        raise ValueError(f"Covariates of links alone, as in {options.links}, would give the links away.")
    if options.items == options.links and formats.is_graph(options.links):
        options.items = None
    paths = [options.items, options.targets]
    files = [path and ItemFile(path, read_table(path, options), by) for path, by in zip(paths, named)]
    known = set().union(*(file.possible_ids() for file in files if file))
    data = (_from_triplets if options.triplets else _from_pairs)(options, files, known)
    ids = {*data.ids, *([] if data.target_ids is None else data.target_ids)}
    roles = [name for name in (column, options.raters) if name]
    for path, covariates in read_covariates(options, ids, data._groups.schema, roles):
        with formats.about(path):
            data._add_covariates(covariates)
    return data


def _from_pairs(options: Namespace, files: list[Any], known: set[str]) -> PairData:
    path, columns = options.links, None
    if options.adjacency:
        links = labelled(read_matrix(path, options), two_mode=options.two_mode)
    else:
        if formats.is_graph(path):
            links, files = _from_graph(options, files, known)
        else:
            links = read_pair_file(path, options, known, list(_get_roles(options).values()))
        is_declared = formats.is_graph(path) or find_named_columns(links, options) is not None
        links = _order_columns(links, options)
        columns = list(links.columns[:2]) if is_declared else None
    if links.empty:
        raise ValueError(f"{path} has a header but no pairs.")
    # By file, the two id columns.
    id_tables, unobserved = {} if options.adjacency else {path: links.iloc[:, :2]}, None
    if options.unobserved:
        schema = Schema() if options.adjacency else Schema(tuple(links.columns[:2]))
        unobserved = read_pairs(options.unobserved, options, known, schema)
        id_tables[options.unobserved] = unobserved.iloc[:, :2]
        unobserved = name_declared_endpoints(unobserved, options)
        unobserved = _normalize_numbers(unobserved, options)
    if not options.adjacency:
        links = _normalize_numbers(links, options)
    items, targets = _tables(files, id_tables, links.axes if options.adjacency else None, options)
    shared = {"directed": options.directed, "targets": targets, "columns": columns}
    with formats.about(path):
        if options.labels or options.values:
            return _from_values(options, items, links, shared)
        count = options.non_links
        shared |= {"drop_unknown": options.drop_unknown, "unobserved": unobserved}
        if options.time:
            names = ("time", "period", "order", "date_order", "evenly_spaced")
            timing = {name: getattr(options, name) for name in names}
            return PairData.from_waves(items, links, count, options.seed, **shared, **timing)
        if options.layer:
            return PairData.from_layers(items, links, count, options.seed, layer=options.layer, **shared)
        return PairData.from_links(items, links, count, options.seed, **shared)


def _normalize_numbers(table: pd.DataFrame, options: Namespace) -> pd.DataFrame:
    """Apply --decimal and --thousands to the columns that may hold weights or times."""
    names = table.columns[2:].difference([options.layer, options.values, options.raters])
    return table.assign(**{name: notation(options).with_plain_numbers(table[name]) for name in names})


def _get_roles(options: Namespace) -> dict[str, str]:
    """Return the column name of each flag that names one."""
    flags = ("labels", "values", "layer", "time", "raters")
    return {flag: name for flag in flags if (name := getattr(options, flag))}


def _order_columns(links: pd.DataFrame, options: Namespace) -> pd.DataFrame:
    """As `ends_first`. The column names in `options` are replaced by the file's spelling of them."""
    with formats.about(options.links):
        for flag, name in _get_roles(options).items():
            setattr(options, flag, require_column(links, name, flag))
    if options.layer == "2" and options.columns == ["1", "3"] and "4" in links:
        links = drop_edges_between_layers(options.links, links)
    # --columns may be for the list of covariates or of unobserved pairs.
    is_for_other_file = (options.covariates or options.unobserved) and not find_named_columns(links, options)
    columns = (
        None
        if is_for_other_file and (find_documented_endpoints(links) or links.shape[1] == 2)
        else options.columns
    )
    return ends_first(options.links, links, columns, list(_get_roles(options).values()))


def _from_values(
    options: Namespace, items: pd.DataFrame, links: pd.DataFrame, shared: dict[str, Any]
) -> PairData:
    if options.drop_unknown:
        axes = items.index, (items if shared["targets"] is None else shared["targets"]).index
        is_known = (
            np.min([match(ids, links.iloc[:, n].to_numpy()) for n, ids in enumerate(axes)], axis=0) >= 0
        )
        if not is_known.all():
            warn(f"{options.links}: dropped {(~is_known).sum():,} pairs with unknown ids.", DataWarning)
        links = links[is_known]
    if options.labels:
        rate = 1.0 if options.non_link_rate is None else options.non_link_rate
        return PairData(items, links, options.labels, rate, raters=options.raters, **shared)
    links = links.assign(**{options.values: _values(links[options.values], options)})
    return PairData.from_values(items, links, options.values, options.kind, raters=options.raters, **shared)


def _from_triplets(options: Namespace, files: list[Any], known: set[str]) -> PairData:
    table = read_triplets(options.links, options, known)
    roles = {name: getattr(options, name) for name in ("columns", "answer", "true_option", "raters")}
    with formats.about(options.links):
        id_table = Triplets.read(table, CHOICES[options.triplets](), **roles).table
    items = _tables(files, {options.links: id_table}, None, options)[0]
    with formats.about(options.links):
        return PairData.from_triplets(items, table, options.triplets, **roles)


def _from_graph(options: Namespace, files: list[Any], known: set[str]) -> tuple[pd.DataFrame, list[Any]]:
    """The edges, and the files of items and targets, which are the graph's own nodes unless given."""
    path = options.links
    graph = read_graph(path, options.encoding, keep_zeros=bool(options.labels or options.values))
    is_alone = not (files[0] or options.directed or options.covariates or options.matrices)
    with formats.about(path):
        is_target = None if files[0] and options.two_mode else modes(graph, options.two_mode, is_alone)
        options.two_mode = options.two_mode or is_target is not None
        if not options.two_mode:
            check_direction(graph, options.directed)
    if files[0]:
        names = node_names(graph, known)
    else:
        nodes, name = nodes_of(graph), options.id or "id"
        require_columns(path, nodes, [name])
        names = dict(zip(graph, as_text(nodes[name])))
        nodes = nodes if name == "id" else nodes.drop(columns="id")
        if name == "id" and "name" in nodes and nodes["name"].is_unique:
            warn(f"{path}: ids are the nodes' own. To use their names, pass --id name.", DataWarning)
        own = [
            ItemFile(path, part, name)
            for part in ([nodes] if is_target is None else by_mode(nodes, is_target))
        ]
        files = [own[0], files[1] or (None if is_target is None else own[1])]
    edges = edges_of(graph, names, as_links=not (options.labels or options.values))
    edges = items_first(edges, files[0].possible_ids()) if options.two_mode else edges
    return edges, files


def _tables(
    files: list[Any], id_tables: dict[Path, pd.DataFrame], axes: Any, options: Namespace
) -> list[Any]:
    """The items and any targets: from their files, or else those that are mentioned.

    They are mentioned in the id columns of `id_tables`, by file, or on the `axes` of an adjacency matrix.
    """
    columns = [name for file in files if file for name in file.table]
    if absent := [name for name in options.categorical + options.ignore if name not in columns]:
        raise ValueError(f"There is no column {some(absent)}; the items have {some(columns, 10) or 'none'}.")
    tables: list[Any] = [None, None]
    for mode, side in enumerate([slice(0, 1), slice(1, 2)] if options.two_mode else [slice(None)]):
        mode_tables = {path: table.iloc[:, side] for path, table in id_tables.items()}
        parts = [*(axes or [])[side], *mode_tables.values()]
        mentioned = pd.unique(np.concatenate([part.to_numpy(dtype=object).ravel("F") for part in parts]))
        if not (file := files[mode]):
            for path, table in mode_tables.items():
                with formats.about(path):
                    require_ids(table)
            tables[mode] = pd.DataFrame(index=mentioned if options.adjacency else text_ids(mentioned))
            continue
        if (table := file.indexed(mentioned)).columns.empty and not formats.is_graph(file.path):
            warn(f"{file.path} has ids only. If it has features too, pass --separator.", DataWarning)
        hint = (
            "Check the ids" + ("" if options.triplets else ", or drop those rows with --drop-unknown") + "."
        )
        hint = "A pair is (item, target), in that order. " * bool(options.two_mode) + hint
        for path, id_table in {} if options.drop_unknown else mode_tables.items():
            require_known_ids(path, id_table, table.index, hint)
        table = own_features(table, options.ignore) if formats.is_graph(file.path) else table
        tables[mode] = file.typed(
            table.drop(columns=options.ignore, errors="ignore"), options, options.categorical
        )
    return tables


def _values(column: pd.Series, options: Namespace) -> Any:
    if options.levels:
        texts = as_text(column)
        if (is_invalid := ~texts.isin(options.levels)).any():
            raise ValueError(
                f"{describe_row(column, is_invalid.argmax(), column.name)} has "
                f"{some(texts[is_invalid][:1])}, but --levels {some(options.levels, 10)}."
            )
        return pd.Categorical(texts, options.levels, ordered=True)
    try:
        return notation(options).typed(column, as_numbers=True).to_numpy()
    except ValueError as error:
        raise ValueError(error.args[0] + " For named levels, pass --levels.") from None
