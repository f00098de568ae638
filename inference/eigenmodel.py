"""Hoff's latent eigenmodel, by Gibbs sampling in R. Needs `Rscript` on the PATH, with `eigenmodel`.

It fits symmetric matrices only. A directed network is given to it as senders beside receivers, with the pairs
inside each half unobserved. Unlike `amen`, it has no item effects; the reverse arc enters as a covariate.
"""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize, scale

from inference.baselines import rows

_NARROW = 10  # with more columns than this, the cosine stands for them all
_SCRIPT = """
cells <- as.matrix(read.table("cells.txt"))
n <- sqrt(nrow(cells))
X <- array(cells[, -1], c(n, n, ncol(cells) - 1))
seconds <- system.time(fit <- eigenmodel::eigenmodel_mcmc(matrix(cells[, 1], n), X, R = 2))[["elapsed"]]
write(c(seconds, fit$Y_postmean), "fit.txt", 1)
"""


def _covariates(network, values):
    """(C, N, N), from the features, the network's own covariates and the reverse arcs."""
    # With collinear covariates the sampler returns NaN, so each category drops a level.
    x = scale(pd.get_dummies(network.features, drop_first=True).to_numpy(float))
    squares = [normalize(x) @ normalize(x).T]
    squares += [square.to_numpy(float) for square in (network.covariates or {}).values()]
    if x.shape[1] <= _NARROW:
        senders, receivers = np.broadcast_arrays(x.T[:, :, None], x.T[:, None, :])
        squares += [*senders, *receivers] if network.directed else [*(senders + receivers)]
    if network.directed:
        squares.append(np.nan_to_num(values.T, nan=np.nanmean(values)))
    return np.stack([(square - square.mean()) / square.std() for square in squares])


def _two_halves(square, blank):
    inside = np.full(square.shape, blank)
    return np.block([[inside, square], [square.T, inside]])


def predict(network, train, test):
    """Posterior means of the test pairs at the package's default settings, and the seconds that R took."""
    n_items, (first, second) = len(train.ids), rows(test)
    values = np.full((n_items, n_items), np.nan)
    values[*rows(train)] = train.labels
    if network.directed:
        layers = [_two_halves(values, np.nan), *(_two_halves(c, 0.0) for c in _covariates(network, values))]
        second = second + n_items
    else:
        layers = [np.fmax(values, values.T), *_covariates(network, values)]
    with TemporaryDirectory() as folder:
        cells = pd.DataFrame(np.reshape(layers, (len(layers), -1)).T)
        cells.to_csv(Path(folder, "cells.txt"), sep=" ", na_rep="NA", header=False, index=False)
        subprocess.run(["Rscript", "-e", _SCRIPT], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        output = np.genfromtxt(Path(folder, "fit.txt"))
    return output[1:].reshape(layers[0].shape)[first, second], output[0]
