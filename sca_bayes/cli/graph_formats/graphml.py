"""GraphML, rewritten to the subset that NetworkX reads without loss."""

import re
from copy import deepcopy
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement

from sca_bayes.cli.graph_formats import EXPORT_HINT, MIXED_DIRECTIONS, xml_tree
from sca_bayes.errors import DataWarning, some, warn

_NAMESPACE = "http://graphml.graphdrawing.org/xmlns"
_UNSUPPORTED_TAGS = {
    "hyperedge": "hyperedges, but an edge must join exactly two nodes",
    "locator": "a locator, which refers to content in another file",
}
_HEX_FLOAT = re.compile(r"-?0x[\da-f.]+p[-+]\d+")  # as graph-tool writes floats


def read_graphml(path: Path) -> Any:
    import networkx as nx

    return xml_tree.convert_tree(_normalize_tree(path, xml_tree.parse_xml(path)), _NAMESPACE, nx.read_graphml)


def _normalize_tree(path: Path, root: Element) -> Element:
    graph = xml_tree.get_only_graph(root)
    for tag, description in _UNSUPPORTED_TAGS.items():
        if graph.find(f".//{tag}") is not None:
            raise ValueError(f"it has {description}. {EXPORT_HINT}")
    _normalize_keys(root)
    _resolve_direction(graph)
    _flatten_nested_graphs(path, root, graph)
    _remove_ports(path, graph)
    _normalize_data(path, root, graph)
    xml_tree.renumber_edges(graph.iter("edge"))
    return root


def _normalize_keys(root: Element) -> None:
    """Complete each <key>, and declare a default for "all" once for nodes and once for edges."""
    for key in root.findall("key"):
        key.attrib.setdefault("attr.name", key.get("id", ""))
        if key.get("attr.type") not in xml_tree.NON_TEXT_TYPES:
            key.set("attr.type", "string")
        if (default := key.find("default")) is None:
            continue
        default.text = _normalize_text(default.text)
        if not default.text:
            key.remove(default)
        elif key.get("for", "all") == "all":
            key.set("for", "node")
            root.append(edge_key := deepcopy(key))
            edge_key.attrib.update({"for": "edge", "id": f"{key.get('id')} for edges"})


def _normalize_text(text: str | None) -> str:
    text = (text or "").strip()
    return repr(float.fromhex(text)) if _HEX_FLOAT.fullmatch(text) else text


def _resolve_direction(graph: Element) -> None:
    """Set `edgedefault` to the direction of all edges, which nested graphs and edges may each declare."""
    directions = set()
    pending = [(graph, "undirected")]
    while pending:
        subgraph, inherited_default = pending.pop()
        default = subgraph.get("edgedefault", inherited_default)
        pending += [(nested, default) for nested in subgraph.findall("*/graph")]
        for edge in subgraph.findall("edge"):
            declared = edge.attrib.pop("directed", None)
            directions.add(default == "directed" if declared is None else declared.lower() in ("true", "1"))
    if len(directions) > 1:
        raise ValueError(f"{MIXED_DIRECTIONS}. {EXPORT_HINT}")
    if directions:
        graph.set("edgedefault", "directed" if directions.pop() else "undirected")


def _flatten_nested_graphs(path: Path, root: Element, graph: Element) -> None:
    """Move every node and edge to `graph`, and record each nested node's parent as an attribute."""
    nodes, edges = list(graph.iter("node")), list(graph.iter("edge"))
    parents = [element for element in nodes + edges if element.find("graph") is not None]
    for node in nodes:
        node.attrib.pop("yfiles.foldertype", None)  # NetworkX would look for this node's nested graph
    if not parents:
        return
    name = "parent"
    while any(name in (key.get("id"), key.get("attr.name")) for key in root.findall("key")):
        name += "_"
    key = SubElement(root, "key", {"id": name, "for": "node", "attr.name": name, "attr.type": "string"})
    SubElement(key, "default").text = "(top level)"
    parent_ids = [parent.get("id") or xml_tree.describe_element(parent) for parent in parents]
    for parent, parent_id in zip(parents, parent_ids):
        for nested in parent.findall("graph"):
            parent.remove(nested)
            for node in nested.findall("node"):
                SubElement(node, "data", key=name).text = parent_id
    graph[:] = nodes + edges
    xml_tree.warn_of_nesting(path, parent_ids, name)


def _remove_ports(path: Path, graph: Element) -> None:
    if nodes := graph.findall("node[port]"):
        node_ids = some([node.get("id") for node in nodes])
        warn(f"{path}: the ports of {node_ids} are ignored; an edge to a port joins its node.", DataWarning)
    for node in nodes:
        node[:] = [child for child in node if child.tag != "port"]


def _normalize_data(path: Path, root: Element, graph: Element) -> None:
    """Strip the text of each <data>. Reject conflicting values, and warn of values that are XML."""
    names = {key.get("id"): key.attrib["attr.name"] for key in root.findall("key") if not _is_yed_key(key)}
    structured_names = set()
    for element in graph.findall("node") + graph.findall("edge"):
        named_values = []
        for data in element.findall("data"):
            data.text = _normalize_text(data.text)
            if (name := names.get(data.get("key"))) is not None:
                named_values.append((name, data.text))
                if len(data):
                    structured_names.add(name)
        if conflict := xml_tree.find_conflict(named_values):
            raise ValueError(
                f"{xml_tree.describe_element(element)} has several values of {conflict[0]!r}: "
                f"{some(conflict[1])}. {EXPORT_HINT}"
            )
    if structured_names:
        warn(f"{path}: the XML elements in {some(sorted(structured_names))} cannot be read.", DataWarning)


def _is_yed_key(key: Element) -> bool:
    return "yfiles.type" in key.attrib
