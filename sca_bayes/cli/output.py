"""Predictions as CSV that is safe to open in a spreadsheet, or as Parquet or a graph."""

import csv
import sys
from pathlib import Path

import pandas as pd

from sca_bayes.atomic import replacing
from sca_bayes.data.pairs import PairSpace
from sca_bayes.io.networks import as_graph

_NOT_WRITTEN = (".xlsx", ".xlsm", ".xls", ".ods", ".json", ".gz", ".bz2", ".xz", ".zip", ".nc")


def require_format(path: Path | None) -> None:
    if path is not None and path.suffix.lower() in _NOT_WRITTEN:
        raise ValueError(f"{path}: predictions are written as .csv, .tsv, .parquet, .gexf or .graphml.")


def write_predictions(table: pd.DataFrame, space: PairSpace, path: Path | None) -> None:
    if path is None:
        sys.stdout.write(_as_csv(table, ","))
        return
    ending = path.suffix.lower()
    with replacing(path) as temporary:
        if ending in (".gexf", ".graphml"):
            graph = as_graph(table, space)
            import networkx as nx

            (nx.write_gexf if ending == ".gexf" else nx.write_graphml)(graph, temporary)
        elif ending in (".parquet", ".pq"):
            table.assign(**_text_columns(table)).to_parquet(temporary, index=False)
        else:  # the byte-order mark tells Excel that it is UTF-8
            temporary.write_text(_as_csv(table, "\t" if ending == ".tsv" else ","), encoding="utf-8-sig")


def _text_columns(table: pd.DataFrame) -> pd.DataFrame:
    return table.select_dtypes(exclude=["integer", "floating"]).astype(object).map(str)


def _as_csv(table: pd.DataFrame, separator: str) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = _text_columns(table).replace(r"^([=+\-@\t\r])", r"'\1", regex=True)
    measures = (
        table.iloc[:, 2 if "source" in table else 3 :]
        .drop(columns="rater", errors="ignore")
        .select_dtypes("floating")
    )
    rounded = measures.map(lambda value: float(f"{value:.6g}"))
    return table.assign(**text, **rounded).to_csv(
        sep=separator, index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n"
    )
