"""Changing priors, what rests on them, and which labels to doubt. Exact posteriors come from a grid."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pyro.distributions as dist
import pytest
from helpers import QUICK, all_pairs, fit, random_data
from scipy.spatial.distance import squareform
from scipy.special import expit, softmax
from scipy.stats import norm

import sca_bayes as sca
from sca_bayes import plots
from sca_bayes.analyse.sensitivity import sensitivity
from sca_bayes.io.arviz_lines import pareto_k
from sca_bayes.terms import Bends, Covariates, Products

PAIRS, RNG = all_pairs(25), np.random.default_rng(0)


def square(values):
    return {name: squareform(each) for name, each in values.items()}


KM = RNG.normal(50, 10, len(PAIRS))
LABELS = RNG.random(len(PAIRS)) < expit(-0.05 * (KM - KM.mean()))
DATA = sca.PairData(None, PAIRS, LABELS, covariates=square({"km": KM}))
GRID = np.linspace(-0.2, 0.2, 2001)
CHANCES = expit(np.outer(GRID, KM - KM.mean()))
LOG_LIKELIHOODS = np.log(np.where(LABELS, CHANCES, 1 - CHANCES))
PRIORS = {"vague": (0.0, 1.0), "in conflict": (0.0, 0.012), "tight": (-0.05, 0.001)}


def regression(prior):
    """One coefficient, and nothing else."""
    terms = [Covariates(prior={"km": dist.Normal(*PRIORS[prior])})]
    return sca.SCA(0, gate=sca.priors.NoisyOR(leak=0.5), item_effects=False, terms=terms)


@cache
def fitted(prior):
    return fit(regression(prior), DATA, sca.infer.NUTS(2, 1500, 200))


def exact(prior, power=1.0):
    loc, scale = PRIORS[prior]
    weights = softmax(LOG_LIKELIHOODS.sum(axis=1) - power * ((GRID - loc) / scale) ** 2 / 2)
    return (mean := weights @ GRID), np.sqrt(weights @ (GRID - mean) ** 2)


@pytest.mark.slow
@pytest.mark.parametrize("prior", PRIORS)
def test_a_prior_by_name_is_in_the_users_units(prior):
    (mean, sd), found = exact(prior), fitted(prior).effects().iloc[0]
    assert found["mean"] == pytest.approx(mean, abs=4 * sd / np.sqrt(800))
    assert found["sd"] == pytest.approx(sd, rel=4 / np.sqrt(2 * 800))


def test_a_prior_for_an_unknown_name_lists_the_columns():
    with pytest.raises(ValueError, match=r"'miles'.*'km'"):
        sca.SCA(0, terms=[Covariates(prior={"miles": dist.Normal(0.0, 1.0)})]).program(DATA)


@pytest.mark.parametrize(
    ("prior", "verdict"),
    list(zip(PRIORS, ["rests on the data", "prior and data both matter", "rests on the prior"])),
)
def test_sensitivity_is_what_scaling_the_prior_does(prior, verdict):
    found = fitted(prior).sensitivity().set_index("name").loc["Covariates: km"]
    expected = (exact(prior, 2**0.05)[0] - exact(prior, 2**-0.05)[0]) / 0.1 / exact(prior)[1]
    assert found["shift"] == pytest.approx(expected, abs=0.1, rel=0.2) and found["verdict"] == verdict


@pytest.mark.arviz
def test_arviz_has_the_log_prior():
    exported = fitted("in conflict").to_arviz()
    found, values = (
        exported["log_prior"]["Covariates_coefficient_km"],
        exported["posterior"]["coefficient"].to_numpy().ravel(),
    )
    expected = norm(*PRIORS["in conflict"]).logpdf(values)
    np.testing.assert_allclose(found.to_numpy().ravel(), expected, atol=1e-3)


def test_a_surprising_label_is_judged_without_itself():
    weights = softmax(LOG_LIKELIHOODS.sum(axis=1, keepdims=True) - LOG_LIKELIHOODS, axis=0)
    surprises = -np.log((weights * np.exp(LOG_LIKELIHOODS)).sum(axis=0))
    with_itself = -np.log(softmax(LOG_LIKELIHOODS.sum(axis=1)) @ np.exp(LOG_LIKELIHOODS))
    found, top = fitted("vague").surprising_links(3), np.argsort(-surprises)[:3]
    assert found[["source", "target"]].to_numpy().tolist() == PAIRS[top].tolist()
    assert abs(found["surprise"] - surprises[top]).max() < (surprises - with_itself)[top].max() / 2
    assert set(fitted("vague").surprising_links(9, label=0)["label"]) == {0}


@pytest.mark.slow
def test_compare_measures_the_distance_from_the_reference():
    test = sca.PairData(None, PAIRS[:40], LABELS[:40], covariates=square({"km": KM}), ids=range(25))
    fits = {name: fitted(name) for name in PRIORS}
    fits |= {name: fit(regression("vague"), DATA, name) for name in ("map", "svi")}
    with pytest.warns(sca.DataWarning, match=r"training pairs"):
        table = sca.compare(fits, test, reference="vague")
    (mean, sd), (other, other_sd) = exact("vague"), exact("in conflict")
    for names in (["mean_error", "sd_ratio"], ["coefficient_error", "coefficient_sd_ratio"]):
        expected = [abs(other - mean) / sd, other_sd / sd]
        np.testing.assert_allclose(table.loc["in conflict", names], expected, rtol=0.15)
    assert table["ess"].notna().tolist() == [True] * 3 + [False] * 2 and (table["gradients"] > 0).all()
    assert table["k_hat"].dropna().index.tolist() == ["svi"] and np.isnan(table.loc["map", "sd_ratio"])
    assert plots.error_against_time(table).has_data() and plots.intervals(fits).has_data()
    assert plots.intervals(fits, PAIRS[:3]).has_data()


@pytest.mark.arviz
def test_k_hat_is_the_shape_of_the_weights_tail():
    uniform = np.random.default_rng(0).random(20_000)
    for shape in (0.3, 1.0):  # the tail has 424 draws, so the error is about (1 + shape) / 20
        assert pareto_k(-shape * np.log(uniform)) == pytest.approx(shape, abs=3 * (1 + shape) / 20)


def test_a_method_begins_cold_or_from_an_earlier_result(blocks):
    model, train = sca.SCA(2, sca.priors.Diagonal()), blocks[1]
    earlier = fit(model, train, QUICK["map"])
    cold, warm = (fit(model, train, sca.infer.MAP(1), start=start) for start in ("cold", earlier))
    assert cold.history[-1] + 20 < earlier.history[-1] == pytest.approx(warm.history[-1], abs=1)
    with pytest.raises(ValueError, match=r"start"):
        fit(sca.SCA(3), train, start=earlier)


def test_replace_changes_one_part_and_keeps_the_rest():
    data = random_data(directed=True)
    settled, prior = sca.SCA().for_data(data), sca.priors.Diagonal()
    assert "from the data" not in repr(settled) and settled.positions and settled.terms
    for changed in (settled.replace(metric=prior), sca.SCA().replace(metric=prior).for_data(data)):
        before, after = settled._settings(), changed._settings()
        assert [name for name in before if before[name] != after[name]] == ["metric"]
    same = [fit(model, data, sca.infer.MAP(5)).predict(data) for model in (settled, sca.SCA())]
    pd.testing.assert_frame_equal(*same)


def test_the_model_for_explanation_reads_no_graph_and_contrast_says_so():
    data = random_data(directed=True)
    fits = [fit(sca.SCA(1, graph_terms=flag), data, sca.infer.MAP(5)) for flag in (True, False)]
    assert [any(term.uses_graph for term in each.posterior.terms.every) for each in fits] == [True, False]
    assert "given the rest of the network" in repr(fits[0].contrast("x0"))
    assert "whole effect" in repr(fits[1].contrast("x0"))


def test_the_prior_predictive_has_the_statistics_of_goodness_of_fit():
    data = random_data(n_items=14)
    table = sca.SCA(0, gate=sca.priors.NoisyOR(leak=0.3), item_effects=False, terms=[]).prior_predictive(data)
    checks = fit(sca.SCA(0, terms=[]), data, QUICK["svi"]).goodness_of_fit(3)["observed"]
    assert len(checks) > 3 and table.attrs["observed"] == pytest.approx(checks.to_dict())
    # In a random graph, a path closes with the chance of any link.
    assert table["transitivity"].mean() == pytest.approx(0.3, abs=0.04)
    assert plots.prior_predictive(table).has_data()


@pytest.mark.slow
def test_a_curve_follows_a_bend_and_stays_straight_without_one():
    rng, pairs = np.random.default_rng(0), all_pairs(110)
    bent, straight = rng.uniform(-2, 2, (2, len(pairs)))
    labels = rng.random(len(pairs)) < expit(-1.5 + np.abs(bent) + 0.5 * straight + 0.3 * bent * straight)
    data = sca.PairData(None, pairs, labels, covariates=square({"bent": bent, "straight": straight}))
    result = fit(sca.SCA(0, item_effects=False, terms=[Covariates(), Bends(), Products()]), data, "langevin")
    for name, truth in {"bent": lambda x: np.abs(x) - 1, "straight": lambda x: 0.5 * x}.items():
        curve = result.curve(name)
        # A step's coefficient has an sd of about 0.07.
        assert np.sqrt(np.mean((curve["mean"] - truth(curve["value"])) ** 2)) < 0.12
    effects = result.effects(every=True).set_index("name")
    for name, true in {"bent": 0, "straight": 0.5, "bent × straight": 0.3}.items():
        assert effects.loc[name, "mean"] == pytest.approx(true, abs=3.5 * effects.loc[name, "sd"])
    assert len(result.effects()) == 2 and plots.curve(result, "bent").has_data()


def test_the_false_share_is_what_held_out_labels_show(people, people_fit):
    test = people[2]
    top = people_fit.top_links(150, exclude="training")
    links = set(map(frozenset, test.pairs[test.labels == 1]))
    false = np.mean([frozenset(pair) not in links for pair in top[["source", "target"]].to_numpy()])
    assert false == pytest.approx(top["false_share"].iloc[-1], abs=3 * np.sqrt(0.25 / 150))
    assert top["false_share"].is_monotonic_increasing


def test_an_unlikely_pair_is_never_given_an_inactive_component_as_its_reason(people, people_fit):
    pairs = people_fit.predict(people[2]).nsmallest(200, "probability")
    reasons = {reason for _, _, reason in people_fit.to_networkx(pairs).edges(data="reason")}
    inactive = people_fit.components().query("not active").index
    assert len(inactive) and not any(
        r.startswith((f"{k}:", f"component {k}")) for r in reasons for k in inactive
    )


def test_a_few_draws_never_clear_a_prior():
    result = fit(regression("vague"), DATA, sca.infer.Langevin(draws=6, max_steps=200))
    assert set(result.sensitivity()["verdict"]) == {"too few draws to tell"}


def test_chains_that_disagree_clear_nothing():
    good = fitted("vague").posterior
    theta = good.draws.parameters
    leak = theta.leak * np.linspace(0.5, 1, len(theta.leak))[:, None, None]
    found = sensitivity(replace(good, draws=replace(good.draws, parameters=replace(theta, leak=leak))))
    assert sensitivity(good)["verdict"][0] == "rests on the data"
    assert found["verdict"][0] == "too few draws to tell" and np.isnan(found["prior"][0])


@pytest.mark.slow
def test_one_distance_in_two_units_rests_on_the_prior_and_svi_does_not_judge(tmp_path):
    data = sca.PairData(None, PAIRS, LABELS, covariates=square({"km": KM, "miles": KM / 1.609}))
    model, page = sca.SCA(0, item_effects=False, terms=[Covariates()]), tmp_path / "report.html"
    sampled, approximate = fit(model, data, "auto"), fit(model, data, "svi")
    assert sampled.sensitivity()["verdict"][:2].tolist() == ["rests on the prior"] * 2
    with pytest.warns(sca.FitWarning, match="needs Markov chains"):
        assert set(approximate.sensitivity()["verdict"]) == {"needs chains"}
    for result, text in [(sampled, "rest on the prior: leak; mean"), (approximate, "needs Markov chains")]:
        plots.write_report(result, page, networks=0)
        assert text in page.read_text(encoding="utf-8")
