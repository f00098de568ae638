"""Fits to triplets and to several raters' answers."""

from itertools import permutations

import arviz as az
import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
from helpers import QUICK, fit, judged_data
from scipy.special import logit, softmax
from scipy.stats import norm

import sca_bayes as sca
from sca_bayes.priors import OR, Diagonal, NoisyOR, RaterEffects

KINDS = ["nearer", "odd", "link", "count", "rating", "ordinal"]


@pytest.fixture(scope="module")
def known():
    """The truth, which of its trials are held out, and a fit to the others."""
    truth = sca.datasets.make_triplets(24, 12, 300, seed=1)
    is_test = np.arange(len(truth.trials)) % 6 == 0
    return (
        truth,
        is_test,
        fit(sca.SCA(4), truth.pair_data(~is_test), sca.infer.Langevin(draws=100, max_steps=3000)),
    )


def test_chains_equal_quadrature_on_one_raters_level():
    """With a fixed leak, all that two raters' yes-or-no answers show is the gap between their levels."""
    labels, who = np.r_[np.arange(30) < 20, np.arange(30) < 6], ["ann"] * 30 + ["bo"] * 30
    data = sca.PairData(None, [(0, 1)] * 60, labels, raters=who)
    model = sca.SCA(0, gate=NoisyOR(leak=0.4), item_effects=False, rater_effects=RaterEffects(habits=1.0))
    result = fit(model, data, sca.infer.Langevin(draws=1000, min_steps=10_000, max_steps=10_000))
    half_gap = np.linspace(-4, 4, 2001)
    ann, bo = (1 / (1 + np.exp(-logit(0.4) - side * half_gap)) for side in (1, -1))
    weights = norm.pdf(half_gap, 0, 0.7 / 2**0.5) * ann**20 * (1 - ann) ** 10 * bo**6 * (1 - bo) ** 24
    new = (1 / (1 + np.exp(-logit(0.4) - 0.7 * 1.5**0.5 * norm.ppf(np.arange(0.5, 999) / 999)))).mean()
    for rater, expected in {"ann": np.average(ann, weights=weights), None: new}.items():
        draws = result.link_draws([(0, 1)], rater=rater)[..., 0].to_numpy()
        assert draws.mean() == pytest.approx(expected, abs=4 * np.ravel(az.mcse(draws))[0])


@pytest.mark.xdist_group("known_triplets")
def test_the_reasons_and_each_raters_use_of_them_are_found(known):
    truth, is_test, result = known
    names = result.relevance().groupby("component")["column"].first()
    assert sorted(names) == sorted(truth.true_use) and result.n_reasons().idxmax() == 3
    table = result.raters()
    expected = truth.true_use[names].to_numpy().ravel()
    assert np.corrcoef(table["mean"], expected)[0, 1] > 0.85 and (table["answers"] == 250).all()
    assert np.mean((table["lower"] <= expected) & (expected <= table["upper"])) > 0.75  # 0.9, less 3 errors
    np.testing.assert_allclose(table.groupby("rater")["mean"].sum(), 1)
    found, chances = result.predict(truth.pair_data(is_test)), truth.true_chances[is_test]
    assert 0.8 < np.mean((found["lower"] <= chances) & (chances <= found["upper"])) < 0.98


@pytest.mark.xdist_group("known_triplets")
def test_a_new_rater_is_less_sure_than_a_named_one(known):
    truth, is_test, result = known
    trials = truth.trials[is_test]
    named, new = result.predict(trials), result.predict(trials.iloc[:, :3])
    assert new["sd"].mean() > 1.3 * named["sd"].mean() and "rater" not in new
    assert np.log(named["probability"]).mean() > np.log(new["probability"]).mean()
    pd.testing.assert_frame_equal(result.predict(trials.to_numpy()[:50, :3], rater=1), named[:50])
    with pytest.warns(sca.DataWarning, match="no rater 99"):
        mixed = result.predict(trials[:3], rater=[1, 99, None])
    np.testing.assert_allclose(mixed["sd"], [named["sd"][0], *new["sd"][1:3]], 1e-4)
    with pytest.raises(ValueError, match="no rater 99"):
        result.predict(trials, rater=99)


