"""How long a gradient takes, from the problem's size alone."""

from typing import Any

import scipy.sparse as sp

from sca_bayes.infer.target.density import Density
from sca_bayes.infer.target.fused import is_fusable
from sca_bayes.lanes import LANES


def seconds_per_gradient(density: Density) -> float:
    """On one core. The rates, in nanoseconds, follow the study `chains gradients`."""
    theta, likelihood, layout = density.prior.like, density.likelihood, density.likelihood.rows.layout
    count, n_rows = len(theta.bias), len(layout.owners)
    rank, extra = (0 if part is None else part.shape[-1] for part in (theta.factor, theta.position_scale))

    def cells(matrix: Any) -> float:
        """In a row, with a sparse cell at the cost of several."""
        return 4 * matrix.nnz / n_rows if sp.issparse(matrix) else matrix.shape[1]

    weights = 0 if theta.diagonal is None else cells(layout.values) / (4 if sp.issparse(layout.values) else 1)
    n_pairs, of_labels = len(layout.pairs), 0 if likelihood.observation.is_binary else 80
    n_distances = n_pairs + (layout.copies - 1) * layout.has_blank.sum()
    if (plan := likelihood.plan(theta)) is not None and plan.repeats is not None:
        size, copies, _ = plan.repeats.asked.runs.T
        n_pairs, n_distances = size.sum(), 1.4 * plan.rows.runs[:, 0].sum()  # their way forward comes twice
        of_labels = (16 * (size @ copies + len(likelihood)) + 400 * len(size)) / n_pairs
    distances = n_distances * -(-count // LANES) * (20 + 3.5 * (rank + extra) + 0.6 * weights)
    distances += n_distances * count * (theta.decay is not None)
    columns = 0 if theta.coefficients is None else theta.coefficients.shape[1]
    pairs = n_pairs * (5 + 0.2 * columns + of_labels)
    projection = 0.075 * n_rows * cells(layout.coordinates) * rank * count
    overhead = 25_000 if is_fusable(density) else 500_000 if density.prior.is_recorded else 5_000_000
    return 1e-9 * (distances + pairs + projection + 15 * density.size + overhead)
