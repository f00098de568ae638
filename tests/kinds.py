"""One small, quick fit to each kind of data, made once for all the tests that must hold for every kind."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import all_pairs, fit, random_data

import sca_bayes as sca

N = 24
BRIEF = sca.infer.SVI("mean_field", max_steps=60, draws=40)
# Tests with this mark go to one worker, which then makes each fit once.
shares_fits = pytest.mark.xdist_group("kinds")


def table(n_items=N, prefix="p"):
    rng = np.random.default_rng(1)
    columns = {"team": np.resize(["a", "b", "c"], n_items), "age": rng.normal(40, 9, n_items).round()}
    return pd.DataFrame(columns, index=[f"{prefix}{i}" for i in range(n_items)])


def teams(directed=False, inside=0.7, outside=0.05):
    """The ids of all pairs, and which are linked: mostly those within a team."""
    rows = np.argwhere(~np.eye(N, dtype=bool)) if directed else all_pairs(N)
    chance = np.where((rows[:, 0] - rows[:, 1]) % 3 == 0, inside, outside)
    return table().index.to_numpy()[rows], np.random.default_rng(2).random(len(rows)) < chance


def _data(kind):
    rng, items = np.random.default_rng(3), table()
    pairs, linked = teams(directed=kind in ("directed", "counts"))
    if kind == "two-mode":
        pairs = np.array([(f"p{i}", f"t{j}") for i in range(N) for j in range(9) if (i + j) % 3 == 0])
        return sca.PairData.from_links(
            items, pairs[rng.random(len(pairs)) < 0.8], "all", targets=table(9, "t")
        )
    if kind == "directed":
        return sca.PairData(items, pairs, linked, directed=True, covariates={"gap": rng.random((N, N))})
    if kind == "counts":
        return sca.PairData.from_values(items, pairs, rng.poisson(0.1 + 3 * linked), directed=True)
    if kind == "ratings":
        return sca.PairData.from_values(items, pairs, rng.normal(20 + 9 * linked, 2), "rating")
    if kind == "levels":
        codes = linked + (rng.random(len(pairs)) < 0.3).astype(int)
        levels = pd.Categorical.from_codes(codes, ["stranger", "known", "friend"], ordered=True)
        return sca.PairData.from_values(items, pairs, levels, "ordinal")
    if kind == "sampled":
        items.loc["p4", "age"] = items.loc["p5", "team"] = np.nan
        return sca.PairData.from_links(items, pairs[linked], 2)
    if kind == "sparse":
        return random_data(sparse=True, blanks=True, n_items=N)
    return sca.PairData(None if kind == "no features" else items, pairs, linked)


KINDS = ["sampled", "directed", "two-mode", "counts", "ratings", "levels", "no features", "null", "point"]
KINDS += ["sparse"]


@cache
def fit_of(kind):
    """The fit, its training pairs and its test pairs. The directed fit has been saved and loaded."""
    train, test = _data(kind).split(0.2)
    models = {"null": sca.SCA(0, terms=[]), "sparse": sca.SCA(2, sca.priors.Diagonal())}
    method = sca.infer.MAP(max_iterations=30) if kind == "point" else BRIEF
    # Values that are neither fitted nor scored are the only ones that lists of pairs can offer.
    scored = test if test.kind == "link" else test.sample(len(test) // 2)
    result = fit(models.get(kind, sca.SCA(2)), train, method).with_scores(scored)
    if kind == "directed":
        with tempfile.TemporaryDirectory() as folder:
            result.save(Path(folder) / "fit.nc")
            result = sca.load(Path(folder) / "fit.nc")
    return result, train, test
