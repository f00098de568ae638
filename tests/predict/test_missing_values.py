"""Predictions with missing values, against the explicit mean over those values and against known truths."""

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, all_pairs, fit

import sca_bayes as sca
from inference import missing_values

TEAM_COUNTS = {"red": 24, "green": 12, "blue": 8, "grey": 4}
FREQUENCIES = np.array(list(TEAM_COUNTS.values())) / 48
TEAMS = np.repeat(list(TEAM_COUNTS), list(TEAM_COUNTS.values()))
PAIRS = all_pairs(48)
IS_SAME_TEAM = TEAMS[PAIRS[:, 0]] == TEAMS[PAIRS[:, 1]]
NEW_ITEMS = pd.DataFrame({"team": [None, *TEAM_COUNTS]}, ["missing", *TEAM_COUNTS])


def make_data(kind, missing_rows=()):
    """Pairs within a team are similar, and the green team is the most active."""
    rng, items = np.random.default_rng(0), pd.DataFrame({"team": TEAMS.astype(object)})
    items.loc[list(missing_rows), "team"] = None
    activity = np.exp(0.5 * (TEAMS == "green"))[PAIRS].prod(axis=1)
    counts = rng.poisson(np.where(IS_SAME_TEAM, 5, 0.1) * activity)
    if kind == "link":
        return sca.PairData(items, PAIRS, counts > 2)
    return sca.PairData.from_values(items, PAIRS, counts.clip(max=4) if kind == "ordinal" else counts, kind)


def predict_new_items(result, **options):
    """Tables for each new item against one partner from each team."""
    pairs = [(name, partner) for name in NEW_ITEMS.index for partner in (0, 24, 36, 44)]
    return result.predict(pairs, NEW_ITEMS, **options).iloc[:, 2:].to_numpy().reshape(5, 4, 4)


@pytest.mark.parametrize("method", ["svi", "map"])
@pytest.mark.parametrize("kind", ["link", "count", "rating", "ordinal"])
def test_missing_category_gives_the_mean_over_its_levels(kind, method):
    model = sca.SCA(2, positions=False, item_effects=False, graph_terms=False)
    means = predict_new_items(fit(model, make_data(kind), QUICK[method]))[..., 0]
    assert means[1, 0] > 3 * abs(means[2, 0])
    np.testing.assert_allclose(means[0], FREQUENCIES @ means[1:], rtol=1e-4)


def test_cold_start_estimate_is_averaged_and_its_interval_spans_the_levels():
    missing, *known = predict_new_items(fit(sca.SCA(2), make_data("count"), QUICK["svi"]))
    known = np.array(known)
    np.testing.assert_allclose(missing[:, 0], FREQUENCIES @ known[..., 0], rtol=1e-3)
    # Half of the items are red, so the interval for a red partner reaches from a mismatch to a match.
    assert missing[0, 2] < known[1:, 0, 3].max() < known[0, 0, 2] < missing[0, 3]


def test_two_missing_categories_match_as_often_as_two_random_items():
    result = fit(sca.SCA(1, sca.priors.Diagonal()), make_data("link"), QUICK["map"])
    both = pd.concat([NEW_ITEMS, NEW_ITEMS.rename(index=str.upper)])
    pairs = [(first, second.upper()) for first in NEW_ITEMS.index for second in NEW_ITEMS.index]
    grid = result.predict(pairs, both)["probability"].to_numpy().reshape(5, 5)
    assert grid[0, 0] == pytest.approx(FREQUENCIES @ grid[1:, 1:] @ FREQUENCIES, rel=1e-5)


def test_missing_category_is_averaged_in_triplets():
    rng = np.random.default_rng(0)
    triplets = rng.random((600, 48)).argsort(axis=1)[:, :3]
    is_reversed = TEAMS[triplets[:, 0]] == TEAMS[triplets[:, 2]]
    triplets[is_reversed] = triplets[is_reversed][:, [0, 2, 1]]
    data = sca.PairData.from_triplets(pd.DataFrame({"team": TEAMS}), triplets, "nearer")
    result = fit(sca.SCA(1), data, QUICK["map"])
    probabilities = result.predict([(name, 0, 24) for name in NEW_ITEMS.index], NEW_ITEMS)["probability"]
    assert probabilities[1] > 0.8 > 0.2 > probabilities[2]
    assert probabilities[0] == pytest.approx(FREQUENCIES @ probabilities[1:], rel=1e-4)


