"""GEXF of any version, rewritten to the subset of version 1.2 that NetworkX reads without loss."""

from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement

from sca_bayes.cli.graph_formats import EXPORT_HINT, MIXED_DIRECTIONS, xml_tree
from sca_bayes.errors import DataWarning, some, warn

_NAMESPACE = "http://www.gexf.net/1.2draft"
_TIME_ALIASES = {"timestamp": "start", "startopen": "start", "endopen": "end"}
_TIME_LISTS = ("timestamps", "intervals")
_TIME_ATTRIBUTES = {"start", "end", *_TIME_ALIASES, *_TIME_LISTS}
_TAG_ALIASES = {"slices": "spells", "slice": "spell"}  # version 1.1


def read_gexf(path: Path) -> Any:
    import networkx as nx

    return xml_tree.convert_tree(_normalize_tree(path, xml_tree.parse_xml(path)), _NAMESPACE, nx.read_gexf)


def _normalize_tree(path: Path, root: Element) -> Element:
    graph = xml_tree.get_only_graph(root)
    nodes, edges = list(graph.iter("node")), list(graph.iter("edge"))
    _flatten_nested_nodes(path, graph, nodes, edges)
    _resolve_direction(graph, edges)
    _normalize_times(graph, nodes)
    for attribute_class, elements in (("node", nodes), ("edge", edges)):
        _make_values_static(path, elements, _normalize_declarations(graph, attribute_class))
    for element_kind, elements, names in (
        ("edges", edges, ("kind", *_TIME_LISTS)),
        ("nodes", nodes, _TIME_LISTS),
    ):
        for name in names:
            if any(name in element.attrib for element in elements):
                warn(f"{path}: the {element_kind}' {name} cannot be read. {EXPORT_HINT}", DataWarning)
    if any(node.find("parents") is not None for node in nodes):
        warn(f"{path}: the nodes' parents cannot be read. {EXPORT_HINT}", DataWarning)
    xml_tree.renumber_edges(edges)
    return root


def _flatten_nested_nodes(path: Path, graph: Element, nodes: list[Element], edges: list[Element]) -> None:
    """Leave `graph` with one <nodes> and one <edges>, and record each nested node's parent as `pid`."""
    for parent in nodes:
        for node in parent.findall("nodes/node"):
            node.set("pid", parent.attrib["id"])
    for parent in (graph, *nodes):
        parent[:] = [child for child in parent if child.tag not in ("nodes", "edges")]
    SubElement(graph, "nodes").extend(nodes)
    SubElement(graph, "edges").extend(edges)
    if parent_ids := list(dict.fromkeys(node.attrib["pid"] for node in nodes if "pid" in node.attrib)):
        xml_tree.warn_of_nesting(path, parent_ids, "pid")


def _resolve_direction(graph: Element, edges: list[Element]) -> None:
    """Set `defaultedgetype` from the edges. A mutual edge is two arcs if any edge is directed."""
    default = graph.get("defaultedgetype", "undirected")
    edge_types = [edge.attrib.pop("type", default).lower() for edge in edges]
    if {"directed", "undirected"} <= set(edge_types):
        raise ValueError(f"{MIXED_DIRECTIONS}. {EXPORT_HINT}")
    is_directed = "directed" in edge_types or (default == "directed" and "undirected" not in edge_types)
    graph.set("defaultedgetype", "directed" if is_directed else "undirected")
    for edge, edge_type in zip(edges, edge_types):
        if is_directed and edge_type == "mutual":
            edge.set("type", edge_type)


def _normalize_times(graph: Element, nodes: list[Element]) -> None:
    """Express times as `start`, `end` and <spells>. They stay text, which is typed like a CSV column."""
    graph.set("timeformat", "string")
    for element in graph.iter():
        element.tag = _TAG_ALIASES.get(element.tag, element.tag)
        for alias, name in _TIME_ALIASES.items():
            if alias in element.attrib:
                element.set(name, element.attrib.pop(alias))
    if any(_has_time(node) or node.find("spells") is not None for node in nodes):
        graph.set("mode", "dynamic")  # otherwise the nodes' times would become features


def _has_time(element: Element) -> bool:
    return not _TIME_ATTRIBUTES.isdisjoint(element.attrib)


def _normalize_declarations(graph: Element, attribute_class: str) -> dict[str, str]:
    """Declare the attributes of "node" or "edge" as static, and return their titles by id."""
    titles = {}
    for declarations in graph.findall(f"attributes[@class='{attribute_class}']"):
        declarations.set("mode", "static")
        for attribute in declarations.findall("attribute"):
            attribute_id = attribute.get("id", "")
            title = attribute.get("title", attribute_id)
            if (attribute_class, attribute_id) == ("edge", "weight"):
                title = "weight"
            elif (attribute_class, title) == ("node", "label"):
                title = "label attribute"  # NetworkX overwrites "label" with the node's own label
            attribute.set("title", title)
            titles[attribute_id] = title
            if attribute.get("type") not in xml_tree.NON_TEXT_TYPES:
                attribute.set("type", "string")
            attribute[:] = [child for child in attribute if (child.text or "").strip()]
    return titles


def _make_values_static(path: Path, elements: list[Element], titles: dict[str, str]) -> None:
    """Leave each element with one <attvalues>. Raise ValueError if an attribute has several values."""
    timed_titles = set()
    for element in elements:
        if not (values := element.findall("attvalues/attvalue")):
            continue
        element[:] = [child for child in element if child.tag != "attvalues"]
        SubElement(element, "attvalues").extend(values)
        named_values = []
        for value in values:
            attribute_id = value.attrib.setdefault("for", value.get("id", ""))  # version 1.0 has `id`
            title = titles.get(attribute_id, attribute_id)
            named_values.append((title, value.get("value", "")))
            if _has_time(value):
                timed_titles.add(title)
                if title == "weight":  # a dynamic weight takes precedence over the static one
                    element.attrib.pop("weight", None)
        if "weight" in element.attrib:
            named_values.append(("weight", element.attrib["weight"]))
        if conflict := xml_tree.find_conflict(named_values):
            title, conflicting_values = conflict
            cause = "changes over time" if title in timed_titles else "has several values"
            raise ValueError(
                f"the attribute {title!r} of {xml_tree.describe_element(element)} {cause} "
                f"({some(conflicting_values)}), but only one value can be read. {EXPORT_HINT}"
            )
    if timed_titles:
        warn(
            f"{path}: the dynamic attributes {some(sorted(timed_titles))} have one value per "
            f"{elements[0].tag}, so their times are ignored.",
            DataWarning,
        )
