"""Tables of edges: what the columns beside the two of ids say about each link."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from sca_bayes.data.pairs import PairSpace
from sca_bayes.data.read.columns import BLANK, as_answers
from sca_bayes.data.read.schema import describe_columns, is_row_identifier
from sca_bayes.errors import DataWarning, setting, some, warn

_WEIGHTS = {"weight", "value", "count", "strength", "rating"}
_LABELS = {"label", "link", "linked", "sign"}
LINK_COLUMNS = _WEIGHTS | _LABELS
GROUP_COLUMNS = {"layer": {"layer"}, "wave": {"time", "date", "wave", "year"}}
_GROUP_NAMES = GROUP_COLUMNS["layer"] | GROUP_COLUMNS["wave"]
NON_ID_COLUMNS = LINK_COLUMNS | _GROUP_NAMES | {"type", "id", "key"}
_THIRD = {"2", "3"}  # the column after the ids, in a file with no names
_EACH_ROW = {
    None: ". Drop any that are not, or see " + setting("labels", text="PairData(features, pairs, labels)"),
    "layer": " within their layer. Drop any that run between layers",
    "wave": " in the wave of their time alone. List a lasting tie in each of its waves",
}


def _headings(names: Iterable[Any]) -> list[str]:
    return [str(name).strip().lower() for name in names]


def hint_at_stack(others: pd.DataFrame) -> None:
    """Where a table that is read as one network seems to hold several. `others` are its non-id columns."""
    for heading, (name, column) in zip(_headings(others), others.items()):
        if heading not in _GROUP_NAMES | {"type"}:
            continue
        if (count := len(set(_headings(column.astype(str).unique())) - {"directed", "undirected", ""})) > 1:
            flag, noun = ("time", "waves") if heading in GROUP_COLUMNS["wave"] else ("layer", "layers")
            warn(
                f"Column {name!r} has {count:,} values, but all rows are read as one network. To keep them "
                f"apart as {noun}, use "
                + setting(flag, name, f"PairData.from_{noun}(..., {flag}={name!r})")
                + ".",
                DataWarning,
            )


def edge_table(edges: Any, as_links: bool = True) -> pd.DataFrame:
    """A graph, or its edges with their dicts, as source, target and a column per attribute."""
    defaults = getattr(edges, "graph", {}).get("edge_default", {})
    rows = edges if isinstance(edges, list) else list(edges.edges(data=True))
    own = pd.DataFrame([defaults | dict(row[-1]) for row in rows])
    for name in own if as_links else []:  # an edge with no weight is an edge all the same
        if own[name].hasnans and _answers(own[name]) is not None:
            own[name] = own[name].astype(object).where(own[name].notna(), 1)
    ends = pd.DataFrame([row[:2] for row in rows], columns=["source", "target"], dtype=object)
    return ends.join(own.drop(columns=["source", "target", "id", "networkx_key", "viz"], errors="ignore"))


def graph_edges(edges: Any) -> Any:
    """NetworkX's edges with their attributes, as a table. Other iterables become lists."""
    if hasattr(edges, "shape") or isinstance(edges, str) or not hasattr(edges, "__iter__"):
        return edges
    # A view, which in a MultiGraph would give keys too.
    rows = list(edges.data() if callable(getattr(edges, "data", None)) else edges)
    has_dicts = rows and all(isinstance(r, tuple) and len(r) > 2 and isinstance(r[-1], Mapping) for r in rows)
    return edge_table(rows) if has_dicts else rows


def _answers(column: pd.Series) -> np.ndarray | None:
    """Its numbers, with NaN for no answer; or None, unless the column says which rows are links."""
    heading, is_blank = _headings([column.name])[0], column.isna()
    if heading not in _WEIGHTS | _THIRD | _LABELS | {"y"}:
        return None
    if column.dtype.kind == "O":
        is_blank |= column.astype(str).str.strip().str.lower().isin(BLANK | {"na", "?", "-"})
    is_read = ~np.isnan(numbers := as_answers(column))
    if heading in _WEIGHTS | _THIRD:  # a weight such as "1,200" or "many" is a weight all the same
        return np.where(is_read | is_blank, numbers, np.inf) if is_read.any() else None
    is_yes_or_no = 2 * is_read.sum() > (~is_blank).sum() and np.isin(numbers[is_read], (-1, 0, 1)).all()
    return numbers if is_yes_or_no else None


