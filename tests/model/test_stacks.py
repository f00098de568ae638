"""Fits to layers and waves."""

from dataclasses import replace
from functools import cache

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from helpers import QUICK, fit, problem_of, raw_columns_of
from pyro import poutine
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from stacks import ARCS, ITEMS, LINKS, MILES, layered, waved

import sca_bayes as sca
from inference import stack_truths
from sca_bayes import plots
from sca_bayes.terms import Cap, History, Lasting, OtherLayers

MAKERS = {"layer": layered, "wave": waved}
BRIEF = sca.infer.MAP(10)
for_both = pytest.mark.parametrize("noun", MAKERS)


@cache
def fitted(noun, method="langevin"):
    train, test = MAKERS[noun](non_links=2, covariates=MILES).split(0.25)
    return fit(sca.SCA(2), train, QUICK[method]), train, test


def toggled(year, pairs):
    changed = set(map(tuple, LINKS[year])) ^ set(map(tuple, pairs))
    return LINKS | {year: np.array(sorted(changed))}


@for_both
def test_the_fast_density_is_the_enumerated_program(noun, float64):
    data, model = MAKERS[noun](non_links=2, covariates=MILES), sca.SCA(2, positions=True)
    problem, rng = problem_of(model, data), np.random.default_rng(0)
    point, direction = 0.4 * rng.standard_normal((2, problem.size))

    def log_joint(enumerated):
        program = model.program(data, enumerate_latents=enumerated)
        elbo = pyro.infer.TraceEnum_ELBO(max_plate_nesting=1, strict_enumeration_warning=False)
        return -elbo.loss(poutine.condition(program, problem.sites(point)), lambda: None)

    assert log_joint(True) == pytest.approx(log_joint(False), abs=1e-6)
    ahead, behind = (problem.log_density(point + step * direction)[0] for step in (1e-6, -1e-6))
    assert problem.log_density(point)[1] @ direction == pytest.approx((ahead - behind) / 2e-6, rel=1e-5)


@for_both
def test_predictions_are_the_fitted_likelihoods_own(noun):
    class Fixed(sca.infer.Method):
        def run(self, problem):
            point = 0.4 * np.random.default_rng(0).standard_normal(problem.size)
            self.value = problem.density.likelihood.value_and_grad(problem.density.parameters(point))[0]
            return sca.infer.Estimate(kind="point", points=point[None, None])

    data = MAKERS[noun](covariates=MILES)
    result, total = fit(sca.SCA(2, positions=True), data, method := Fixed()), 0
    for name in data.layers:
        chance = result.predict(own := data.only(name), layer=name)["probability"]
        total += np.log(np.where(own.labels, chance, 1 - chance)).sum()
    assert total == pytest.approx(method.value, rel=1e-4)


@for_both
@pytest.mark.parametrize(
    "method", [m if m == "langevin" else pytest.param(m, marks=pytest.mark.slow) for m in QUICK]
)
def test_every_method_fits_and_its_file_gives_the_same_answers(noun, method, tmp_path):
    result, _, test = fitted(noun, method)
    (result := result.with_scores(test)).save(tmp_path / "fit.nc")
    loaded = sca.load(tmp_path / "fit.nc")
    assert loaded.held_out_scores["auc"] > 0.65
    for ask in (
        lambda r: r.predict(test),
        lambda r: r.effects(),
        lambda r: r.layers(),
        lambda r: r.top_links(5),
    ):
        pd.testing.assert_frame_equal(ask(loaded), ask(result))


