"""Known truths of each kind, generated here in NumPy, and found again in the user's units."""

import numpy as np
import pandas as pd
import pytest
from helpers import all_pairs, fit
from scipy.spatial import procrustes
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import cosine_similarity

import sca_bayes as sca
from inference import protocols, truths
from sca_bayes.priors import Diagonal, ItemEffects, LowRank
from sca_bayes.terms import Covariates, Reciprocity, Traits

SVI = sca.infer.SVI(draws=200)
N = 60
PAIRS, ARCS = all_pairs(N), np.argwhere(~np.eye(N, dtype=bool))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def people(rng):
    return pd.DataFrame({"age": rng.normal(40, 10, N), "height": rng.normal(170, 8, N)})


def gaps(column, pairs):
    return np.diff(np.asarray(column)[pairs])[:, 0]


def chance(d, on_strength=0.0, on_leak=0.0, strength=0.8, leak=0.03, bias=2.0):
    fires = expit(logit(strength) + on_strength) * expit(bias - d) / expit(bias)
    return 1 - (1 - expit(logit(leak) + on_leak)) * (1 - fires)


def assert_near(draws, truth, most_sd):
    """Within 3.5 posterior sds, which are small enough for that to mean something."""
    assert float(draws.std()) < most_sd and abs(float(draws.mean()) - truth) < 3.5 * float(draws.std())


def coefficient(result, name):
    return result.to_arviz().posterior["coefficient"].sel(effect=name)


@pytest.mark.slow
def test_coefficients_of_traits_and_covariates(people, rng):
    miles = np.abs(np.subtract.outer(*[rng.uniform(0, 500, N)] * 2))
    offset = 0.06 * (people["height"].to_numpy()[PAIRS].sum(axis=1) - 340) - 0.008 * (miles[*PAIRS.T] - 170)
    labels = rng.random(len(PAIRS)) < expit(
        logit(chance(0.05 * gaps(people["age"], PAIRS) ** 2, strength=0.6)) + offset
    )
    data = sca.PairData(people, PAIRS, labels, covariates={"miles": miles})
    result = fit(sca.SCA(1, Diagonal(), terms=[Traits(), Covariates()]), data, "auto")
    assert_near(coefficient(result, "Traits: height"), 0.06, 0.015)
    assert_near(coefficient(result, "Traits: age"), 0, 0.01)
    assert_near(coefficient(result, "Covariates: miles"), -0.008, 0.002)


def test_positions_with_no_features(rng):
    places = 1.5 * rng.standard_normal((2, N))
    truth = chance(sum(gaps(axis, PAIRS) ** 2 for axis in places))
    train, test = sca.PairData(None, PAIRS, rng.random(len(PAIRS)) < truth, ids=range(N)).split(0.2)
    result = fit(sca.SCA(1, item_effects=False, positions=True, terms=[]), train, SVI)
    found = result.to_arviz(sites=True).posterior["position_raw"].mean(["chain", "draw"]).to_numpy()[..., 0]
    assert procrustes(places.T, found)[2] < 0.5  # the variance that the map misses; by chance, 0.97
    assert result.score(test)["auc"] > 0.8  # the true positions score 0.88


@pytest.mark.slow
def test_past_the_chains_reach_the_default_finds_faint_positions():
    """Without them, its intervals hold the truth for under half of the pairs."""
    truth = truths.generate("undirected", 1100, 450_000, seed=1)
    result = fit(sca.SCA(), truth.train, "auto")
    found = result.to_arviz(sites=True).posterior[["strength", "position_scale"]].median(["chain", "draw"])
    strongest = np.argsort(found["strength"].to_numpy())[-2:]
    assert "SVI" in repr(result) and (found["position_scale"].to_numpy()[strongest] > 0.3).all()  # truly 0.57
    assert protocols.coverage(result.predict(truth.test), truth.means) > 0.75


def test_a_shift_and_the_effects_of_senders(people, rng):
    sends = 1.5 * rng.standard_normal(N)
    truth = expit(
        logit(chance(0.05 * (gaps(people["age"], ARCS) - 8) ** 2, strength=0.5)) + sends[ARCS[:, 0]]
    )
    data = sca.PairData(people, ARCS, rng.random(len(ARCS)) < truth, directed=True)
    result = fit(sca.SCA(1, Diagonal(), item_effects=True, shift=True), data, SVI)
    posterior, items = result.to_arviz().posterior, result.items()
    assert_near(posterior["shift"].sel(feature="age"), 8, 1)
    shift = result.effects().set_index("name").loc["component 0: age", "mean"]
    assert shift == pytest.approx(float(posterior["shift"].sel(feature="age").mean()), rel=1e-4)
    assert np.corrcoef(items["sender"], sends)[0, 1] > 0.8
    assert items["receiver"].std() < items["sender"].std() / 3


