"""Parsing and checks that the GraphML and GEXF readers share.

NetworkX skips or overwrites the constructs that it does not support. Each reader therefore rewrites the
element tree to one flat graph, or raises ValueError, before NetworkX converts the values.
"""

import gzip
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from sca_bayes.cli.graph_formats import EXPORT_HINT
from sca_bayes.errors import DataWarning, some, warn

# A value of any other declared type is read as text, and is then typed like a CSV column.
NON_TEXT_TYPES = {"int", "integer", "long", "float", "double", "boolean"}


def parse_xml(path: Path) -> Element:
    """Return the root element, with the root's namespace removed from every tag."""
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        root = ElementTree.parse(file).getroot()
    namespace_prefix = root.tag[: root.tag.find("}") + 1]
    for element in root.iter():
        element.tag = element.tag.removeprefix(namespace_prefix)
    return root


def get_only_graph(root: Element) -> Element:
    """Return the one top-level <graph>. Raise ValueError for any other count, or for a duplicate node id."""
    graphs = root.findall("graph")
    if len(graphs) != 1:
        raise ValueError(f"it has {len(graphs)} top-level graphs, but must have 1. Save one graph per file.")
    id_counts = Counter(node.get("id") for node in graphs[0].iter("node"))
    if None in id_counts:
        raise ValueError("a <node> has no id.")
    if duplicate_ids := [node_id for node_id, count in id_counts.items() if count > 1]:
        raise ValueError(f"more than one node has the id {some(duplicate_ids)}.")
    if any({"source", "target"} - edge.attrib.keys() for edge in graphs[0].iter("edge")):
        raise ValueError("an <edge> has no source or no target.")
    return graphs[0]


def describe_element(element: Element) -> str:
    if element.tag == "node":
        return f"node {element.get('id')!r}"
    return f"the edge from {element.get('source')!r} to {element.get('target')!r}"


def find_conflict(named_values: Iterable[tuple[str, str]]) -> tuple[str, list[str]] | None:
    """Return the first attribute name that has two different values, and those values. 9 equals 9.0."""
    first_values: dict[str, str] = {}
    for name, value in named_values:
        first_value = first_values.setdefault(name, value)
        if first_value != value and _parse_number(first_value) != _parse_number(value):
            return name, [first_value, value]
    return None


def _parse_number(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def renumber_edges(edges: Iterable[Element]) -> None:
    """Give each edge a unique id, since NetworkX merges parallel edges whose ids are equal."""
    for index, edge in enumerate(edges):
        edge.set("id", str(index))


def warn_of_nesting(path: Path, parent_ids: list[str], attribute_name: str) -> None:
    warn(
        f"{path}: nested nodes and edges are read as one graph. The parent nodes {some(parent_ids)} are "
        f"items too, and each node's parent is its attribute {attribute_name!r}.",
        DataWarning,
    )


def convert_tree(root: Element, namespace: str, read: Callable[[io.BytesIO], Any]) -> Any:
    """Return the graph that NetworkX's `read` makes of `root`, which is cleared to free its memory."""
    root.set("xmlns", namespace)
    content = io.BytesIO(ElementTree.tostring(root))
    root.clear()
    try:
        return read(content)
    except Exception as error:
        is_type_error = re.search("literal|convert", str(error))
        cause = (
            "a value is not of its attribute's type"
            if is_type_error
            else "it has a part or a value that is not understood"
        )
        raise ValueError(f"{cause} ({error}). {EXPORT_HINT}") from error