@for_both
def test_every_call_takes_a_layer(noun):
    (result, train, _), pairs = fitted(noun), ARCS[:3]
    first, second = (result.predict(pairs, layer=year)["probability"] for year in (2020, 2021))
    assert not np.allclose(first, second)
    mixed = result.predict(pairs, layer=[2021, 2020, 2021])
    np.testing.assert_allclose(mixed["probability"], [second[0], first[1], second[2]])
    pd.testing.assert_frame_equal(result.predict(mixed), mixed)
    np.testing.assert_allclose(result.link_draws(pairs, layer=2020).mean(["chain", "draw"]), first, rtol=1e-5)
    assert result.expected_links(pairs, layer=2020)["mean"] == pytest.approx(first.sum(), rel=1e-3)
    assert len(result.explain(pairs, layer=2020)) == len(result.contributions(pairs, layer=2020)) == 3
    assert np.isfinite(result.contrast("team", layer=2020)).all()
    assert np.isfinite(result.curve("miles", layer=2020)).all(axis=None)
    assert np.allclose(*(result.items(layer=year)["sender"] for year in (2020, 2021))) == (noun == "wave")
    assert result.to_networkx(4, layer=2020).number_of_edges() == 4
    assert len(result.next_pairs(4, layer={"layer": 2020, "wave": 2022}[noun])) == 4
    assert set(result.surprising_links(50)[noun]) == set(train.layers)
    assert "leak" in result.sensitivity()["name"].tolist() and noun in repr(result)
    newcomer = ITEMS[:1].set_axis(["new"])
    assert (
        0
        < result.predict([("new", "B")], newcomer, covariates={"miles": [3]}, layer=2020)["probability"][0]
        < 1
    )
    with pytest.raises(ValueError, match=f"no {noun} 1999"):
        result.predict(pairs, layer=1999)


@for_both
@pytest.mark.arviz
def test_arviz_has_the_fitted_cells_and_each_ones_strengths(noun):
    result, train, _ = fitted(noun)
    exported = result.to_arviz(log_likelihood=True, posterior_predictive=True, var_names="all")
    count = len(train) + int(exported["constant_data"]["is_added"].sum())
    assert (
        exported["log_likelihood"]["link"].shape
        == exported["posterior_predictive"]["link"].shape
        == (4, 20, count)
    )
    assert noun in exported["posterior"].dims and len(az.summary(exported, var_names=["coefficient"])) > 9


@for_both
@pytest.mark.slow
def test_the_report_and_the_checks_cover_every_network(noun, tmp_path):
    result, train, test = fitted(noun)
    plots.write_report(result.with_scores(test), tmp_path / "report.html")
    assert all(str(year) in (tmp_path / "report.html").read_text("utf-8") for year in train.layers)
    # These networks have no reason, so give their components shares to draw.
    draws = replace(result.posterior.draws, role=None, share=0.3 + result.posterior.draws.share)
    assert not plots.layers(result).has_data()
    assert plots.layers(sca.Result(replace(result.posterior, draws=draws))).has_data()
    assert plots.odds_ratios(result).has_data()
    plt.close("all")
    assert sca.SCA(2).prior_predictive(train, 3)["density"].between(0, 1).all()
    assert sca.compare({"a": result}, test, reference="a").loc["a", "sd_ratio"] == 1


def test_goodness_of_fit_counts_turnover():
    observed = fit(sca.SCA(1), waved(), QUICK["svi"]).goodness_of_fit(5, layer=2021)["observed"]
    before, after = (set(map(tuple, LINKS[year])) for year in (2020, 2021))
    expected = [len(after - before), len(before - after), len(after & before) / len(after | before)]
    np.testing.assert_allclose(observed[["ties formed", "ties dissolved", "Jaccard index"]], expected)


@for_both
def test_a_users_prior_is_used(noun):
    class Round(sca.priors.MetricPrior):
        def sample(self, n_components, features):
            size = pyro.sample("size", dist.HalfNormal(1.0).expand([n_components, 1]).to_event())
            return sca.Metric(size * torch.ones(len(features.names)))

    result = fit(sca.SCA(2).replace(metric=Round()), MAKERS[noun](), BRIEF)
    assert "size" in result.to_arviz(sites=True)["posterior"] and len(result.effects()) > 9


@pytest.mark.parametrize("non_links", ["all", 1])
def test_nothing_from_a_wave_reaches_its_own_forecast(non_links):
    def forecast(links, last_items):
        train, test = waved(links, non_links, dict.fromkeys(LINKS, ITEMS) | {2022: last_items}).split(1)
        result = fit(sca.SCA(1), train, BRIEF)
        by_test = result.predict(test).set_index(["source", "target"])["probability"]
        found = result.forecast(ARCS).set_index(["source", "target"])["probability"]
        np.testing.assert_allclose(by_test, found[by_test.index], rtol=1e-5)
        return found

    changed = forecast(toggled(2022, ARCS[::3]), ITEMS.assign(x=-ITEMS["x"]))
    np.testing.assert_array_equal(changed, forecast(LINKS, ITEMS))


