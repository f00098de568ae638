"""Cells, columns and names that change what a table of links means."""

import unicodedata

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from files import links_of, load, save
from helpers import fit
from stacks import LINKS as BY_YEAR
from stacks import waved

import sca_bayes as sca
from sca_bayes import PairData
from sca_bayes.cli import main
from sca_bayes.data.training import prepare

pytestmark = pytest.mark.filterwarnings(
    "error::sca_bayes.DataWarning",
    "ignore:.*zero, negative or false",
    "ignore:.*once above zero",
)

ITEMS = pd.DataFrame({"x": np.arange(6.0)}, list("abcdef"))
EDGES = pd.DataFrame({"source": list("abce"), "target": list("bcdf")})
DECOMPOSED = unicodedata.normalize("NFD", "Zoë")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def answers(data):
    """For each of EDGES, its label, or None if it is unobserved."""
    labels = dict(zip(map(tuple, data.pairs), data.labels))
    return [labels.get(tuple(pair)) for pair in EDGES.to_numpy()]


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("link", [1, None, 1, None], [1, 0, 1, 0]),
        ("link", [1, None, 0, 1], [1, None, 0, 1]),
        ("Linked", ["yes", "?", "no", "yes"], [1, None, 0, 1]),
        ("label", [True, False, None, True], [1, 0, None, 1]),
        ("rating", [4, 2, None, 5], [1, 1, None, 1]),
        ("weight", ["0", "1,200", "N/A", "1,5"], [0, 1, None, 1]),
        ("weight", [4, 2, None, 5], [1, 1, 1, 1]),
    ],
)
def test_a_row_with_no_answer_is_a_link_only_in_a_list_of_edges(name, cells, expected):
    table = EDGES.assign(**{name: cells})
    save("items.csv", ITEMS.to_csv()), save("links.csv", table.to_csv(index=False))
    for read in (lambda: PairData.from_links(ITEMS, table, "all"), lambda: load("items.csv", "links.csv")):
        with pytest.warns(sca.DataWarning, match=f"'{name}' is blank or has no answer"):
            assert answers(read()) == expected


def test_a_blank_is_judged_by_the_whole_column_and_yields_to_an_answer():
    table = EDGES.assign(link=[1, 0, 1, None], layer=list("ppqq"))
    with pytest.warns(sca.DataWarning, match="unobserved"):
        assert answers(PairData.from_layers(ITEMS, table, "all").only("q")) == [0, 0, 1, None]
    again = pd.concat([EDGES.assign(link=[1, 0, 1, 1]), EDGES.assign(link=np.nan)])
    with pytest.warns(sca.DataWarning, match="unobserved"):
        assert answers(PairData.from_links(ITEMS, again, "all")) == [1, 0, 1, 1]


def test_an_edge_of_a_graph_is_a_link_with_or_without_a_weight():
    graph = nx.from_pandas_edgelist(EDGES)
    graph.edges["a", "b"]["weight"] = 1
    nx.write_graphml(graph, "g.graphml")
    for data in (PairData.from_networkx(graph), PairData.from_links(ITEMS, graph.edges), load("g.graphml")):
        assert answers(data) == [1] * 4


@pytest.mark.parametrize("cells", [["x", None, "x", None], ["friend", "foe"] * 2, [0.5, 2, 3, 9]])
def test_a_column_that_varies_is_named(cells):
    table = EDGES.assign(said=cells)
    columns = ("source", "target") if None in cells else None  # marks could say which rows are links
    for read in (
        lambda: PairData.from_links(ITEMS, table, columns=columns),
        lambda: PairData.from_networkx(nx.from_pandas_edgelist(table, edge_attr=True)),
        lambda: PairData.from_layers(ITEMS, table.assign(layer=list("ppqq")), columns=columns),
    ):
        with pytest.warns(sca.DataWarning, match="ignoring the values in 'said'"):
            assert read().labels.sum() == 4


def test_edges_between_layers_are_dropped_from_muxvizs_rows():
    save("net.edges", "a 1 b 1 1\nb 1 c 2 1\nc 2 d 2 1\ne 1 f 1 1\n")
    with pytest.warns(sca.DataWarning, match="between layers, in lines 2"):
        data = load("net.edges", "--layer", "2", "--ends", "1", "3")
    assert [links_of(data.only(name)) for name in "12"] == [{("a", "b"), ("e", "f")}, {("c", "d")}]


