"""Nesting, defaults, parallel edges and dynamic attributes in GraphML and GEXF."""

import pytest
from files import links_of, load, save

import sca_bayes as sca

pytestmark = pytest.mark.filterwarnings("error::sca_bayes.DataWarning")

NODES = '<node id="a"/><node id="b"/><node id="c"/>'
VALUE_FLAGS = ("--values", "weight", "--kind", "rating")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_edge(endpoints, attributes="", content=""):
    return f'<edge source="{endpoints[0]}" target="{endpoints[1]}" {attributes}>{content}</edge>'


def save_graphml(content, keys=""):
    root = '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">'
    return save("g.graphml", f'{root}{keys}<graph edgedefault="undirected">{content}</graph></graphml>')


def save_gexf(edges, nodes=NODES):
    declarations = (
        '<attributes class="edge" mode="dynamic"><attribute id="weight" title="Weight" type="float"/>'
        '</attributes><attributes class="node" mode="dynamic"><attribute id="0" title="age" type="integer"/>'
        '<attribute id="1" title="label" type="string"/></attributes>'
    )
    graph = f"<graph>{declarations}<nodes>{nodes}</nodes><edges>{edges}</edges></graph>"
    return save("g.gexf", f'<gexf xmlns="http://gexf.net/1.3">{graph}</gexf>')


def make_timed_values(attribute_id, *values):
    elements = (f'<attvalue for="{attribute_id}" value="{v}" start="{t}"/>' for t, v in enumerate(values))
    return f"<attvalues>{''.join(elements)}</attvalues>"


@pytest.mark.parametrize("marker", ["", 'yfiles.foldertype="group"', 'yfiles.foldertype="folder"'])
def test_nested_graphml_keeps_nodes_and_edges_at_every_depth(marker):
    innermost = f'<node id="e"><graph><node id="f"/><node id="g"/>{make_edge("fg")}</graph></node>'
    nested = f'<node id="d" {marker}><graph>{innermost}<node id="h"/>{make_edge("fh")}</graph></node>'
    with pytest.warns(sca.DataWarning, match="nested .*'d', 'e'"):
        data = load(save_graphml(NODES + nested + make_edge("ag")))
    assert links_of(data) == {("a", "g"), ("f", "g"), ("f", "h")}
    expected_parents = dict.fromkeys("abcd", "(top level)") | {"e": "d", "f": "e", "g": "e", "h": "d"}
    assert data.features["parent"].to_dict() == expected_parents


def test_nested_gexf_keeps_the_edges_inside_a_node():
    nested = (
        f'<node id="p"><nodes><node id="x"/><node id="y"/></nodes><edges>{make_edge("xy")}</edges></node>'
    )
    with pytest.warns(sca.DataWarning) as records:
        data = load(save_gexf(make_edge("ab"), NODES + nested))
    assert "nested" in str(records[0].message)
    assert links_of(data) == {("a", "b"), ("x", "y")} and len(data.ids) == 6


@pytest.mark.parametrize("domain", ['for="all"', ""])
def test_graphml_default_for_all_applies_to_nodes_and_edges(domain):
    keys = f'<key id="w" {domain} attr.name="weight" attr.type="int"><default> 7 </default></key>'
    nodes = '<node id="a"><data key="w">2</data></node><node id="b"/><node id="c"/>'
    edges = make_edge("ab", content='<data key="w">3</data>') + make_edge("bc")
    data = load(save_graphml(nodes + edges, keys), *VALUE_FLAGS)
    assert data.labels.tolist() == [3, 7] and data.features["weight"].tolist() == [2, 7, 7]


def test_graphml_ports_are_named_and_their_edges_are_kept():
    content = NODES + '<node id="d"><port name="north"/></node>' + make_edge("ad", 'targetport="north"')
    with pytest.warns(sca.DataWarning, match="ports of 'd'"):
        assert links_of(load(save_graphml(content))) == {("a", "d")}


def test_graphml_value_that_is_xml_is_named():
    node = '<node id="d"><data key="k"><name>Dee</name></data></node>'
    with pytest.warns(sca.DataWarning, match="XML elements in 'person'"):
        load(save_graphml(NODES + node + make_edge("ab"), '<key id="k" for="node" attr.name="person"/>'))