def test_a_waves_terms_read_earlier_waves_only():
    model = sca.SCA(1, terms=[History(), sca.terms.Closure(), sca.terms.Reciprocity()])

    def raw(links):
        rows = (program := model.program(waved(links), enumerate_latents=False)).likelihood.rows
        return raw_columns_of(program, 2)[np.lexsort(rows.pairs[rows.group == 2].T)]

    np.testing.assert_allclose(raw(toggled(2021, ARCS[::3])), raw(LINKS), atol=1e-5)
    assert not np.allclose(raw(toggled(2020, ARCS[::3])), raw(LINKS), atol=1e-2)


def test_a_held_out_cell_reaches_no_layer():
    train, test = layered().split(0.2)
    hidden = {year: test.only(year).pairs for year in LINKS}
    known = {year: train.only(year).pairs[train.only(year).labels == 1] for year in LINKS}
    whole, blind = (
        fit(sca.SCA(0, item_effects=False, terms=[OtherLayers()]), data, "map").predict(test)["probability"]
        for data in (train, layered(known, unobserved=hidden))
    )
    np.testing.assert_allclose(whole, blind, atol=2e-3)


def test_a_layer_of_noise_cannot_be_predicted_from_itself():
    rng = np.random.default_rng(0)
    arcs = np.argwhere(~np.eye(40, dtype=bool))
    links = {name: arcs[rng.random(len(arcs)) < 0.15] for name in "ab"}
    data = sca.PairData.from_layers(rng.normal(size=(40, 2)), links, "all", directed=True)
    result = fit(sca.SCA(0, item_effects=False), data, "map")
    with pytest.warns(sca.DataWarning, match="training pairs"):
        assert result.score(data)["auc"] < 0.62


def markov(forming, keeping, n_items=40, count=6):
    """Each pair is a chain of its own, with log odds that are lines in its covariate."""
    rng, pairs = np.random.default_rng(0), np.argwhere(~np.eye(n_items, dtype=bool))
    z, ties, links = rng.normal(size=(n_items, n_items)), np.zeros(len(pairs), bool), {}
    chances = [expit(level + slope * z[*pairs.T]) for level, slope in (forming, keeping)]
    for wave in range(-5, count):
        ties = rng.random(len(pairs)) < np.where(ties, *chances[::-1])
        links[wave] = pairs[ties]
    links = {wave: each for wave, each in links.items() if wave >= 0}
    data = sca.PairData.from_waves(None, links, "all", ids=range(n_items), directed=True, covariates={"z": z})
    return data, pairs, ties, chances


@pytest.mark.slow
def test_forecasts_follow_a_markov_chain_whose_effects_differ_for_forming_and_keeping():
    data, pairs, ties, (forms, lasts) = markov((-2.5, 0.8), (0.8, -0.6))
    model = sca.SCA(0, item_effects=False, terms=[sca.terms.Covariates(), History(), Lasting()])
    result, expected = fit(model, data, sca.infer.Langevin(max_steps=1200)), ties
    effects = result.effects().set_index(["term", "name"])
    for term, true in {"Covariates": 0.8, "Lasting": -1.4}.items():
        assert effects.loc[(term, "z"), "mean"] == pytest.approx(
            true, abs=3.5 * effects.loc[(term, "z"), "sd"]
        )
    for steps in (1, 2, 3):
        expected = expected * lasts + (1 - expected) * forms
        found = result.forecast(pairs, steps)["probability"]
        # 200 paths leave an error of about 0.015, beside the posterior's own.
        assert np.sqrt(np.mean((found - expected) ** 2)) < 0.035, steps
    assert result.forecast(pairs[:2], 2, with_reasons=True)["reason"].notna().all()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["layers", "waves"])