def test_reciprocity(people, rng):
    """Each dyad has the odds of an exponential family, so an arc's log odds rise by exactly 2 if returned."""
    odds = np.exp([0, -2, -2, -4 + 2])
    state = rng.choice(4, len(PAIRS), p=odds / odds.sum())
    data = sca.PairData(people, [*PAIRS, *PAIRS[:, ::-1]], [*(state % 2), *(state // 2)], directed=True)
    result = fit(sca.SCA(0, item_effects=False, terms=[Reciprocity()]), data, SVI)
    assert_near(coefficient(result, "Reciprocity: reverse"), 2, 0.2)


def test_two_modes_and_their_newcomers(people, rng):
    films = pd.DataFrame({"year": rng.normal(1990, 15, 50), "length": rng.normal(100, 20, 50)})
    pairs = np.argwhere(np.ones((N, 50)))
    wanted = 1990 - 1.5 * (people["age"].to_numpy() - 40)
    truth = chance(0.03 * (films["year"].to_numpy()[pairs[:, 1]] - wanted[pairs[:, 0]]) ** 2)
    data = sca.PairData(people, pairs, rng.random(len(pairs)) < truth, targets=films)
    train, test = data.split(0.2, by="item")
    result = fit(sca.SCA(1, LowRank(2), item_effects=ItemEffects()), train, SVI)
    best = roc_auc_score(test.labels, truth.reshape(N, 50)[*test.pairs.astype(int).T])
    assert result.score(test)["auc"] > best - 0.03
    assert set(result.components()["top_features"][0].split(", ")) == {"age", "year"}


def fit_values(people, values, kind, method=SVI):
    train, test = sca.PairData.from_values(people, PAIRS, values, kind).split(0.3)
    result = fit(sca.SCA(1, Diagonal()), train, method)
    assert result.feature_weights().loc[0, "age"] == pytest.approx(0.05, rel=0.4)
    return result, result.score(test)


def test_counts(people, rng):
    mean = -4 * np.log1p(-chance(0.05 * gaps(people["age"], PAIRS) ** 2))
    result, scores = fit_values(people, rng.poisson(mean * rng.gamma(2, 1 / 2, len(mean))), "count")
    assert_near(result.to_arviz().posterior["count_dispersion"], 0.5, 0.1)
    assert np.abs(result.predict(PAIRS)["mean"] - mean).mean() < 0.1 * mean.mean()
    assert scores["coverage"] > 0.88  # whole numbers make an interval hold more than it must


def test_ratings(people, rng):
    mean = 200 + 50 * chance(0.05 * gaps(people["age"], PAIRS) ** 2)
    result, scores = fit_values(people, rng.normal(mean, 6), "rating")
    assert_near(result.to_arviz().posterior["rating_noise"], 6, 0.3)
    assert np.abs(result.predict(PAIRS)["mean"] - mean).mean() < 1
    assert scores["coverage"] == pytest.approx(0.9, abs=3.5 * np.sqrt(0.09 / 531))


@pytest.mark.slow
def test_ordered_levels(people, rng):
    above = expit(logit(chance(0.05 * gaps(people["age"], PAIRS) ** 2))[:, None] - [0.0, 1.0, 2.5])
    levels = np.array([1, 2, 5, 10])
    values = levels[(rng.random((len(PAIRS), 1)) < above).sum(axis=1)]
    result, _ = fit_values(people, values, "ordinal", "auto")
    assert np.abs(result.predict(PAIRS)["mean"] - 1 - above @ np.diff(levels)).mean() < 0.2
    assert set(result.predict(PAIRS[:50], of="value")["upper"]) <= set(levels)


@pytest.mark.slow
def test_default_metrics_keep_their_off_diagonal_part_on_few_pairs():
    """If the diagonal learns first, about half end diagonal, with a cosine near 0.8; otherwise 1 in 30."""
    cosines = []
    for seed in range(20, 24):
        truth = sca.datasets.make_blocks(500, 5, 6, "thresholded", seed=seed)
        result = fit(sca.SCA(), truth.data.sample(5000, seed), sca.infer.SVI(draws=30))
        true, found = (np.asarray(m).reshape(len(m), -1) for m in (truth.metrics, result.metrics()))
        cosines.extend(cosine_similarity(true, found).max(axis=1))
    assert sum(np.less(cosines, 0.95)) <= 3