def test_edges_that_all_declare_a_direction_override_the_default():
    graphml = save_graphml(NODES + make_edge("ba", 'directed="1"') + make_edge("bc", 'directed="true"'))
    assert links_of(load(graphml, "--directed")) == {("b", "a"), ("b", "c")}
    gexf = save_gexf(make_edge("ba", 'type="directed"') + make_edge("bc", 'type="mutual"'))
    assert links_of(load(gexf, "--directed")) == {("b", "a"), ("b", "c"), ("c", "b")}


@pytest.mark.filterwarnings("ignore::sca_bayes.DataWarning")
def test_parallel_edges_with_equal_ids_keep_their_values():
    weights = [("ab", 2), ("ab", 5), ("bc", 1)]
    gexf = save_gexf("".join(make_edge(pair, f'id="0" weight="{weight}"') for pair, weight in weights))
    edges = "".join(make_edge(pair, 'id="0"', f'<data key="w">{weight}</data>') for pair, weight in weights)
    graphml = save_graphml(NODES + edges, '<key id="w" for="edge" attr.name="weight" attr.type="int"/>')
    for name in (gexf, graphml):
        assert load(name, *VALUE_FLAGS).labels.tolist() == [2, 5, 1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("</graph><graph>", "2 top-level graphs"),
        ('<node id="d"><graph><hyperedge><endpoint node="a"/></hyperedge></graph></node>', "hyperedges"),
        ('<node id="d"><locator href="more.graphml"/></node>', "locator"),
        (f'<node id="d"><graph edgedefault="directed">{make_edge("bc")}</graph></node>', "both directed"),
        ('<node id="d"><graph><node id="a"/></graph></node>', "more than one node has the id 'a'"),
        ('<node id="d"><data key="k">1</data><data key="k">2</data></node>', "'d' has several values of 'k'"),
    ],
)
def test_unreadable_graphml_construct_is_named(content, message):
    with pytest.raises(ValueError, match=rf"g\.graphml could not be read as a graph: .*{message}"):
        load(save_graphml(NODES + make_edge("ab") + content, '<key id="k" for="node"/>'))


def test_gexf_attribute_that_changes_over_time_is_rejected():
    with pytest.raises(ValueError, match="'weight' of the edge from 'a' to 'b' changes over time"):
        load(save_gexf(make_edge("ab", content=make_timed_values("weight", 4, 4, 2))))
    node = f'<node id="d">{make_timed_values("0", 30, 31)}</node>'
    with pytest.raises(ValueError, match="'age' of node 'd' changes over time"):
        load(save_gexf(make_edge("ab"), NODES + node))


def test_gexf_dynamic_attribute_with_one_value_is_read():
    nodes = "".join(
        f'<node id="{n}">{make_timed_values("0", age, age)}</node>' for age, n in enumerate("abc")
    )
    edges = make_edge("ab", 'weight="1"', make_timed_values("weight", 4, 4.0)) + make_edge("bc")
    with pytest.warns(sca.DataWarning, match="dynamic attributes '(age|weight)'"):
        data = load(save_gexf(edges, nodes), *VALUE_FLAGS)
    assert data.labels.tolist() == [4, 1] and data.features["age"].tolist() == [0, 1, 2]


def test_gexf_attribute_titled_label_is_kept():
    nodes = "".join(
        f'<node id="{name}" label="{name}"><attvalues><attvalue for="1" value="{group}"/></attvalues></node>'
        for name, group in zip("abcd", "xxyy")
    )
    assert load(save_gexf(make_edge("ab"), nodes)).features["label attribute"].tolist() == list("xxyy")


@pytest.mark.parametrize(
    ("node", "edge_content", "message"),
    [
        ('<node id="d" start="1"/>', "", "nodes' 'start' are ignored"),
        ('<node id="d" intervals="&lt;[1, 2]>"/>', "", "nodes' intervals"),
        ('<node id="d"><parents><parent for="a"/></parents></node>', "", "nodes' parents"),
        ("", '<slices><slice start="1"/><slice start="3"/></slices>', "ignoring the values in 'spells'"),
    ],
)
def test_unread_gexf_times_and_parents_are_named(node, edge_content, message):
    with pytest.warns(sca.DataWarning, match=message):
        data = load(save_gexf(make_edge("ab", content=edge_content) + make_edge("bc"), NODES + node))
    assert data.feature_names == [] and links_of(data) == {("a", "b"), ("b", "c")}
