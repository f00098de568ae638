"""GraphML, GEXF and Pajek files as NetworkX graphs."""

from pathlib import Path
from typing import Any

from sca_bayes.cli.delimited import read_text, require_room
from sca_bayes.cli.formats import reading
from sca_bayes.cli.graph_formats.gexf import read_gexf
from sca_bayes.cli.graph_formats.graphml import read_graphml
from sca_bayes.cli.graph_formats.pajek import parse_pajek


def read_graph(path: Path, encoding: str, keep_zeros: bool = False) -> Any:
    """With `keep_zeros`, each off-diagonal 0 of a Pajek matrix is an edge of weight 0: an observed value."""
    with reading(path, "a graph", "graphs"):
        require_room(path, path.stat().st_size * (10 if path.suffix == ".gz" else 1))
        if (name := path.name.lower().removesuffix(".gz")).endswith(".graphml"):
            return read_graphml(path)
        if name.endswith(".gexf"):
            graph = read_gexf(path)
        else:
            graph = parse_pajek(path, read_text(path, encoding), keep_zeros)
    if any("weight" in edge for *_, edge in graph.edges(data=True)):  # both formats leave a weight of 1 out
        graph.graph["edge_default"] = {"weight": 1.0} | graph.graph.get("edge_default", {})
    return graph