@pytest.mark.parametrize(("kind", "total"), [("nearer", 3), ("odd", 2)])
def test_a_triplets_chance_is_the_softmax_of_its_pairs(kind, total):
    result = fit(sca.SCA(2), judged_data(kind), QUICK["map"])
    assert result.predict(list(permutations(range(3))), rater="bo")["probability"].sum() == pytest.approx(
        total
    )
    pairs = result.predict([(0, 1), (0, 2), (1, 2)][: 5 - total], rater="bo")["probability"]
    sharpness = result.raters(of="habits").set_index("rater")["mean"]["bo"]
    found = result.predict([(0, 1, 2)], rater="bo")["probability"][0]
    assert found == pytest.approx(softmax(sharpness * logit(pairs))[0], abs=1e-5)
    assert result.evidence([(0, 1, 2)], rater="bo")["log_odds"].sum() == pytest.approx(
        logit(pairs[0]), abs=1e-5
    )


@pytest.mark.parametrize("kind", ["link", "count", "rating", "ordinal"])
def test_each_raters_level_is_learned(kind):
    rng, who = np.random.default_rng(0), np.arange(600) % 6
    pairs, level = rng.random((600, 8)).argsort(axis=1)[:, :2], np.linspace(-1.5, 1.5, 6)[who]
    latent = level + rng.standard_normal(600)
    if kind == "link":
        data = sca.PairData(None, pairs, latent > 0, raters=who)
    else:
        values = {
            "count": rng.poisson(np.exp(level)),
            "rating": latent,
            "ordinal": np.digitize(latent, [-1, 0, 1]),
        }
        data = sca.PairData.from_values(None, pairs, values[kind], kind, raters=who)
    table = pd.DataFrame(
        {"seen": data.labels, "found": fit(sca.SCA(1), data, "map").predict(data).iloc[:, 2]}
    )
    by_rater = table.groupby(who).agg(["mean", "sem"])
    assert (
        abs(by_rater["found", "mean"] - by_rater["seen", "mean"]) < 2 * by_rater["seen", "sem"] + 0.02
    ).all()


@pytest.mark.slow
@pytest.mark.parametrize("method", QUICK)
@pytest.mark.parametrize("kind", ["odd", "link", "rating"])
def test_every_method_fits_saves_and_exports(kind, method, tmp_path):
    train, test = judged_data(kind, blanks=True).split(0.3)
    result = fit(sca.SCA(2), train, QUICK[method]).with_scores(test)
    result.save(tmp_path / "fit.nc")
    loaded = sca.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(result) and "3 raters" in repr(result)
    for ask in (lambda x: x.predict(test), lambda x: x.explain(test), sca.Result.raters):
        pd.testing.assert_frame_equal(ask(loaded), ask(result), check_exact=True)
    if not result.posterior.is_point:
        data = loaded.to_arviz(log_likelihood=True, posterior_predictive=True, var_names="rater_use")
        assert data.constant_data["rater"].to_numpy().tolist() == train.rater.tolist()
        assert (
            data.log_likelihood["link"].shape[-1] == len(train) and data.posterior["rater_use"].shape[-1] == 3
        )


@pytest.mark.parametrize("kind", KINDS)
def test_the_tools_work_or_are_refused_by_name(kind, tmp_path):
    train, test = judged_data(kind).split(0.3)
    result = fit(sca.SCA(2), train, QUICK["langevin"]).with_scores(test)
    sca.plots.write_report(result, tmp_path / "page.html", networks=2)
    assert "<h2>Raters</h2>" in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert sca.plots.calibration(result, test).containers and "rater" in result.surprising_links(3)
    assert (
        len(result.contributions(test)) == len(test)
        and len(sca.compare({"a": result}, test, reference="a")) == 1
    )
    with pytest.raises(ValueError, match="Closure makes no sense"):
        fit(sca.SCA(terms=[sca.terms.Closure()]), train)
    for name in ["top_links", "next_pairs", "goodness_of_fit"] * (kind in ("nearer", "odd")):
        with pytest.raises(ValueError, match=f"{name} is about a network"):
            getattr(result, name)()