def require_link_rows(table: pd.DataFrame, others: pd.DataFrame) -> None:
    """Raise ValueError if a column in `others` has no documented role, but could mark rows as non-links."""
    for heading, (name, column) in zip(_headings(others), others.items()):
        if heading in NON_ID_COLUMNS or is_row_identifier(column) or _answers(column) is not None:
            continue
        numbers = as_answers(column)
        is_blank = column.isna() | column.isin([""])
        is_numeric = 2 * np.isfinite(numbers).sum() > (~is_blank).sum()
        has_negatives = is_numeric and (numbers <= 0).any() and (numbers > 0).any()
        if has_negatives or (is_blank.any() and column[~is_blank].astype(str).nunique() == 1):
            raise ValueError(
                f"Column {name!r} has no role, but could say which rows are links. {describe_columns(table)} "
                "If it does, rename it to weight, or use "
                + setting("labels", name, f"PairData(features, pairs, labels={name!r})")
                + ". To count every row as a link, name the id columns with "
                + setting("columns")
                + "."
            )


def read_answers(others: pd.DataFrame, noun: str | None = None) -> np.ndarray:
    """For each row: 1 for a link, 0 for none, and NaN if it does not say.

    `others` are the non-id columns of a table, and `noun` is "layer" or "wave".
    """
    answers, unused = np.ones(len(others)), []
    for heading, (_, column) in zip(_headings(others), others.items()):
        if heading in ("id", "key") or is_row_identifier(column):
            continue
        # One number in every row can still say when the ties end.
        may_end = noun == "wave" and column[:1].astype(str).str.contains(r"\d").any()
        is_hinted = noun is None and heading in _GROUP_NAMES | {"type"}
        if (numbers := _answers(column)) is not None:
            answers = np.minimum(answers, _as_links(column, numbers))
        elif (may_end or column.astype(str).nunique(dropna=False) > 1) and not is_hinted:
            unused.append(column.name)
    if unused:
        said = f"Links: ignoring the values in {some(unused)}; whatever they say, the rows count as links"
        warn(said + _EACH_ROW[noun] + ".", DataWarning)
    return answers


def _as_links(column: pd.Series, numbers: np.ndarray) -> np.ndarray:
    blank, fill, fate = np.isnan(numbers), np.nan, "unobserved. Fill in any that are links"
    if _headings([column.name])[0] in {"weight"} | _THIRD and (numbers[~blank] > 0).all():
        fill, fate = 1, "links like the rest. Drop any that are not"  # the table lists edges alone
    elif (numbers[~blank] == 1).all():  # as in a matrix, nothing else could mark a non-link
        fill, fate = 0, "not links. Fill in any that are"
    if count := np.count_nonzero(numbers <= 0):
        said = f"Column {column.name!r} is zero, negative or false in {count:,} of {len(column):,} rows"
        labelled = setting("labels", column.name, "PairData(features, pairs, labels)")
        warn(f"{said}, so those are not links. For labelled pairs, use " + labelled + ".", DataWarning)
    if blank.any():
        said = f"Column {column.name!r} is blank or has no answer in {blank.sum():,} of {len(column):,} rows"
        warn(f"{said}. Those are {fate}.", DataWarning)
    if len(np.unique(numbers[numbers > 0])) > 1:
        said = f"Links: ignoring the values in {column.name!r}, once above zero. To fit them, use "
        warn(said + setting("values", column.name, "PairData.from_values") + ".", DataWarning)
    return np.where(blank, fill, numbers > 0)


def check_type(frame: pd.DataFrame, space: PairSpace) -> None:
    """Gephi says of each edge whether it has a direction."""
    types = frame.loc[:, [heading == "type" for heading in _headings(frame)]].astype(str).drop_duplicates()
    said, flag = set(_headings(types.to_numpy().ravel())), setting("directed", True)
    if not (space.directed or space.two_mode) and "directed" in said:
        warn(f"Column {some(types.columns)} says Directed. To keep that, pass " + flag + ".", DataWarning)
    if space.directed and "undirected" in said:
        fault = " a row links its source to its target only. Leave that out, or list those edges both ways."
        warn(f"Column {some(types.columns)} says Undirected, but with " + flag + fault, DataWarning)
