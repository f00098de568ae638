"""The default method, against closed forms, NUTS and known truths."""

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from helpers import all_pairs, fit, random_data
from scipy.spatial.distance import squareform
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import sca_bayes as sca
from inference import calibration
from sca_bayes.infer import NUTS, SVI, Langevin
from sca_bayes.infer.mcmc.convergence import r_hat_and_ess

NULL = sca.SCA(0, item_effects=True, terms=[sca.terms.Traits()])


def spreads(data, method):
    """The sds of the density and of a trait's coefficient. Both trade off against the item effects."""
    result = fit(NULL, data, method)
    return np.array([float(result.link_draws(data).mean("pair").std()), result.effects()["sd"].iloc[0]])


@pytest.fixture(scope="module")
def popular():
    rng, pairs = np.random.default_rng(0), all_pairs(50)
    x = rng.standard_normal((50, 1))
    activity = 0.5 * x[:, 0] + rng.standard_normal(50)
    data = sca.PairData(x, pairs, rng.random(len(pairs)) < expit(activity[pairs].sum(axis=1) - 1))
    return data, spreads(data, NUTS(chains=1, draws=500, warmup=200))


@pytest.mark.slow
def test_it_matches_quadrature(solvable):
    model, data, pair, mean, sd = solvable
    result = fit(model, data, Langevin(draws=1500, min_steps=4000))
    draws = result.link_draws(pair).to_numpy()
    ess = r_hat_and_ess(draws)[1][0]
    assert draws.shape == (4, 1500, 1) and result.converged
    assert draws.mean() == pytest.approx(mean, abs=4 * sd / np.sqrt(ess))
    assert draws.std() == pytest.approx(sd, rel=4 / np.sqrt(ess))


@pytest.mark.slow
def test_it_runs_on_until_the_chains_are_good_or_says_that_they_are_not(blocks, blocks_model):
    figures = fit(blocks_model, blocks[1], Langevin(min_steps=50)).diagnose().figures
    assert 50 < figures["steps"] < 100_000 and figures["max_r_hat"] < 1.05 and figures["min_ess"] > 100
    with pytest.warns(sca.FitWarning, match=r"Langevin\(max_steps=6000\)"):
        assert not sca.fit(blocks_model, blocks[1], Langevin(max_steps=50), progress=False).converged


def test_the_default_samples_where_it_can_and_says_when_it_cannot(monkeypatch):
    model = sca.SCA(1, sca.priors.Diagonal())
    sampled = fit(model, random_data(), "auto")
    assert "Langevin" in repr(sampled) and sampled.diagnose().figures["max_r_hat"] < 1.05
    monkeypatch.setattr("sca_bayes.infer.mcmc.langevin._SECONDS", 0)
    approximated = fit(model, random_data(), "auto")
    assert "fitted by SVI" in repr(approximated) and "No problems found" not in repr(approximated)


def test_coefficients_are_a_logistic_regressions():
    rng, pairs = np.random.default_rng(0), all_pairs(90)
    squares = {name: square + square.T for name, square in zip("ab", rng.standard_normal((2, 90, 90)))}
    x = np.column_stack([square[tuple(pairs.T)] for square in squares.values()])
    labels = rng.random(len(x)) < expit(x @ [0.6, -0.3] - 1.5)
    model = sca.SCA(0, item_effects=False, terms=[sca.terms.Covariates()])
    found = fit(model, sca.PairData(None, pairs, labels, covariates=squares), "auto").effects()
    peer = LogisticRegression(C=1e6).fit(x, labels)
    design, weights = np.column_stack([x, np.ones(len(x))]), peer.predict_proba(x).prod(axis=1)
    errors = np.sqrt(np.diag(np.linalg.inv(design.T * weights @ design)))[:2]
    assert (np.abs(np.log(found["odds_ratio"]) - peer.coef_[0]) < 0.4 * errors).all()
    np.testing.assert_allclose(np.log(found["ratio_upper"] / found["ratio_lower"]), 3.29 * errors, rtol=0.2)


def test_sums_and_coefficients_spread_as_under_nuts(popular):
    data, exact = popular
    # About 100 effective draws on each side put a tenth's error on the ratio.
    assert spreads(data, Langevin()) / exact == pytest.approx([1, 1], abs=0.3)


def test_a_mean_field_gets_both_wrong_and_says_so(popular):
    data, exact = popular
    density, coefficient = spreads(data, SVI("mean_field", draws=400)) / exact
    assert density > 1.3 and coefficient < 0.6
    assert "too narrow" in repr(fit(NULL, data, SVI("mean_field", draws=20)))


