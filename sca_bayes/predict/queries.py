"""The roles of the columns in a query, by the schema of the fit."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sca_bayes.data.groups import Groups
from sca_bayes.data.pair_data import PairData
from sca_bayes.data.read.columns import as_answers
from sca_bayes.data.read.dates import is_dates
from sca_bayes.data.read.edge_tables import GROUP_COLUMNS, LINK_COLUMNS
from sca_bayes.data.read.frames import plain
from sca_bayes.data.read.id_columns import is_row_counter
from sca_bayes.data.read.labels import as_values
from sca_bayes.data.read.pair_tables import PairTable, convert_pairs, find_documented_endpoints
from sca_bayes.data.read.schema import (
    RATER_COLUMN,
    Schema,
    describe_columns,
    find_column,
    find_columns,
    has_fractions,
    has_header,
    is_row_identifier,
    select_columns,
)
from sca_bayes.data.read.spelling import match
from sca_bayes.data.read.times import Timing
from sca_bayes.data.read.triplets import Triplets, could_hold_answers
from sca_bayes.errors import Message, setting, some
from sca_bayes.observations import Choice, Observation

# Tables that a result returns are valid queries. Each has one of the first, beside its documented id columns.
_ESTIMATE_COLUMNS = ["probability", "mean", "leak"]
_RESULT_COLUMNS = [*_ESTIMATE_COLUMNS, "sd", "lower", "upper", "reason", "false_share", "label", "surprise"]
_RESULT_COLUMNS += ["kind", "column", "values", "log_odds"]  # of evidence
_MAX_TESTED_TIMES = 20  # distinct values of a column that are tested as later waves


class Query(NamedTuple):
    rows: PairData | PairTable | Triplets
    choice: Choice | None
    rater: Any
    layer: Any


def read_query(
    groups: Groups, pairs: Any, rater: Any = None, layer: Any = None, columns: Any = None
) -> Query:
    """The arguments `rater`, `layer` and `columns` take precedence over the schema and the header."""
    if rater is not None and groups.raters is None:
        raise ValueError(setting("rater") + " is for a fit to data with " + setting("raters") + ".")
    if isinstance(pairs, Query):
        return pairs
    choice = groups[0].choice
    if isinstance(pairs, PairData):
        if pairs._groups[0].choice not in (None, choice):
            raise ValueError(f"These triplets are of kind {pairs.kind!r}, and the fit is not.")
        data = pairs._with_forecast_features() if groups.in_time else pairs
        return Query(data, pairs._groups[0].choice, pairs.rater if rater is None else rater, layer)
    pairs = convert_pairs(pairs if choice is None else plain(pairs))
    if isinstance(pairs, pd.DataFrame):
        return _read_table(groups, pairs, rater, layer, columns)
    if choice is None or (len(pairs) > 0 and hasattr(pairs[0], "__len__") and len(pairs[0]) == 2):
        return Query(PairTable.read(pairs), None, rater, layer)
    return Query(Triplets.read(pairs, choice), choice, rater, layer)


def read_query_pairs(groups: Groups, pairs: Any, name: str) -> PairTable:
    """Read the id columns alone, for the argument `name`."""
    pairs = convert_pairs(pairs)
    schema = _select_schema(groups, pairs) if isinstance(pairs, pd.DataFrame) else None
    return PairTable.read(pairs, name, schema=schema)


def _select_schema(groups: Groups, table: pd.DataFrame) -> Schema:
    """Return the part of the fit's schema that applies to `table`."""
    schema, choice = groups.schema, groups[0].choice
    if not schema.applies_to(table):
        return Schema()
    is_result = select_columns(table, _ESTIMATE_COLUMNS) and find_columns(table, (choice or Observation).ends)
    if is_result and not select_columns(schema.other_columns, _ESTIMATE_COLUMNS):
        return replace(schema, columns=(), answer=None, true_option=None)
    return schema


def _read_table(groups: Groups, table: pd.DataFrame, rater: Any, layer: Any, columns: Any) -> Query:
    schema = _select_schema(groups, table)
    rater_column = _find_role_column(table, [RATER_COLUMN, schema.raters])
    group_names = [groups.noun, schema.group]
    if schema.period is not None and find_column(table, groups.noun) is not None:
        group_names.pop()
    group_column = _find_role_column(table, group_names)
    known_names = [RATER_COLUMN, *group_names, *schema.non_id_columns, *_RESULT_COLUMNS]
    known = select_columns(table, [name for name in known_names if name is not None])
    try:
        rows = _read_ids(groups[0].choice, table, schema, columns, known)
    except ValueError as error:
        if setting("columns") in error.args[0]:  # a result's methods have no such parameter
            names = groups.schema.columns or (groups[0].choice or Observation).ends
            hint = f" That argument is for training data; in a query, rename the id columns to {some(names)}."
            error.args = (error.args[0] + Message(hint),)
        raise
    id_columns = list(rows.table if isinstance(rows, Triplets) else rows.columns)
    if isinstance(rows, Triplets) and rows.answers is not None:
        known.append(rows.answers.name)
    unknown = table.drop(columns=[*id_columns, *known, *select_columns(table, LINK_COLUMNS)])
    if isinstance(rater, pd.Series):
        rater = np.asarray(as_values(rater, "rater", table, rows.ids))
    elif rater is None and groups.raters is not None:
        if rater_column is not None and rater_column not in id_columns:
            rater = table[rater_column]
        elif columns is None:
            _reject_unknown_columns(table, unknown, groups, RATER_COLUMN)
    if isinstance(layer, pd.Series):
        layer = as_values(layer, "layer", table, rows.ids)
    elif layer is None and groups.noun is not None:
        if group_column is not None and group_column not in id_columns:
            layer = table[group_column]
            if schema.period is not None and group_column == find_column(table, schema.group):
                layer = Timing(schema.period, day_first=schema.day_first).assign_waves(groups.names, layer)
        elif columns is None:
            _reject_unknown_columns(table, unknown, groups, groups.noun)
    return Query(rows, rows.choice if isinstance(rows, Triplets) else None, rater, layer)


