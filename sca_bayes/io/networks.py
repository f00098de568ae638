"""Predicted links as a NetworkX graph, with only the plain values that GEXF and GraphML can hold."""

from typing import Any

import numpy as np
import pandas as pd

from sca_bayes.analyse.pairs import main_reasons
from sca_bayes.analyse.search.top_links import top_links
from sca_bayes.data.pair_data import PairData
from sca_bayes.data.pairs import PairSpace
from sca_bayes.posterior.posterior import Posterior
from sca_bayes.predict import evaluation
from sca_bayes.predict.question import ask


def to_networkx(
    posterior: Posterior,
    links: Any = 100,
    features: Any = None,
    interval: float = 0.9,
    *,
    targets: Any = None,
    covariates: Any = None,
    layer: Any = None,
) -> Any:
    """A graph of predicted links, which `nx.write_gexf` and `nx.write_graphml` save for Gephi.

    An edge has the columns of `predict`, its likeliest `reason`, and its probability or mean as `weight`.

    Args:
        links: how many of `top_links` to take; or (P, 2) pairs, such as a table from `top_links`.
    """
    if not np.iterable(links) and not isinstance(links, PairData):
        links = top_links(
            posterior, links, None, features, interval, targets=targets, covariates=covariates, layer=layer
        )
    rows = ask(posterior, links, features, targets, covariates, layer)
    table = evaluation.summary(posterior, rows, interval).assign(reason=main_reasons(posterior, rows))
    return as_graph(table, posterior.items.space)


def as_graph(links: pd.DataFrame, space: PairSpace) -> Any:
    """`links` has the columns of `predict`, and any others."""
    if "source" not in links:
        raise ValueError("A graph's edges are pairs, and these are triplets. Ask about pairs.")
    try:
        import networkx as nx
    except ImportError as error:
        raise ImportError("A graph needs NetworkX: pip install 'sca-bayes[graphs]'.") from error
    kinds = (
        (nx.MultiGraph, nx.MultiDiGraph)
        if {"layer", "wave", "rater"} & set(links)
        else (nx.Graph, nx.DiGraph)
    )
    graph = kinds[space.directed]()
    sources, targets = links["source"].tolist(), links["target"].tolist()
    if space.two_mode:
        labels = list(map(str, targets))
        if set(labels) & set(map(str, sources)):  # files spell ids as text, so 7 and "7" would merge too
            targets = [f"target {label}" for label in labels]
        graph.add_nodes_from(sources, bipartite=0)
        graph.add_nodes_from((node, {"bipartite": 1, "label": text}) for node, text in zip(targets, labels))
    attributes = links.drop(columns=["source", "target"]).dropna(axis=1, how="all")
    if len(links) and (attributes.iloc[:, 0] >= 0).all():  # layouts cannot use a negative weight
        attributes["weight"] = attributes.iloc[:, 0]
    graph.add_edges_from(zip(sources, targets, _to_edge_attributes(attributes)))
    return graph


def _to_edge_attributes(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return a dict per row, without missing values. A column that is not numeric or boolean becomes text."""
    columns = {name: _to_builtin_values(column) for name, column in table.items()}
    return [
        {name: values[index] for name, values in columns.items() if is_present[name]}
        for index, is_present in enumerate(table.notna().to_dict("records"))
    ]


def _to_builtin_values(column: pd.Series) -> list[Any]:
    column = pd.Series(column.tolist())  # infers the dtype of a categorical or object column
    return (column if column.dtype.kind in "biuf" else column.astype(str)).tolist()
