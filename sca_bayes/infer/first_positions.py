"""Where the items' positions begin, if no graph terms stand in for them while they are being learned.

With no features, a component explains nothing from random positions, so its strength falls to zero before
they can sort themselves out. The leading eigenvectors of the ties are a rough map.

On a wide table, the component that learns first spreads every community over its one plane, and starves the
rest. A community for each component is a far more probable mode, and says more about why items link.
"""

import numpy as np
import scipy.sparse as sp
from sklearn.cluster import KMeans
from sklearn.utils.extmath import randomized_svd

from sca_bayes.data.encode.encoding import WIDE
from sca_bayes.data.graph import unit_rows
from sca_bayes.infer.target.density import Density

_OUTSIDE = 1.3  # the sd of the items that are not in a component's community, which is at 0


def first_positions(density: Density, rng: np.random.Generator) -> np.ndarray | None:
    """(n_items, width) standardised latents; or None, where random ones will do."""
    prior, n_items = density.joint_prior, density.n_items
    is_narrow = prior.metric is not None and len(prior.features.groups) <= WIDE
    if is_narrow or prior.terms.uses_graph or not density.has_role("coordinates").any():
        return None
    rank, count = prior.layouts[0].shape
    if prior.metric is None:
        vectors, weight = _eigenvectors(density, 1 + rank * count)
        vectors = weight[:, None] * vectors[:, 1:]  # the first follows the degrees
        by_component = np.resize(np.arange(vectors.shape[1]), (count, rank))
        positions = (vectors / np.sqrt(np.mean(vectors**2, axis=0)))[:, by_component.T].clip(-3, 3)
    else:
        clusters = KMeans(min(count, n_items), n_init=5, random_state=0)
        community = clusters.fit_predict(unit_rows(_eigenvectors(density, count)[0]))
        is_outside = community[:, None, None] != np.arange(count)
        positions = _OUTSIDE * rng.standard_normal((n_items, rank, count)) * is_outside
    return np.pad(positions.reshape(n_items, -1), [(0, 0), (0, density.width - rank * count)])


def _eigenvectors(density: Density, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The leading ones of the ties, with each end's divided by the root of its degree; and those weights."""
    likelihood, n_items = density.likelihood, density.n_items
    ends = likelihood.rows.layout.ends[likelihood.observation.ties(likelihood.rows.compared.labels)]
    ties = sp.csr_array((np.ones(2 * len(ends)), np.vstack([ends, ends[:, ::-1]]).T), (n_items, n_items))
    degree = ties.sum(axis=1)
    # Adding the mean degree keeps the eigenvectors off small fragments, and the identity keeps their order.
    weight = sp.diags_array((degree + degree.mean()) ** -0.5)
    walk = weight @ ties @ weight + sp.eye_array(n_items)
    return randomized_svd(walk, min(count, n_items), n_iter=20, random_state=0)[0], weight.diagonal()
