"""Pajek's .net format. NetworkX's parser misreads lists, decimal matrices and any second section."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sca_bayes.cli.graph_formats import EXPORT_HINT, MIXED_DIRECTIONS
from sca_bayes.errors import DataWarning, require_memory, warn

Edge = tuple[int, int, dict[str, Any]]  # zero-based source and target, and attributes

_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|\S+')
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.I)
_TIME_SET = re.compile(r"\[[\d\s,*-]*\]")
_RELATION = re.compile(r':\s*(\d+)\s*"?([^"]*)')
_EDGE_KEYWORDS = ("*edges", "*arcs", "*edgeslist", "*arcslist", "*matrix")
_SHAPES = re.compile("ellipse|box|diamond|triangle|cross|empty|house|man|woman", re.I)
_VERTEX_STYLES = re.compile("s_size|[xy]_fact|phi|r|q|ic|bc|bw|lc|la|lr|lphi|fos|font|sh|shape|url", re.I)
_BYTES_PER_GRAPH_ELEMENT = 600  # a node or an edge of a NetworkX multigraph


@dataclass
class _Section:
    line_number: int
    keyword: str
    arguments: str
    lines: dict[int, str] = field(default_factory=dict)  # by line number


def parse_pajek(path: Path, text: str, keep_zeros: bool) -> Any:
    """Return a multigraph whose nodes are the vertex labels. Several relations become `relation`."""
    import networkx as nx

    vertices, edge_sections = _split_sections(text)
    if not re.fullmatch(r"\d+(\s+\d+)?", vertices.arguments):
        raise ValueError(f"line {vertices.line_number}: *Vertices must be followed by the vertex count.")
    vertex_count, first_mode_count, *_ = map(int, [*vertices.arguments.split(), "0"])
    require_memory(_BYTES_PER_GRAPH_ELEMENT * vertex_count, f"{vertex_count:,} vertices", "Check that count.")
    nodes = _parse_vertices(vertices, vertex_count)
    if first_mode_count:
        for index, attributes in enumerate(nodes.values()):
            attributes["bipartite"] = int(index >= first_mode_count)
    for element_kind, sections in (("vertices", [vertices]), ("edges", edge_sections)):
        lines = (line for section in sections for line in section.lines.values() if "[" in line)
        if any(_TIME_SET.fullmatch(token) for line in lines for token in _TOKEN.findall(line)):
            warn(f"{path}: the times of its {element_kind} cannot be read. {EXPORT_HINT}", DataWarning)

    matrices = {
        section.line_number: _parse_matrix(section, vertex_count, first_mode_count)
        for section in edge_sections
        if section.keyword == "*matrix"
    }
    is_directed = _infer_direction(edge_sections, list(matrices.values()), bool(first_mode_count))
    labels = list(nodes)
    index_by_token = {label: index for index, label in enumerate(labels) if not _NUMBER.fullmatch(label)}
    index_by_token |= {str(index + 1): index for index in range(vertex_count)}
    relation_names = _get_relation_names(edge_sections)
    edges: list[Edge] = []
    for position, section in enumerate(edge_sections, 1):
        if (matrix := matrices.get(section.line_number)) is None:
            section_edges = _parse_edges(section, index_by_token, vertex_count)
            relation = "unnamed"
        else:
            section_edges = _list_matrix_edges(matrix, first_mode_count, is_directed, keep_zeros)
            relation = f"matrix {position}"
        relation = match[1] if (match := _RELATION.match(section.arguments)) else relation
        edges += [(source, target, {"relation": relation} | data) for source, target, data in section_edges]
    has_relations = len({data["relation"] for *_, data in edges}) > 1
    for *_, data in edges:
        relation = data.pop("relation")
        if has_relations:
            data["relation"] = relation_names.get(relation, relation)

    graph = nx.MultiDiGraph() if is_directed else nx.MultiGraph()
    graph.add_nodes_from(nodes.items())
    graph.add_edges_from((labels[source], labels[target], data) for source, target, data in edges)
    return graph


def _split_sections(text: str) -> tuple[_Section, list[_Section]]:
    """Return the *Vertices section and the sections of edges."""
    sections: list[_Section] = []
    for line_number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if header := re.match(r"(\*[a-z]*)\s*(.*)", line, re.I):
            keyword = header[1].lower()
            if keyword not in ("*network", "*vertices", *_EDGE_KEYWORDS):
                raise ValueError(f"line {line_number}: a {header[1]} section cannot be read. {EXPORT_HINT}")
            sections.append(_Section(line_number, keyword, header[2]))
        elif line and not line.startswith("%"):
            if not sections or sections[-1].keyword == "*network":
                raise ValueError(f"line {line_number}: expected *Vertices, not {line[:40]!r}.")
            sections[-1].lines[line_number] = line
    vertex_sections = [section for section in sections if section.keyword == "*vertices"]
    if len(vertex_sections) != 1:
        raise ValueError(
            f"it has {len(vertex_sections)} *Vertices sections, but must have 1. Save one network per file."
        )
    edge_sections = [section for section in sections if section.keyword in _EDGE_KEYWORDS]
    if not any(section.lines for section in edge_sections):
        raise ValueError("it has no lines under *Edges, *Arcs, *Edgeslist, *Arcslist or *Matrix.")
    return vertex_sections[0], edge_sections


def _tokenize(line: str) -> list[str]:
    return [token.strip('"') for token in _TOKEN.findall(line) if not _TIME_SET.fullmatch(token)]


def _parse_number(token: str, line_number: int) -> float:
    if not _NUMBER.fullmatch(token) or math.isinf(number := float(token)):
        raise ValueError(f"line {line_number}: expected a number such as 0.5, not {token!r}.")
    return number


def _parse_attributes(tokens: list[str], line_number: int) -> dict[str, Any]:
    if len(tokens) % 2:
        raise ValueError(f"line {line_number}: expected names with values, not {' '.join(tokens)!r}.")
    return dict(zip(tokens[::2], tokens[1::2]))


def _parse_vertices(section: _Section, vertex_count: int) -> dict[str, dict[str, Any]]:
    """Return each vertex's attributes by label, in index order, without coordinates and drawing styles."""
    vertices: dict[int, tuple[str, dict[str, Any]]] = {}
    for line_number, line in section.lines.items():
        number, *tokens = _tokenize(line) or [line]
        if not number.isdecimal() or not 1 <= int(number) <= vertex_count or int(number) in vertices:
            raise ValueError(
                f"line {line_number}: expected a new vertex number, 1 to {vertex_count:,}, not {number!r}."
            )
        label, *tokens = tokens or [""]
        has_coordinates = bool(tokens and _NUMBER.fullmatch(tokens[0]))
        while tokens and _NUMBER.fullmatch(tokens[0]):
            del tokens[0]
        if len(tokens) % 2 and (has_coordinates or _SHAPES.fullmatch(tokens[0])):
            del tokens[0]
        attributes = _parse_attributes(tokens, line_number)
        features = {name: value for name, value in attributes.items() if not _VERTEX_STYLES.fullmatch(name)}
        vertices[int(number)] = label or str(int(number)), features
    nodes = dict(vertices.get(number, (str(number), {})) for number in range(1, vertex_count + 1))
    if len(nodes) != vertex_count:
        raise ValueError(f"it declares {vertex_count:,} vertices, but has {len(nodes):,} different labels.")
    return nodes


