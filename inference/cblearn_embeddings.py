# /// script
# requires-python = ">=3.11,<3.13"  # NumPy 1 has no wheels for Python 3.13
# dependencies = ["cblearn==0.4.0"]
# ///
"""cblearn's embeddings of triplets. cblearn requires NumPy 1, so this script has its own environment.

uv run --script inference/cblearn_embeddings.py TRIPLETS.npy OUTPUT.npz SEED DIMENSION...
"""

import sys
from itertools import product

import numpy as np
from cblearn import embedding

OPTIONS_BY_ESTIMATOR = {"SOE": {"n_init": 1}, "STE": {}, "TSTE": {}, "CKL": {"mu": 0.1}}


def write_embeddings(triplets_path, output_path, seed, *dimensions):
    """Save an (items, dimension) array for each estimator and dimension."""
    triplets, embeddings = np.load(triplets_path), {}
    for (name, options), dimension in product(OPTIONS_BY_ESTIMATOR.items(), dimensions):
        estimator = getattr(embedding, name)(int(dimension), random_state=int(seed), **options)
        embeddings[f"{name}_{dimension}"] = estimator.fit_transform(triplets)
    np.savez(output_path, **embeddings)


if __name__ == "__main__":
    write_embeddings(*sys.argv[1:])
