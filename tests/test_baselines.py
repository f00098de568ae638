"""The studies' graph statistics, against NetworkX and plain loops."""

import networkx as nx
import numpy as np
import pytest

from inference import graph_statistics as statistics


def test_closure_matches_networkx_and_a_sum_over_paths():
    graph = nx.gnp_random_graph(20, 0.3, seed=0)
    pairs = list(nx.non_edges(graph))
    matrix = statistics.adjacency(np.array(graph.edges).T, np.ones(len(graph.edges)), len(graph))
    shared, allocation, three_steps, _ = statistics.closure(matrix, np.array(pairs).T)
    assert shared.tolist() == [len(list(nx.common_neighbors(graph, *pair))) for pair in pairs]
    assert allocation == pytest.approx([s for *_, s in nx.resource_allocation_index(graph, pairs)], rel=1e-5)
    paths = [
        sum((graph.degree[u] * graph.degree[v]) ** -0.5 for u in graph[a] for v in graph[u] if v in graph[b])
        for a, b in pairs
    ]
    assert three_steps == pytest.approx(paths, rel=1e-5)


def test_cross_fitting_keeps_the_order_and_hides_each_pair_from_itself():
    rows = statistics.cross_fitted(
        lambda known, asked: np.column_stack([np.flatnonzero(asked), known[asked]]), 37, seed=0
    )
    assert rows.tolist() == [[pair, 0] for pair in range(37)]