def _find_role_column(table: pd.DataFrame, names: list[str | None]) -> Any:
    """Return the column that has one of `names`, or None. Two such columns must be equal."""
    labels = select_columns(table, [name for name in names if name is not None])
    if not all(table[label].astype(str).equals(table[labels[0]].astype(str)) for label in labels[1:]):
        raise ValueError(f"The columns {some(labels)} both name the {names[0]}, and differ. Drop one.")
    return labels[0] if labels else None


def _read_ids(
    choice: Choice | None, table: pd.DataFrame, schema: Schema, columns: Any, known: list[Any]
) -> PairTable | Triplets:
    """`known` are the columns whose role is known, and is not to hold ids."""
    if choice is None:
        return PairTable.read(table, columns=columns, schema=schema, excluded=known * (table.shape[1] > 2))
    answer = find_column(table, schema.answer) if schema.answer else None
    if columns is None:
        columns = schema.find_id_columns(table)
    if columns is None and (pair_columns := _find_pair_columns(table, known)):
        columns = pair_columns
    if columns is not None and len(columns) == 2:
        return PairTable.read(table, columns=columns)
    id_names = select_columns(table, choice.ends if columns is None else columns)
    ignored = [label for label in known if label != answer and label not in id_names]
    true_option = None if answer is None else schema.true_option
    answers = None if answer is None else table[answer]
    triplets = Triplets.read(table, choice, columns, answers, true_option, ignored=ignored)
    if triplets.answers is None:
        _reject_unknown_answers(table, table.drop(columns=[*ignored, *triplets.table]), triplets, schema)
    return triplets


def _find_pair_columns(table: pd.DataFrame, known: list[Any]) -> list[Any] | None:
    """Return the id columns if a fit to triplets is queried about pairs: no third column can hold ids."""
    labels = list(table if table.shape[1] == 2 else table.columns.drop(known))
    if len(labels) > 2 and has_header(labels):
        labels = [
            name for name in labels if not (is_row_identifier(table[name]) or has_fractions(table[name]))
        ]
    return (find_documented_endpoints(labels) or labels) if len(labels) == 2 else None


def _reject_unknown_answers(
    table: pd.DataFrame, unknown: pd.DataFrame, triplets: Triplets, schema: Schema
) -> None:
    """Raise ValueError if a column in `unknown` could say which option was chosen."""
    for label, column in unknown.items():
        is_boolean = schema.true_option is not None and np.isin(as_answers(column), (0, 1)).all()
        if (is_boolean or could_hold_answers(column, triplets.table)) and not is_row_identifier(column):
            hint = (
                f"rename it to {schema.answer!r}"
                if schema.answer
                else "put each row in the order of its answer"
            )
            raise ValueError(
                f"Column {label!r} has no role in the fit, but could hold answers. {describe_columns(table)} "
                f"If it does, {hint}; otherwise drop it."
            )


def _reject_unknown_columns(table: pd.DataFrame, unknown: pd.DataFrame, groups: Groups, role: str) -> None:
    """Raise ValueError if a column in `unknown` could name the fit's raters, layers or waves."""
    names = groups.names if groups.raters is None else groups.raters
    for label, column in unknown.items():
        if column.dtype.kind == "b" or is_row_counter(column) or has_fractions(column):
            continue
        values = pd.unique(column.dropna().astype(str).to_numpy(dtype=object))
        could_have_role = (match(names, values) >= 0).any() or bool(
            select_columns([label], GROUP_COLUMNS.get(role, []))
        )
        if groups.in_time and not could_have_role:
            could_have_role = is_dates(column) or any(
                groups.find(value) is not None for value in values[:_MAX_TESTED_TIMES]
            )
        if could_have_role:
            raise ValueError(
                f"Column {label!r} has no role in the fit, but could name each row's {role}. "
                f"{describe_columns(table)} If it does, rename it to {role!r} or pass "
                + setting("rater" if role == RATER_COLUMN else "layer")
                + "; otherwise drop it."
            )
