"""What a graph says about pairs, for the baselines. It shares no code with the package's terms.

The networks of the studies are small, so each statistic is an (N, N) array that is read at the pairs.
"""

import numpy as np
import scipy.sparse as sp

FOLDS = 10
DIFFUSION_STEPS, DIFFUSION_DECAY = 8, 0.8


def adjacency(ends, weights, n_items, directed=False):
    """A sparse (N, N) matrix from the (2, P) rows of pairs' ends."""
    graph = sp.csr_array((np.asarray(weights, np.float32), tuple(ends)), (n_items, n_items))
    graph.eliminate_zeros()
    return graph if directed else graph + graph.T


def _by_degree(graph, power):
    degrees = graph.sum(axis=1)
    return sp.diags_array(np.where(degrees > 0, degrees, 1) ** -power)


def _normalised(graph):
    return _by_degree(graph, 0.5) @ graph @ _by_degree(graph, 0.5)


def resource_allocation(graph, ends):
    """The sum, over shared neighbours, of one over the neighbour's degree."""
    return (graph @ _by_degree(graph, 1) @ graph).toarray()[*ends]


def closure(graph, ends):
    """Shared neighbours, resource allocation, three-step paths and diffusion, on an undirected graph."""
    step, dense = _normalised(graph), graph.toarray()
    walks, diffusion = step.toarray(), 0
    for length in range(2, DIFFUSION_STEPS + 1):
        walks = step @ walks
        diffusion = diffusion + DIFFUSION_DECAY**length * walks[*ends]
    shared, three_steps = (graph @ dense)[*ends], (graph @ (step @ dense))[*ends]
    return [shared, resource_allocation(graph, ends), three_steps, diffusion]


def smoothed_cosine(graph, gram, ends):
    """The cosine of features averaged over two steps of an undirected graph, from their Gram matrix."""
    step = _normalised(graph + sp.eye_array(len(gram), dtype=np.float32))
    smoothed = step @ (step @ (step @ (step @ gram)).T)
    norms = np.sqrt(np.maximum(smoothed.diagonal(), 1e-12))
    return smoothed[*ends] / norms[ends].prod(axis=0)


def directed_closure(arcs, known, ends):
    """The four kinds of two-step path, "those who choose like me choose you", and the reverse arc."""
    scale = _by_degree(arcs + arcs.T, 1)
    paths = [first @ scale @ second for first in (arcs, arcs.T) for second in (arcs, arcs.T)]
    paths.append(arcs @ _by_degree(arcs.T, 0.5) @ arcs.T @ _by_degree(arcs, 0.5) @ arcs)
    reverse = np.where(known.T.toarray(), arcs.T.toarray(), np.nan)
    return [*(path.toarray()[*ends] for path in paths), reverse[*ends]]


def activity(graph, known, ends):
    """(2, 2, P): the degree and the smoothed rate of links, out of each end."""
    degrees = graph.sum(axis=1)
    rates = (degrees + graph.sum() / known.sum()) / (known.sum(axis=1) + 1)
    return np.stack([degrees[ends], rates[ends]])


def like_items(graph, known, likeness, ends):
    """How items like the first end are joined to the second, and how far the two ends' rows differ."""
    values, seen = graph.toarray(), known.toarray()
    weights = np.maximum(likeness, 0) ** 4 * (1 - np.eye(len(values)))
    mean = weights @ values / (weights @ seen + 1e-6)
    nearest = (weights[ends[0]] * values.T[ends[1]]).max(axis=1)
    gaps = (values**2 @ seen.T + seen @ (values**2).T - 2 * values @ values.T) / np.maximum(seen @ seen.T, 1)
    return [mean[*ends], nearest, gaps[*ends]]


def cross_fitted(statistics, n_pairs, seed):
    """A row per training pair, from `statistics(known, asked)` on a graph that lacks the pair's fold."""
    folds = np.random.default_rng(seed).permutation(n_pairs) % FOLDS
    parts = [statistics(folds != fold, folds == fold) for fold in range(FOLDS)]
    return np.concatenate(parts)[np.argsort(np.argsort(folds, kind="stable"))]
