"""Pajek files: every section type is read, or is named in an error."""

import networkx as nx
import pytest
from files import links_of, load, save

import sca_bayes as sca

pytestmark = pytest.mark.filterwarnings("error::sca_bayes.DataWarning")

VERTICES = '*Network trade\n*Vertices 3\n1 "a"\n2 "b"\n3 "c"\n'


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load_values(text, *flags):
    data = load(save("g.net", text), "--values", "weight", "--kind", "rating", *flags)
    assert len(set(map(tuple, data.pairs))) == len(data)
    return {source + target: value for (source, target), value in zip(data.pairs, data.labels)}


@pytest.mark.parametrize("rows", ["0 1.5 2\n3 0 0\n.5 6e0 0", "9 1.5\n2 3 9 0.000 0.5\n6 9"])
def test_asymmetric_matrix_keeps_every_off_diagonal_value(rows):
    expected = {"ab": 1.5, "ac": 2, "ba": 3, "bc": 0, "ca": 0.5, "cb": 6}
    assert load_values(f"{VERTICES}*Matrix\n{rows}", "--directed") == expected


def test_matrix_with_a_symmetric_pattern_but_different_values_is_directed():
    values = load_values(f"{VERTICES}*Matrix\n0 1 2\n3 0 4\n5 6 0", "--directed")
    assert values == {"ab": 1, "ac": 2, "ba": 3, "bc": 4, "ca": 5, "cb": 6}


def test_symmetric_matrix_has_each_pair_once():
    assert load_values(f"{VERTICES}*Matrix\n0 2 0\n2 0 4\n0 4 0") == {"ab": 2, "ac": 0, "bc": 4}
    data = load(save("g.net", f"{VERTICES}*Matrix\n0 1.0 0\n1.0 0 0\n0 0 0"))
    assert links_of(data) == {("a", "b")}


def test_two_mode_matrix_has_a_row_per_item_and_a_column_per_target():
    vertices = "*Vertices 5 2\n1 a\n2 b\n3 x\n4 y\n5 z\n"
    expected = {"ax": 1, "ay": 0, "az": 3, "bx": 4, "by": 5, "bz": 6}
    assert load_values(f"{vertices}*Matrix\n1 0 3\n4 5 6") == expected


@pytest.mark.parametrize(
    "sections",
    [
        "*Arcslist\n1 2 3\n2\n3 1",
        "*Arcs\n1 2\n*Arcslist\n1 3\n*Edges\n*Arcs\n3 1",
        "*Arcs\n1 2 1.0 c Red\n1\t3 c Red\nc a 1 c Red",
        "*Matrix\n0 1 1\n0 0 0\n1 0 0",
    ],
)
def test_lists_and_repeated_sections_give_the_same_arcs(sections):
    data = load(save("g.net", VERTICES + sections), "--directed")
    assert links_of(data) == {("a", "b"), ("a", "c"), ("c", "a")}


@pytest.mark.parametrize(
    "sections",
    [
        '*Edges :1 "work"\n1 2\n*Edgeslist :2 "play"\n3 1 2',
        '*Edges :1 "work"\n*Edges :2 "play"\n*Edges\n1: 1 2\n2: 1 3\n2: 2 3',
        '*Matrix :1 "work"\n0 1 0\n1 0 0\n0 0 0\n*Matrix :2 "play"\n0 0 1\n0 0 1\n1 1 0',
    ],
)
def test_relations_become_layers(sections):
    data = load(save("g.net", VERTICES + sections), "--layer", "relation")
    links = {name: links_of(data.only(name)) for name in data.layers}
    assert links == {"work": {("a", "b")}, "play": {("a", "c"), ("b", "c")}}


def test_vertex_attributes_are_features_and_drawing_styles_are_not():
    graph = nx.path_graph(["O'Neil", "b", "c", "d"])
    for node, team in zip(graph, ["red team", "blue"] * 2):
        graph.nodes[node].update(team=team, ic="Green")
    nx.write_pajek(graph, "g.net")
    features = load("g.net").features
    assert list(features) == ["team"] and features.loc["O'Neil", "team"] == "red team"


def test_vertex_times_are_named_in_a_warning():
    with pytest.warns(sca.DataWarning, match="times of its vertices"):
        load(save("g.net", '*Vertices 3\n1 "a" [1-3, 5-*]\n*Edges\n1 2\n'))


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ("*Arcs\n1 2 0,5", "line 7: expected a number such as 0.5, not '0,5'"),
        ("*Arcs\n1 2 heavy", "line 7: .*'heavy'"),
        ("*Arcs\n0 2", "line 7: .*none is '0'"),
        ("*Arcs\n1", "line 7: expected two vertices"),
        ("*Matrix\n0 1 0\n1 0 0", "3 rows of 3 values, but has 6"),
        ("*Matrix\n0 1 0\n0 0 0\n0 0 0\n*Edges\n2 3", "both directed and undirected"),
        ("*Arcs\n1 2\n*Partition age", r"line 8: a \*Partition section"),
        (f"*Arcs\n1 2\n{VERTICES}*Arcs\n2 3", r"2 \*Vertices sections"),
        ('3 "d"\n*Arcs\n1 2', "line 6: expected a new vertex number"),
    ],
)
def test_unreadable_content_is_named(sections, message):
    with pytest.raises(ValueError, match=rf"g\.net could not be read as a graph: .*{message}"):
        load(save("g.net", VERTICES + sections))
