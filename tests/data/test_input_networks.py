"""Matrices and graphs as other tools make them."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import sca_bayes as sca

pytestmark = pytest.mark.filterwarnings("error::sca_bayes.DataWarning")

ITEMS = pd.DataFrame({"age": [30.0, 41, 52, 63, 25]}, index=["a", "b", "c d", 7, "e"])
ARCS = [("a", "b"), ("a", 7), ("c d", "b"), ("e", "a"), ("b", 7)]
EDGES = pd.DataFrame(ARCS, columns=["who", "whom"])
SQUARE = nx.to_pandas_adjacency(nx.Graph(ARCS), ITEMS.index)


def labels(matrix, items=ITEMS, **options):
    data = sca.PairData.from_links(items, matrix, "all", **options)
    return dict(zip(map(tuple if data.directed else frozenset, data.pairs), data.labels))


def changed(value, *cells):
    matrix = SQUARE.copy()
    for cell in cells:
        matrix.loc[cell] = value
    return matrix


HOLED = changed(np.nan, ("a", "c d"), ("c d", "a"))


@pytest.mark.parametrize(
    "matrix",
    [
        HOLED,
        HOLED.iloc[::-1],
        HOLED.to_numpy(),
        sp.csr_array(HOLED.to_numpy()),
        np.triu(HOLED),
        np.where(np.tri(5), np.nan, HOLED),
    ],
)
def test_a_blank_cell_is_an_unobserved_pair(matrix):
    assert labels(matrix) == labels(ARCS, unobserved=[("a", "c d")]) != labels(ARCS)


def test_one_end_may_answer_for_both():
    silent = changed(np.nan, ("b", slice(None)))
    assert labels(silent) == labels(ARCS)
    assert len(labels(silent, directed=True)) == 5 * 4 - 4


@pytest.mark.parametrize(
    ("code", "message"), [(10, "has 10 among.*count as links"), (-1, "2 negative cells")]
)
def test_a_code_among_zeros_and_ones_is_named(code, message):
    with pytest.warns(sca.DataWarning, match=message):
        assert sum(labels(changed(code, ("e", 7), (7, "e"))).values()) == 5 + (code > 0)
    assert labels(changed(2, ("a", "b"), ("b", "a"))) == labels(ARCS)


@pytest.mark.parametrize("items", [ITEMS, None], ids=["items", "none"])
def test_rs_header_and_totals(items):
    headed = SQUARE.set_axis(["a", "b", "c.d", "X7", "e"], axis=1).assign(Sum=SQUARE.sum(axis=1))
    headed.loc["Sum"] = headed.sum()
    assert labels(headed, items) == labels(ARCS)


@pytest.mark.parametrize("margins", [False, True])
@pytest.mark.parametrize("has_items", [False, True])
def test_a_cross_tabulation_need_not_be_square(margins, has_items):
    edges = EDGES.astype(str)
    table, items = pd.crosstab(edges["who"], edges["whom"], margins=margins), ITEMS.rename(index=str)
    with pytest.warns(sca.DataWarning, match="lacks a row or a column for '7'"):
        assert labels(table, items if has_items else None, directed=True) == labels(
            edges, items, directed=True, columns=("who", "whom")
        )


def test_defaults_are_values():
    graph = nx.Graph([(1, 2), (2, 3, {"weight": 2})], node_default={"team": "a"}, edge_default={"weight": 0})
    graph.nodes[3]["team"] = "b"
    with pytest.warns(sca.DataWarning, match="those are not links"):
        data = sca.PairData.from_networkx(graph)
    assert data.features["team"].tolist() == ["a", "a", "b"] and data.labels.sum() == 1


@pytest.mark.parametrize("drawing", ["x y r g b size", "x y shape_type", "id x y shape"])
def test_a_drawing_is_not_a_feature(drawing):
    graph = nx.path_graph(4)
    nx.set_node_attributes(graph, {n: dict.fromkeys([*drawing.split(), "age"], n / 2) for n in graph})
    graph.nodes[0].update(viz={"size": 3}, parents=2)
    assert sca.PairData.from_networkx(graph).feature_names == ["age", "parents"]


@pytest.mark.parametrize("names", [["x", "y"], ["modularity_class"], ["betweenesscentrality"]])
def test_what_may_come_from_the_links_is_named(names):
    graph = nx.path_graph(4)
    nx.set_node_attributes(graph, {n: dict.fromkeys(names, n / 2) for n in graph})
    with pytest.warns(sca.DataWarning, match=f"'{names[0]}'.*attributes="):
        sca.PairData.from_networkx(graph)
    assert sca.PairData.from_networkx(graph, attributes=names).feature_names == names


def test_a_bipartite_graph_has_pairs_across_its_sides_only():
    graph = nx.Graph([("club", "ann"), ("bo", "club"), ("bo", "choir"), ("cy", "choir")])
    graph.add_nodes_from(["ann", "bo", "cy"], bipartite=0, age=30)
    graph.add_nodes_from(["club", "choir"], bipartite=1, fee=5)
    data = sca.PairData.from_networkx(graph, "all")
    assert (len(data), data.feature_names, list(data.targets)) == (3 * 2, ["age"], ["fee"])
    assert ["ann", "club"] in data.pairs[data.labels == 1].tolist() and data.labels.sum() == 4
    assert len(sca.PairData.from_networkx(graph, "all", two_mode=False)) == 10
    with pytest.warns(sca.DataWarning, match="bipartite.*two_mode=True"):
        sca.PairData.from_networkx(graph, covariates={"km": np.ones((5, 5))})
    graph.add_edge("ann", "bo")
    assert len(sca.PairData.from_networkx(graph, "all")) == 10
