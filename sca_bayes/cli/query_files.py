"""From the files of `sca-bayes predict` to the arguments of a result's methods."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

from sca_bayes.cli import formats
from sca_bayes.cli.pair_files import (
    ends_first,
    find_named_columns,
    read_covariates,
    read_pair_file,
    require_known_ids,
)
from sca_bayes.cli.table_files import ItemFile, read_table, require_columns
from sca_bayes.cli.triplet_files import read_triplets
from sca_bayes.data.encode.columns import check_vector_lengths
from sca_bayes.data.groups import Groups
from sca_bayes.data.read.frames import spread_vectors
from sca_bayes.data.read.schema import has_header
from sca_bayes.data.read.spelling import as_text, match
from sca_bayes.data.read.triplets import Triplets
from sca_bayes.errors import some
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict import queries


def read_query(options: Namespace, posterior: Posterior) -> tuple[Any, dict[str, Any]]:
    """Any pairs, and the keywords that describe new items and their pairs."""
    encoders, ids, split = posterior.items.encoder.modes, posterior.items.ids, posterior.items.space.n_sources
    if options.targets and not encoders:
        raise ValueError("--targets is for a fit made with --targets. Describe new items with --features.")
    named = {"features": (options.features, options.id), "targets": (options.targets, options.target_id)}
    files = {key: ItemFile(path, read_table(path, options), by) for key, (path, by) in named.items() if path}
    known = set(as_text(ids)).union(*(file.possible_ids() for file in files.values()))
    covariate_files = read_covariates(options, known, posterior.groups.schema)
    covariates = {name: values for _, by_name in covariate_files for name, values in by_name.items()}
    new: dict[str, Any] = {"covariates": covariates or None, "layer": options.layer}
    query = _read_rows(options, posterior.groups, known) if options.pairs else None
    pairs = None if query is None else query.rows.ids
    for key, file in files.items():
        mode = int(key == "targets")
        own = ids[split:] if mode else ids[:split]
        encoder = encoders[mode] if encoders else posterior.items.encoder
        mentioned = pd.unique(np.empty(0) if pairs is None else pairs[:, mode] if split else pairs.ravel())
        table = spread_vectors(file.indexed(mentioned[match(own, mentioned) < 0], encoder.columns))
        if len(old := table.index[match(own, table.index.to_numpy()) >= 0]):
            raise ValueError(f"{file.path}: {some(old)} are in the fit already. Give new items new ids.")
        with formats.about(file.path):
            check_vector_lengths(encoder.columns, list(table))
        require_columns(file.path, table, encoder.columns)
        numbers = set(encoder.columns) - set(encoder.levels)
        new[key] = file.typed(table[encoder.columns], options, encoder.levels, numbers)
    return query, new


def _read_rows(options: Namespace, groups: Groups, known: set[str]) -> queries.Query:
    path, schema = options.pairs, groups.schema
    if groups[0].choice is not None and not formats.is_graph(path):
        table = read_triplets(path, options, known)
    else:
        table = read_pair_file(path, options, known, schema.columns)
    columns = find_named_columns(table, options) if options.covariates else options.columns
    if groups[0].choice is None and columns is None and not has_header(table):
        roles = [
            name
            for name in (schema.raters, schema.group)
            if name and schema.applies_to(table) and name in table
        ]
        table = ends_first(path, table, None, roles, schema)
    with formats.about(path):
        query = queries.read_query(groups, table, options.rater, options.layer, columns)
    rows: Any = query.rows
    id_table = rows.table if isinstance(rows, Triplets) else table[list(rows.columns)]
    require_known_ids(path, id_table, pd.Index(sorted(known)), "Describe new items with --features.")
    return query