@pytest.mark.parametrize("kind", ["link", "count"])
def test_seen_item_has_its_missing_category_inferred_from_its_pairs(kind, tmp_path):
    missing_rows, complete_rows = [1, 25, 37, 45], [2, 26, 38, 46]
    result = fit(sca.SCA(2, graph_terms=False), make_data(kind, missing_rows), sca.infer.SVI(draws=50))

    def predict_means(result, rows):
        pairs = [(row, partner) for row in rows for partner in (0, 24, 36, 44)]
        return result.predict(pairs).iloc[:, 2].to_numpy().reshape(4, 4)

    means, expected = predict_means(result, missing_rows), predict_means(result, complete_rows)
    np.testing.assert_allclose(means.diagonal(), expected.diagonal(), rtol=0.35)
    assert means[~np.eye(4, dtype=bool)].max() < means.diagonal().min() / 5
    result.save(tmp_path / "fit.nc")
    np.testing.assert_array_equal(predict_means(sca.load(tmp_path / "fit.nc"), missing_rows), means)


def test_draws_of_one_item_share_their_imputation_across_queries():
    result = fit(sca.SCA(1, sca.priors.Diagonal()), make_data("link"), QUICK["svi"])
    red, also_red, green = (
        result.link_draws([("missing", partner)], NEW_ITEMS).to_numpy().ravel() > 0.4
        for partner in (0, 1, 24)
    )
    assert (red == also_red).all() and not (red & green).any()
    assert red.mean() == pytest.approx(0.5, abs=0.1)


def test_missing_covariate_gives_the_mean_over_its_values_and_widens_the_interval():
    rng = np.random.default_rng(0)
    distances = np.triu(rng.uniform(0, 4, (48, 48)), 1)
    counts = rng.poisson(10 * np.exp(-distances[*PAIRS.T]))
    data = sca.PairData.from_values(None, PAIRS, counts, covariates={"km": distances + distances.T})
    result = fit(sca.SCA(0, item_effects=False, terms=[sca.terms.Covariates()]), data, QUICK["svi"])
    prediction = result.predict([(0, 1)], covariates={"km": [np.nan]}).iloc[0]
    assert prediction["mean"] == pytest.approx(10 * (1 - np.exp(-4)) / 4, rel=0.1)
    assert prediction["lower"] < 10 * np.exp(-3.3) and prediction["upper"] > 10 * np.exp(-0.7)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["link", "count"])
def test_intervals_cover_the_truth_for_items_with_missing_values(kind):
    method = sca.infer.Langevin(chains=2, draws=150, min_steps=1500, max_steps=1500)
    scores = pd.DataFrame([missing_values.score_fit(kind, seed, method) for seed in range(3)]).mean()
    assert 0.8 < scores["seen_coverage"] < 0.98 and 0.8 < scores["new_coverage"] < 0.99
    assert scores["seen_ratio"] == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("side", ["features", "targets"])
def test_missing_category_has_the_frequencies_of_its_own_mode(side):
    items, pairs = pd.DataFrame({"team": TEAMS}), np.argwhere(np.ones((48, 48)))
    labels = np.random.default_rng(0).random(len(pairs)) < np.where(np.equal(*TEAMS[pairs.T]), 0.8, 0.05)
    result = fit(
        sca.SCA(2, graph_terms=False), sca.PairData(items, pairs, labels, targets=items), QUICK["map"]
    )
    query = [(name, 0) if side == "features" else (0, name) for name in NEW_ITEMS.index]
    probabilities = result.predict(query, **{side: NEW_ITEMS})["probability"]
    assert probabilities[1] > 2 * probabilities[2]
    assert probabilities[0] == pytest.approx(FREQUENCIES @ probabilities[1:], rel=1e-4)