class Shrunk(sca.priors.MetricPrior):
    def sample(self, n_components, features):
        prior = dist.Exponential(2.0).expand([n_components, len(features.names)]).to_event()
        return sca.Metric(diagonal=pyro.sample("weights", prior))


@pytest.mark.parametrize(
    "model", [sca.SCA(3, Shrunk()), sca.SCA(3, Diagonal(), OR()), sca.SCA(3, Diagonal())]
)
def test_new_items_are_predicted_from_their_features_under_any_prior(model):
    """Guessing loses 0.69. The OR lacks the truth's leak, so it is too sure."""
    train, test = sca.datasets.make_triplets(30, 4, 600).pair_data().split(0.2, by="item")
    assert fit(model, train, "map").score(test)["log_loss"] < (0.62 if isinstance(model.gate, OR) else 0.55)


def test_without_rater_effects_everyone_is_predicted_alike():
    result = fit(sca.SCA(2, rater_effects=False), judged_data("odd"), QUICK["svi"])
    assert result.predict([(0, 1, 2)] * 3, rater=["ann", "bo", None])["probability"].nunique() == 1
    plain = judged_data("odd", raters=False)
    with pytest.raises(ValueError, match="who judged"):
        fit(sca.SCA(rater_effects=True), plain)
    for request in (sca.Result.raters, lambda x: x.predict(plain, rater="bo")):
        with pytest.raises(ValueError, match="data with raters="):
            request(fit(sca.SCA(1), plain, QUICK["map"]))


def test_the_ceiling_is_the_best_that_one_answer_to_each_question_can_do():
    """Every question is answered one way with chance 0.8, so two raters agree with chance 0.68."""
    rng, questions = (
        np.random.default_rng(0),
        [each for each in permutations(range(8), 3) if each[1] < each[2]],
    )
    shown = np.repeat(questions, 30, axis=0)
    data = sca.PairData.from_triplets(
        None,
        shown,
        "nearer",
        answer=rng.random(len(shown)) < 0.8,
        true_option=1,
        raters=np.arange(len(shown)) % 30,
    )
    train, test = data.split(0.5)
    scores = fit(sca.SCA(1), train, QUICK["map"]).score(test)
    np.testing.assert_allclose(scores[["repeated", "agreement", "ceiling"]], [1, 0.68, 0.8], atol=0.025)


def test_the_ceiling_of_ratings_allows_for_each_raters_level():
    rng, pairs = np.random.default_rng(0), np.column_stack(np.triu_indices(30, 1))
    of_pair, level = rng.standard_normal(len(pairs)), np.tile([-1.0, 1.0], 5)
    values = (of_pair[:, None] + level + rng.standard_normal((len(pairs), 10))).ravel()
    data = sca.PairData.from_values(
        None, pairs.repeat(10, 0), values, "rating", raters=np.arange(len(values)) % 10
    )
    train, test = data.split(0.5)
    result = fit(sca.SCA(0), train, QUICK["map"])
    np.testing.assert_allclose(result.score(test)[["agreement", "ceiling"]], [1 / 2, 2 / 3], atol=0.06)
    with pytest.warns(sca.DataWarning, match="are training pairs"):
        result.score(train)


def test_a_model_that_knows_nothing_is_right_by_chance_alone():
    train, test = judged_data("odd", raters=False).split(0.3)
    scores = fit(sca.SCA(0, item_effects=False, terms=[]), train, QUICK["map"]).score(test)
    np.testing.assert_allclose(scores[["accuracy", "log_loss"]], [1 / 3, np.log(3)], 1e-5)