def test_the_curvature_gives_svi_the_coefficients_spread(popular):
    data, exact = popular
    # The reference's 500 draws are worth about 100, which puts 7% of error on its sd.
    assert spreads(data, SVI(curvature=True))[1] / exact[1] == pytest.approx(1, abs=0.2)
    with pytest.raises(ValueError, match="curvature=True needs"):
        SVI(guide=lambda: None, curvature=True)


def test_past_the_chains_reach_collinear_coefficients_are_a_logistic_regressions(monkeypatch):
    monkeypatch.setattr("sca_bayes.infer.mcmc.langevin._SECONDS", 0)
    rng, pairs = np.random.default_rng(0), all_pairs(150)
    x = rng.standard_normal((len(pairs), 2)) @ [[1, 1], [0, 0.2]]
    labels = rng.random(len(x)) < expit(x @ [0.6, -0.3] - 1.5)
    data = sca.PairData(None, pairs, labels, covariates=dict(zip("ab", map(squareform, x.T))))
    found = fit(sca.SCA(0, item_effects=False, terms=[sca.terms.Covariates()]), data, "auto").effects()
    weights = LogisticRegression(C=1e6).fit(x, labels).predict_proba(x).prod(axis=1)
    design = np.column_stack([x, np.ones(len(x))])
    np.testing.assert_allclose(
        found["sd"], np.diag(np.linalg.inv(design.T * weights @ design))[:2] ** 0.5, rtol=0.1
    )


def test_a_pass_must_hold_on_draws_that_come_after_the_decision_to_stop(solvable, monkeypatch):
    """Its first check passes already, and a later one that fails makes it go on."""
    model, data, *_ = solvable
    verdicts, checked = iter([0.1, 1.2, 0.1]), []
    monkeypatch.setattr(
        "sca_bayes.infer.mcmc.langevin.shortfall", lambda draws: checked.append(draws) or next(verdicts)
    )
    assert fit(model, data, Langevin(min_steps=5000)).posterior.run.steps == 12_600
    before, last = (each[0, :, -1] for each in checked[1:])
    assert 0.4 < np.isin(last, before).mean() < 0.6


@pytest.mark.slow
def test_default_intervals_cover_links_and_odds_ratios():
    fits = pd.DataFrame([calibration.on_generated("own", "undirected", "small", s) for s in range(4)])
    found = calibration.pooled(fits)
    # One network's coverage of links has an sd of about 0.05, since its pairs share their parameters.
    assert found["links"] == pytest.approx(0.9, abs=3 * 0.05 / 2)
    assert found["all"] > 0.9 - 3 * np.sqrt(0.09 / found["n"])
    assert fits["converged"].all()


class TwoModes(sca.priors.Gate):
    """It adds ten numbers whose prior has two distant modes. The second has e^-60 of the mass."""

    def sample(self, n_components):
        x = pyro.sample("x", dist.Normal(0.0, 30.0).expand([10]).to_event(1), infer={"per_component": False})
        pyro.factor(
            "modes", torch.stack([-(x - 6).square().sum() / 2, -(x + 6).square().sum() / 2 - 60]).logsumexp(0)
        )
        return sca.priors.NoisyOR().sample(n_components)


@pytest.mark.parametrize(("sides", "is_moved"), [([1, 1, 1, -1], True), ([1, -1, -1, -1], False)])
def test_a_chain_leaves_a_mode_with_no_mass_if_two_other_starts_found_a_better(sides, is_moved, monkeypatch):
    search, each = sca.infer.Problem.search_once, iter(sides)

    def from_a_side(problem, rng):
        q = search(problem, rng)
        q.shared[0, next(site.place for site in problem.density.sites if site.name == "x")] = 6 * next(each)
        q.elbo = 0.0  # so that no start is tried again
        return q

    monkeypatch.setattr(sca.infer.Problem, "search_once", from_a_side)
    result = fit(sca.SCA(0, gate=TwoModes(), item_effects=False), random_data(), Langevin(max_steps=9000))
    assert (result.posterior.draws.sites["x"].mean() == pytest.approx(6, abs=0.3)) == is_moved
    assert ("agreement rests on 3 starts" in repr(result)) == is_moved


@pytest.mark.slow
def test_starts_that_miss_a_reason_are_tried_again(people):
    problem = sca.infer.Problem(sca.SCA(5).program(people[1], enumerate_latents=False), 0, False, 1)

    def n_reasons(start):
        return (problem.density.parameters(problem.density.join(*start.mean)).strength[0] > 0.15).sum()

    for site in problem.density.sites:  # from the prior's centre, searches often miss one
        site.declared.pop("least_start", None)
    assert min(map(n_reasons, problem.starts(12, retries=0))) < 3
    starts = problem.starts(12, retries=20)
    assert [n_reasons(start) for start in starts] == [3] * 12
    assert len({start.elbo for start in starts}) == 12
