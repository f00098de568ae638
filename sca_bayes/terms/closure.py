"""Friends of friends."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from sca_bayes.data.graph import Graph, row_products, shared, unit_rows
from sca_bayes.terms.pairs import Pairs
from sca_bayes.terms.paths import PathTerm
from sca_bayes.terms.usual import with_unknown_ties, within_wave

_SKETCH_CELLS = 2**22


@dataclass(repr=False)
class Closure(PathTerm):
    """Shared neighbours and longer paths in the training links, always without the pair's own link.

    Args:
        prior: of each coefficient, per standard deviation of its column; or a dict by name, per unit.
        positive_prior: if given, it takes the place of `prior` for each column with which links do not
            clearly fall. `SCA()` gives one beside positions, which a negative coefficient can feed on.
    """

    grows_with_degree = True
    links_in_pattern = 4  # a three-step path, and the link that closes it

    def columns(self, pairs: Pairs) -> dict[str, Any]:
        """Roots of path counts, in which a step through a busy item counts for less, and walks' overlap."""
        return within_wave(_paths, pairs, with_unknown_ties(_paths, pairs))

    def is_default(self, pairs: Pairs) -> bool:
        """Where labels say which pairs are tied, and not only how alike they are."""
        return pairs.ties.observation.has_natural_ties


def _paths(pairs: Pairs) -> dict[str, np.ndarray]:
    graph, rows = pairs.graph, pairs.rows
    weights = 1 / np.maximum(graph.degree, 1)
    columns = {name: np.sqrt(shared(a, b, weights, rows)) for name, (a, b) in _two_steps(pairs).items()}
    walks = graph.remember("walks", lambda: walk_sketch(graph))
    return columns | {
        "three-step paths": np.sqrt(graph.three_step_paths(rows)),
        "overlap of walks": row_products(walks, walks, rows),
    }


def shared_neighbours(graph: Graph, rows: np.ndarray) -> np.ndarray:
    """Whatever their direction."""
    return np.sqrt(shared(graph.neighbours, graph.neighbours, 1 / np.maximum(graph.degree, 1), rows))


def _two_steps(pairs: Pairs) -> dict[str, tuple[Any, Any]]:
    """By name, where the source's partners are listed, and where the target's."""
    if pairs.two_mode:
        return {}
    graph = pairs.graph
    if not pairs.directed:
        return {"shared neighbours": (graph.neighbours, graph.neighbours)}
    out, into = graph.arcs, graph.remember("reversed", lambda: sp.csr_array(graph.arcs.T))
    return {
        "two-step paths": (out, into),
        "two-step paths back": (into, out),
        "shared targets": (out, out),
        "shared sources": (into, into),
    }


def walk_sketch(graph: Graph) -> np.ndarray:
    """(N, m) unit rows whose products estimate the cosine between where four-step walks from two items end.

    It spreads random signs over the graph, which is a random projection of the (N, N) matrix of walks.
    """
    n_items = len(graph.degree)
    width = 64 * int(np.clip(_SKETCH_CELLS // (64 * n_items), 1, 4))
    bits = np.unpackbits(pd.util.hash_array(np.arange(n_items * width // 64)).view(np.uint8))
    return unit_rows(graph.spread(2 * bits.reshape(n_items, width).astype(np.float32) - 1, steps=4))
