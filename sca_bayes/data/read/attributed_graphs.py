"""A NetworkX graph as a table of items."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sca_bayes.data.read.spelling import as_text, is_text, match
from sca_bayes.errors import DataWarning, setting, some, warn

# A layout is computed from the links, so as features it would give them away.
_DRAWINGS = {
    "Gephi": ({"x", "y", "r", "g", "b"}, {"z", "size"}),
    "yEd": ({"x", "y", "shape_type"}, set()),
    "Pajek": ({"id", "x", "y", "shape"}, {"ic", "bc", "x_fact", "y_fact"}),
}
_GEXF_PARTS = ["viz", "spells", "slices", "parents"]  # where they hold dicts or lists
_NAMES = ["id", "id attribute", "label", "name", "_graphml_vertex_id"]
_CYTOSCAPE = ["SUID", "selected", "shared name", "shared_name", "__Annotations"]
# As Gephi, Cytoscape, igraph and NetworkX name what they compute.
_FROM_LINKS = re.compile(
    r"pos|modularityclass|pageranks?|.*(degree|centrality|connectivity|edges)|(between|close)ness|eccentricity"
    r"|(clustering|topological)(coefficient)?|.*triangles|authority|hub|.*component(number|id)|strongcompnum"
    r"|coreness|inferredclass|averageshortestpathlength|radiality|edgecount"
)


def _attributes(graph: Any) -> pd.DataFrame:
    defaults = graph.graph.get("node_default", {})
    index = pd.Index(list(graph), name="node", tupleize_cols=False)
    return pd.DataFrame([defaults | own for _, own in graph.nodes(data=True)], index)


def node_table(graph: Any, attributes: Sequence[str] | None = None) -> pd.DataFrame:
    """A row per node, and a column per node attribute: those named, or all but a drawing's."""
    table = _attributes(graph)
    if attributes is not None:
        if absent := [name for name in attributes if name not in table]:
            raise ValueError(f"No node has the attribute {some(absent)}; there are {some(table.columns)}.")
        return table[list(attributes)]
    drawn = [name for mark, more in _DRAWINGS.values() if mark <= set(table) for name in mark | more]
    drawn += [name for name in _GEXF_PARTS if any(isinstance(c, dict | list) for c in table.get(name, []))]
    if graph.graph.get("mode") == "dynamic" and (timed := {"start", "end", "spells", "slices"} & set(table)):
        warn(f"The nodes' {some(sorted(timed))} are ignored: all count as present throughout.", DataWarning)
        drawn += timed
    return table.drop(columns=drawn, errors="ignore")


def own_features(nodes: pd.DataFrame, ignored: Collection[str] = ()) -> pd.DataFrame:
    """Without the nodes' names and a program's bookkeeping. It points out what may come from the links."""
    names = [n for n in _NAMES if n in nodes and _are_names(nodes[n])]
    names += [*ignored, *_CYTOSCAPE * ("SUID" in nodes)]
    nodes = nodes.drop(columns=names, errors="ignore").dropna(axis=1, how="all")
    bare = {name: re.sub("[^a-z]", "", str(name).lower()) for name in nodes}
    found = [
        n for n, text in bare.items() if _FROM_LINKS.fullmatch(text) and (n == "pos" or not is_text(nodes[n]))
    ]
    if found := found + ["x", "y"] * ({"x", "y"} <= {str(name).lower() for name in nodes}):
        warn(
            f"The node attributes {some(found, 30)} are used as features. If they are a layout, or were "
            "otherwise computed from the links, they give those away: leave them out with "
            + setting("ignore", text="attributes=")
            + ".",
            DataWarning,
        )
    return nodes


def _are_names(column: pd.Series) -> bool:
    return (is_text(column) and column.dropna().is_unique) or as_text(column).equals(as_text(column.index))


def items_first(edges: pd.DataFrame, items: Collection[Any]) -> pd.DataFrame:
    """Across two modes, a graph may have an edge either way round."""
    source, target = edges["source"], edges["target"]
    backward = target.isin(items) & ~source.isin(items)
    return edges.assign(source=source.mask(backward, target), target=target.mask(backward, source))


def node_names(graph: Any, known: Collection[str]) -> dict[Any, Any]:
    """What each node is called among the `known` ids. igraph keeps that in `name`, and Gephi in `label`."""
    table, ids = _attributes(graph), pd.Index(list(known))
    options = {"id": as_text(table.index)}
    options |= {name: as_text(table[name]) for name in ("name", "label") if name in table}
    found = {name: (match(ids, own.to_numpy()) >= 0).sum() for name, own in options.items() if own.is_unique}
    best, *rivals = (name for name in found if found[name] == max(found.values()))
    if found[best] and (rivals := [name for name in rivals if not options[name].equals(options[best])]):
        warn(
            f"The nodes are matched to items by their {best}, though their {rivals[0]} fits too.", DataWarning
        )
    return dict(zip(graph, options[best]))


def modes(graph: Any, two_mode: bool | None, is_possible: bool) -> pd.Series | None:
    """Whether each node is a target, if the graph is to be read as two modes. None asks the graph."""
    is_target = None if two_mode is False else _marked_targets(graph)
    if two_mode and is_target is None:
        raise ValueError(
            "The graph does not say who is an item and who a target. Give each node the attribute bipartite, "
            "0 or 1, with edges between the two only; or give a table of each, and a list of pairs."
        )
    if is_target is None or two_mode or is_possible:
        return is_target
    warn(
        "The graph is bipartite, but is read as one mode, so pairs within a side count as non-links. "
        "For pairs across the sides only, pass " + setting("two_mode", True) + ".",
        DataWarning,
    )
    return None


def _marked_targets(graph: Any) -> pd.Series | None:
    """NetworkX marks the two sides with `bipartite`, and igraph with a boolean `type`."""
    table = _attributes(graph)
    for name, kinds in {"bipartite": "biuf", "type": "b"}.items():
        if name in table and table[name].dtype.kind in kinds and set(table[name]) == {0, 1}:
            side = dict(zip(graph, table[name]))
            heads = np.array([(side[a], side[b]) for a, b in graph.edges()]).reshape(-1, 2)
            if len(heads) and (heads[:, 0] != heads[:, 1]).all():
                points_at_zeros = graph.is_directed() and not heads[:, 1].any()
                return table[name] == (0 if points_at_zeros else 1)
    return None


def by_mode(nodes: pd.DataFrame, is_target: pd.Series) -> list[pd.DataFrame]:
    """The items and the targets, each with the attributes that it has."""
    nodes = nodes.drop(columns=[is_target.name], errors="ignore")
    return [nodes[side].dropna(axis=1, how="all") for side in (~is_target.to_numpy(), is_target.to_numpy())]


def check_direction(graph: Any, directed: bool) -> None:
    flag = setting("directed", True)
    if directed and not graph.is_directed():
        raise ValueError("The graph is undirected, so its edges have no direction. Leave out " + flag + ".")
    if graph.is_directed() and not directed:
        warn("The direction of the graph's edges is ignored unless you pass " + flag + ".", DataWarning)