def _get_relation_names(sections: list[_Section]) -> dict[str, str]:
    """Return the name of each relation number, from headers such as `*Arcs :2 "advice"`."""
    matches = (_RELATION.match(section.arguments) for section in sections)
    return {match[1]: match[2] for match in matches if match and match[2]}


def _infer_direction(sections: list[_Section], matrices: list[np.ndarray], is_two_mode: bool) -> bool:
    """Return whether the graph is directed. A symmetric or two-mode matrix suits either answer."""
    keywords = {section.keyword.removesuffix("list") for section in sections if section.lines}
    is_asymmetric = not is_two_mode and any((matrix != matrix.T).any() for matrix in matrices)
    is_directed = "*arcs" in keywords or is_asymmetric
    if is_directed and "*edges" in keywords:
        raise ValueError(f"{MIXED_DIRECTIONS}. Keep one of *Edges and *Arcs, or list each edge as two arcs.")
    return is_directed


def _parse_edges(section: _Section, index_by_token: dict[str, int], vertex_count: int) -> Iterator[Edge]:
    """Yield the edges of lines `source target [weight] [name value]...`, or of lists `source target...`."""
    for line_number, line in section.lines.items():
        prefix = re.match(r"(\d+)\s*:", line)
        data: dict[str, Any] = {"relation": prefix[1]} if prefix else {}
        endpoints = _tokenize(line[prefix.end() :] if prefix else line)
        if not section.keyword.endswith("list"):
            endpoints, tokens = endpoints[:2], endpoints[2:]
            if len(endpoints) < 2:
                raise ValueError(f"line {line_number}: expected two vertices, not {line!r}.")
            if tokens and not tokens[0][:1].isalpha():
                data["weight"] = _parse_number(tokens.pop(0), line_number)
            data |= _parse_attributes(tokens, line_number)
        if unknown := [token for token in endpoints if token not in index_by_token]:
            raise ValueError(
                f"line {line_number}: it declares {vertex_count:,} vertices, and none is {unknown[0]!r}."
            )
        for target in endpoints[1:]:
            yield index_by_token[endpoints[0]], index_by_token[target], data


def _parse_matrix(section: _Section, vertex_count: int, first_mode_count: int) -> np.ndarray:
    """Return the matrix, whose rows may span lines. With two modes, its rows are the first mode."""
    shape = first_mode_count or vertex_count, vertex_count - first_mode_count
    tokens = ((token, line_number) for line_number, line in section.lines.items() for token in line.split())
    values = np.fromiter((_parse_number(*token) for token in tokens), float)
    if len(values) != math.prod(shape):
        raise ValueError(
            f"line {section.line_number}: *Matrix must have {shape[0]:,} rows of {shape[1]:,} values, "
            f"but has {len(values):,} values in {len(section.lines):,} lines."
        )
    return values.reshape(shape)


def _list_matrix_edges(
    matrix: np.ndarray, first_mode_count: int, is_directed: bool, keep_zeros: bool
) -> Iterator[Edge]:
    """Yield the entries as edges. The diagonal of a one-mode matrix is not a pair of items."""
    is_edge = (matrix != 0) | keep_zeros
    if not first_mode_count:
        np.fill_diagonal(is_edge, False)
        is_edge = is_edge if is_directed else np.triu(is_edge)
    edge_count = int(is_edge.sum())
    require_memory(_BYTES_PER_GRAPH_ELEMENT * edge_count, f"{edge_count:,} matrix entries", EXPORT_HINT)
    for row, column in np.argwhere(is_edge).tolist():
        yield row, first_mode_count + column, {"weight": float(matrix[row, column])}