def test_intervals_cover_a_generated_truth(kind):
    truth = getattr(stack_truths, kind)(50, seed=0)
    result = fit(sca.SCA(), truth.train, sca.infer.Langevin(max_steps=1200))
    effects = result.effects().query("term != 'Lasting'")
    effects = effects.set_index(["layer", "name"] if kind == "layers" else "name").loc[
        truth.coefficients.index
    ]
    assert (abs(effects["mean"] - truth.coefficients) < 3.5 * effects["sd"]).all()
    predicted = result.predict(truth.test)
    # Pairs share their parameters, so one network's coverage has an sd of about 0.05.
    assert ((predicted["lower"] < truth.means) & (truth.means < predicted["upper"])).mean() > 0.9 - 3 * 0.05


def test_a_cap_on_nominations_is_found_only_where_there_is_one():
    for cap in (5, None):
        model = sca.SCA().for_data(stack_truths.survey(False, cap, count=2).pair_data("all"))
        assert any(isinstance(term, Cap) for term in model.terms) == bool(cap)


@pytest.mark.filterwarnings("ignore::sca_bayes.FitWarning")
def test_cross_validation_forecasts_later_waves():
    table = sca.cross_validate({"a": sca.SCA(0)}, waved(), 2, method=BRIEF, progress=False)
    scores = [fit(sca.SCA(0), train, BRIEF).score(test)["new_auc"] for train, test in waved().folds(2)]
    assert table.loc["a", "new_auc"] == pytest.approx(np.mean(scores))


def test_an_absent_item_and_a_model_without_history_warn():
    links = LINKS | {2022: LINKS[2022][(LINKS[2022] != "A").all(axis=1)]}
    data = waved(links, items=dict.fromkeys(LINKS, ITEMS) | {2022: ITEMS.drop("A")})
    with pytest.warns(sca.DataWarning, match="lack History"):
        result = fit(sca.SCA(0, terms=[sca.terms.Reciprocity()]), data, BRIEF)
    with pytest.warns(sca.DataWarning, match="1 pairs have an item that is absent"):
        result.forecast([("A", "B"), ("B", "C")])


def test_layers_may_be_named_by_tuples_also_one_for_each_pair():
    names = [("advice", "a/b"), ("advice", "c/b")]
    result = fit(sca.SCA(0), layered(dict(zip(names, LINKS.values()))), BRIEF)
    each = [result.predict(ARCS[:1], layer=name)["probability"][0] for name in names]
    np.testing.assert_allclose(result.predict(ARCS[[0, 0]], layer=names)["probability"], each, rtol=1e-5)


@pytest.mark.parametrize("held_out", [0, 0.25])
def test_a_survey_of_exactly_four_names_keeps_its_effects_and_counts_the_names_left(held_out):
    rng, arcs = np.random.default_rng(5), np.argwhere(~np.eye(45, dtype=bool))
    z = rng.normal(size=(45, 45))
    liking = z + rng.gumbel(size=z.shape) - 99 * np.eye(45)
    named = np.argwhere(liking >= np.sort(liking)[:, [-4]])
    layers = {"named": named, "other": arcs[rng.random(len(arcs)) < 0.1]}
    data = sca.PairData.from_layers(None, layers, directed=True, covariates={"z": z})
    train, test = data.split(held_out) if held_out else (data, None)
    result = fit(sca.SCA(0, terms=[sca.terms.Covariates(), Cap()]), train, "svi")
    effect = result.effects(layer="named").set_index("name").loc["z"]
    # The same regression with no count of names, whose slope for these choices is a little above 1.
    plain = LogisticRegression(C=1e6).fit(z[*arcs.T][:, None], (liking >= np.sort(liking)[:, [-4]])[*arcs.T])
    assert effect["mean"] == pytest.approx(plain.coef_.item(), abs=3 * effect["sd"])
    if test is not None:
        own = test.only("named")
        is_full = np.bincount(own.pairs[:, 0], own.labels, 45)[own.pairs[:, 0]] == 0
        chances = result.predict(own)["probability"]
        assert chances[is_full].mean() < chances[~is_full].mean() / 10