@pytest.mark.parametrize("flag", ["--layer", "--time", "--labels"])
def test_a_column_cannot_be_an_end_as_well(flag):
    with pytest.raises(ValueError, match=r"links\.csv: Two columns of ids are needed beside 'n'"):
        load(save("links.csv", "who,n\na,1\nb,0\n"), flag, "n")


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, pd.DataFrame])
@pytest.mark.parametrize("shape", [(6, 2), (2, 6)])
def test_zeros_and_ones_across_two_modes_are_a_matrix(form, shape):
    cells = np.resize([1, 0, 0, 1, 1], shape)
    data = PairData.from_links(np.eye(shape[0]), form(cells), "all", targets=np.eye(shape[1]))
    assert links_of(data) == set(map(tuple, np.argwhere(cells)))


def test_numbers_that_are_stored_as_text():
    def names(cells):
        return prepare(PairData.from_links(ITEMS.assign(x=cells), EDGES))[0].items.encoder.names

    for cells in (["1.5", "2.25", "3"] * 2, ["1.5", 2, None] * 2, ["-1", "1e3", "4"] * 2):
        with pytest.warns(sca.DataWarning, match="'x' holds numbers as text .* read as numbers"):
            assert names(cells) == ["x"]
    with pytest.warns(sca.DataWarning, match="read as labels.*pd.to_numeric"):
        assert names(["1", "2", "3"] * 2) == ["x=1", "x=2", "x=3"]
    assert len(names(["01", "20", "30"] * 2)) == len(names(pd.Categorical(["1.1", "1.10", "2"] * 2))) == 3


@pytest.mark.parametrize("other", ["Zoë ", DECOMPOSED])
def test_names_that_look_the_same_are_one(other):
    layers = PairData.from_layers(ITEMS, EDGES.assign(layer=["Zoë", other, "work", "work"])).layers
    assert layers.tolist() == ["Zoë", "work"]
    teams = PairData.from_links(ITEMS.assign(x=["Zoë", other, "b"] * 2), EDGES)
    assert prepare(teams)[0].items.encoder.levels == {"x": ["Zoë", "b"]}
    links = pd.DataFrame({"source": [other, "Zoë"], "target": ["a", "b"]})
    save("links.csv", links.to_csv(index=False))
    listed = pd.DataFrame(index=["Zoë", "a", "b"])
    for data in (PairData.from_links(None, links), PairData.from_links(listed, links), load("links.csv")):
        assert len(data.ids) == 3 and links_of(data) == {("Zoë", "a"), ("Zoë", "b")}


@pytest.mark.parametrize("other", ["zoë li", "Zoe Li", "Zoë  Li", "Zoë_Li", "Zoë Li."])
def test_names_that_differ_slightly_are_pointed_out(other):
    links, items = [("Zoë Li", "a"), (other, "b")], pd.DataFrame(index=["Zoë Li", "a", "b"])
    tables = {1: items, 2: items.rename({"Zoë Li": other})}
    for read in (
        lambda: PairData.from_links(None, links),
        lambda: PairData.from_networkx(nx.Graph(links)),
        lambda: PairData.from_links(items, links, drop_unknown=True),
        lambda: PairData.from_waves(tables, {1: links[:1], 2: links[1:]}),
        lambda: PairData.from_layers(ITEMS, {"Zoë Li": EDGES, other: EDGES}),
        lambda: load(save("links.csv", pd.DataFrame(links, columns=["from", "to"]).to_csv())),
    ):
        with pytest.warns(sca.DataWarning) as caught:
            read()
        assert all(repr(name) in str(caught[0].message) for name in ("Zoë Li", other))


def test_a_number_and_its_text_are_pointed_out():
    with pytest.warns(sca.DataWarning, match="count as different: 1, '1'"):
        PairData.from_links(None, [(1, 2), ("1", 3)])


def test_names_that_differ_in_substance_are_not():
    names = ["C", "C++", "A-", "A", "1.10", "11.0", "-1", "1", "1-12", "11-2"]
    assert len(PairData.from_links(None, list(zip(names[::2], names[1::2]))).ids) == len(names)


def test_query_with_undeclared_wave_column_is_rejected(capsys):
    result = fit(sca.SCA(0), waved(), sca.infer.MAP(2))
    asked = pd.DataFrame(BY_YEAR[2020][:2], columns=["source", "target"]).assign(round=2020)
    with pytest.raises(ValueError, match=r"'round' has no role.*rename it to 'wave'"):
        result.predict(asked)
    result.save("fit.nc")
    assert main(["predict", "fit.nc", "--pairs", save("asked.csv", asked.to_csv())]) == 1
    assert "asked.csv: Column 'round' has no role" in capsys.readouterr().err
