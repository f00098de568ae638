"""GEXF and GraphML as other programs write them."""

import gzip

import pytest
from files import links_of, load, save

import sca_bayes as sca

pytestmark = pytest.mark.filterwarnings("error::sca_bayes.DataWarning")

LINKS = {("a", "b"), ("c", "d")}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def gexf(space="http://gexf.net/1.3", graph="", kind="integer", node="", edges=("", ""), ages="1223"):
    nodes = "".join(
        f'<node id="{name}" label="Dr {name}" {node}><attvalues><attvalue for="0" value="{age}"/></attvalues>'
        '<viz:size value="9"/></node>'
        for name, age in zip("abcd", ages)
    )
    ties = "".join(f'<edge source="{a}" target="{b}" {more}/>' for (a, b), more in zip(sorted(LINKS), edges))
    return (
        f'<gexf xmlns="{space}" xmlns:viz="{space}/viz"><graph {graph}><attributes class="node">'
        f'<attribute id="0" title="age" type="{kind}"/></attributes>'
        f"<nodes>{nodes}</nodes><edges>{ties}</edges></graph></gexf>"
    )


def graphml(**attributes):
    """Each attribute is its type, and a value for each node."""
    names = {name: name.replace("_", " ") for name in attributes}
    keys = "".join(
        f'<key id="{k}" for="node" attr.name="{names[k]}" attr.type="{kind}"/>'
        for k, (kind, _) in attributes.items()
    )
    cells = ["".join(f'<data key="{k}">{v[n]}</data>' for k, (_, v) in attributes.items()) for n in range(4)]
    nodes = "".join(f'<node id="{name}">{own}</node>' for name, own in zip("abcd", cells))
    ties = "".join(f'<edge source="{a}" target="{b}"/>' for a, b in LINKS)
    return (
        f'<graphml xmlns="http://graphml.graphdrawing.org/xmlns">{keys}<graph>{nodes}{ties}</graph></graphml>'
    )


AGE = ("int", "1223")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("g.gexf", gexf("http://www.gexf.net/1.3")),
        ("g.gexf", gexf("http://gexf.net/1.2")),
        ("g.gexf", gexf("http://www.gephi.org/gexf/1.1draft")),
        ("g.gexf", gexf(kind="short")),
        ("g.gexf", gexf(kind="bigdecimal")),
        ("g.gexf.gz", gzip.compress(gexf("http://www.gexf.net/1.3").encode(), mtime=0)),
        ("g.graphml", graphml(age=("float", [n.hex() for n in (1.0, 2.0, 2.0, 3.0)]))),
        ("g.graphml", graphml(age=("short", "1223"))),
        ("g.graphml", graphml(age=AGE, id=("string", "wxyz"), label=("string", "WXYZ"))),
        (
            "g.graphml",
            graphml(
                age=AGE, SUID=("long", "5793"), shared_name=("string", "wxyz"), selected=("boolean", "0010")
            ),
        ),
    ],
    ids=range(10),
)
def test_the_users_attributes_alone_are_features(name, content):
    data = load(save(name, content))
    assert links_of(data) == LINKS and data.features.to_dict("list") == {"age": [1, 2, 2, 3]}


def test_cytoscapes_table_of_nodes():
    save("nodes.csv", "SUID,name,age\n71,a,1\n75,b,2\n73,c,2\n79,d,3\n")
    assert load("nodes.csv", save("links.txt", "a b\nc d\n")).feature_names == ["age"]


@pytest.mark.parametrize("name", ["Degree", "ClusteringCoefficient", "componentnumber", "Eccentricity"])
def test_statistics_of_the_graph_are_pointed_out(name):
    with pytest.warns(sca.DataWarning, match=f"'{name}'.*--ignore"):
        load(save("g.graphml", graphml(**{name: AGE})))
    assert load("g.graphml", "--ignore", name).feature_names == []
    assert load(save("g.graphml", graphml(degree=("string", ["BA", "MA"] * 2)))).feature_names == ["degree"]


@pytest.mark.parametrize("time_format", ["", 'timeformat="dateTime"', 'timeformat="date" idtype="string"'])
def test_a_dynamic_graph(time_format):
    edges = ['start="2020-05-01T10:00:00" end="2022-01-01"', 'start="2019-05-01T10:00:00"']
    save("g.gexf", gexf(graph=f'mode="dynamic" {time_format}', node='start="2019-01-01"', edges=edges))
    with (
        pytest.warns(sca.DataWarning, match="nodes' 'start' are ignored"),
        pytest.warns(sca.DataWarning, match="ignoring the values in 'end'"),
    ):
        data = load("g.gexf", "--time", "start")
    assert [links_of(data.only(wave)) for wave in data.layers] == [{("c", "d")}, {("a", "b")}]
    assert data.feature_names == ["age"]


def test_timestamps_are_starts_and_what_cannot_be_read_is_named():
    save("g.gexf", gexf(edges=['timestamp="2020.0"', 'timestamp="2019.0"']))
    assert load("g.gexf", "--time", "start").layers.tolist() == [2019, 2020]
    with pytest.warns(sca.DataWarning, match="kind cannot be read"):
        load(save("g.gexf", gexf(edges=['kind="a"', 'kind="b"'])))
    with pytest.warns(sca.DataWarning, match="times .* cannot be read"):
        load(save("g.net", "*Vertices 3\n*Edges\n1 2 1 [1-3]\n"))


def test_spells_are_not_times():
    spells = '><spells><spell start="1"/><spell start="3" end="4"/></spells></edge><other'
    with pytest.raises(ValueError, match=r"'spells' is blank, or a list.*row for each wave"):
        load(save("g.gexf", gexf(edges=[spells] * 2)), "--time", "spells")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("g.gexf", gexf(edges=['type="directed"', ""]), "both directed and undirected edges"),
        ("g.gexf", gexf(ages=[1, "NA", 2, 3]), "not of its attribute's type.*'NA'"),
        ("g.graphml", graphml(here=("boolean", ["yes"] * 4)), "not understood.*'yes'.*as CSV"),
        ("g.graphml", graphml(age=AGE)[:-20], "line 1, column"),
    ],
    ids=range(4),
)
def test_what_cannot_be_read_is_explained(name, content, cause):
    with pytest.raises(ValueError, match=f"{name} could not be read as a graph: .*{cause}"):
        load(save(name, content))
