from dataclasses import replace

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from helpers import QUICK, all_pairs, auc_gap, fit, random_data

import sca_bayes as sca
from inference import protocols
from sca_bayes.infer import EM, MAP
from sca_bayes.priors import OR, Diagonal, LowRank, NoisyOR


@pytest.mark.slow
@pytest.mark.parametrize("method", [EM(tolerance=1e-3), MAP()], ids=["em", "map"])
def test_the_large_study_is_recovered(method):
    truth, train, test = protocols.large(seed=0, n_train=30_000)
    result = fit(sca.SCA(5), train, method)
    assert result.converged
    assert result.score(test)["accuracy"] > 0.945
    assert protocols.matched_cosines(truth.metrics, result.metrics()).min() > 0.99
    assert result.predict(test.pairs[:3])[["sd", "lower", "upper"]].isna().all(axis=None)


TWO = sca.SCA(2, Diagonal(concentration=3.0), NoisyOR(dist.Beta(3.0, 3.0)), item_effects=True)
OPTIONS = [{}, {"rate": 0.2}, {"rate": 0.5, "blanks": True}]


def planted(rate=1.0, blanks=False):
    """Two clear components, so one mode. Labels that are noise can have several."""
    rng, pairs = np.random.default_rng(0), all_pairs(40)
    features, metric = rng.standard_normal((40, 4)), sca.Metric(4 * torch.eye(2).repeat_interleave(2, 1))
    truth = sca.Parameters(metric, 2.0, [0.9, 0.7], 0.02, rng.normal(0, 0.5, 40))
    labels = sca.SCA().simulate(features, pairs, truth, 0)
    if blanks:
        features[[0, 3], [1, 2]] = np.nan
    return sca.PairData(features, pairs, labels, rate)


@pytest.mark.parametrize("options", OPTIONS)
def test_em_never_falls_and_ends_where_map_does(options, float64):
    data = planted(**options)
    em, mode = fit(TWO, data, EM(tolerance=1e-8)), fit(TWO, data, MAP(tolerance=1e-10))
    assert np.diff(em.history).min() > -1e-9
    assert all(each.history[-1] > each.history[0] + 0.5 for each in (em, mode))
    assert em.history[-1] == pytest.approx(mode.history[-1], abs=1e-4)
    np.testing.assert_allclose(em.link_draws(data), mode.link_draws(data), atol=1e-3)


@pytest.mark.parametrize("options", OPTIONS)
def test_em_climbs_to_a_mode_of_noise(options, float64):
    em = fit(TWO, random_data(n_items=20, **options), EM(tolerance=1e-8))
    assert np.diff(em.history).min() > -1e-9 and em.history[-1] > em.history[0] and em.converged


def test_a_stalled_em_says_so(blocks, blocks_model, monkeypatch):
    def flat_bound(likelihood, frozen):
        return lambda theta: (np.nan, theta.map(np.zeros_like))

    monkeypatch.setattr("sca_bayes.infer.modes.em.expected_log_likelihood", flat_bound)
    search = sca.infer.Problem.search

    def poor_start(problem, restarts):
        start = search(problem, restarts)
        start.shared[0] *= 0.7
        return start

    monkeypatch.setattr(sca.infer.Problem, "search", poor_start)
    result = fit(blocks_model, blocks[1], "em")
    assert np.ptp(result.history) == 0 and len(result.history) < 20 and not result.converged


@pytest.mark.parametrize("options", [{}, {"rate": 0.5, "blanks": True}])
def test_em_takes_the_steps_that_the_guide_gives(options, float64):
    data, model = (
        random_data(n_items=12, **options),
        sca.SCA(2, Diagonal(concentration=3.0), item_effects=True),
    )
    fast, guided = (fit(model, data, EM(4, enumerate_latents=choice)) for choice in (False, True))
    assert len(fast.history) == 5 and np.diff(fast.history).min() > 1e-4
    np.testing.assert_allclose(fast.history, guided.history, atol=1e-6, rtol=0)
    np.testing.assert_allclose(fast.link_draws(data), guided.link_draws(data), atol=1e-5)


def test_the_guide_under_pyros_own_svi_climbs_to_ems_mode(solvable):
    model, data, *_ = solvable
    with pyro.get_param_store().scope():
        guide = sca.infer.em_guide(model, data, unconstrained=True)
        elbo = pyro.infer.TraceEnum_ELBO(max_plate_nesting=1)
        svi = pyro.infer.SVI(model.program(data), guide, pyro.optim.Adam({"lr": 0.02}), elbo)
        losses, bias = [svi.step() for _ in range(150)], guide()["bias"].item()
    em = fit(model, data, EM(tolerance=1e-7))
    assert -losses[-1] == pytest.approx(em.history[-1], abs=2e-3)
    assert bias == pytest.approx(em.components()["bias"][0], abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("method", [EM(tolerance=1e-7), MAP(tolerance=1e-7)], ids=["em", "map"])
def test_enumerating_the_latents_gives_the_same_fit(method, float64):
    data, model = random_data(rate=0.5, n_items=15), sca.SCA(2, Diagonal(concentration=3.0))
    fits = [fit(model, data, replace(method, enumerate_latents=choice)) for choice in (False, True)]
    np.testing.assert_allclose(*(result.predict(data)["probability"] for result in fits), atol=5e-3)


@pytest.mark.slow
def test_a_start_with_twin_components_is_mended():
    """With this seed, two components first settle on one block."""
    truth, train, _ = protocols.large(seed=4)
    result = fit(sca.SCA(5), train, MAP(max_iterations=10), seed=4)
    assert protocols.matched_cosines(truth.metrics, result.metrics()).min() > 0.99


def test_components_that_begin_out_of_reach_of_every_pair_are_restarted():
    """With 400 columns all pairs begin about 60 apart, where no gradient reaches a bias of 0."""
    rng, pairs = np.random.default_rng(0), all_pairs(60)
    features = rng.standard_normal((60, 400))
    features[:, :40] += 4 * (np.arange(60) % 2)[:, None]
    data = sca.PairData(features, pairs, pairs.sum(axis=1) % 2 == 0)
    assert fit(sca.SCA(1, Diagonal(60.0, 2.0)), data, QUICK["map"]).score(data)["auc"] > 0.99


def test_a_fit_cut_short_warns(blocks, blocks_model):
    with pytest.warns(sca.FitWarning, match="max_iterations"):
        result = sca.fit(blocks_model, blocks[1], MAP(max_iterations=2), progress=False)
    assert not result.converged and not result.diagnose().ok


def test_awkward_features_fit_as_well_as_plain_ones(blocks):
    truth, train, test = blocks
    features = np.column_stack([train.features * [1e-6, 1e-3, 1, 1, 1e3, 1e6], np.full(80, 7.0)])
    features = np.vstack([features, features[:1]])
    data = sca.PairData(features, [*train.pairs, (0, 80)], [*train.labels, 0])
    result = fit(sca.SCA(2, LowRank(3)), data, "map")
    assert np.isfinite(result.metrics()).all()
    assert auc_gap(result, truth, sca.PairData(features, test.pairs, test.labels)) < 0.02


def test_identical_unlinked_items_are_refused_under_or():
    data = sca.PairData([[0.0], [0.0], [1.0]], all_pairs(3), [0, 1, 0])
    with pytest.raises(ValueError, match=r"\(0, 1\).*NoisyOR"):
        fit(sca.SCA(gate=OR()), data, QUICK["map"])
