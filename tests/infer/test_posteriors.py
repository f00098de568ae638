"""SVI and NUTS against quadrature, a known truth, and each other."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from helpers import all_pairs, auc_gap, fit, random_data
from pyro.infer.autoguide import AutoDelta, AutoNormal
from scipy.stats import chisquare

import sca_bayes as sca
from inference import calibration, protocols
from sca_bayes.infer import NUTS, SVI
from sca_bayes.infer.mcmc.convergence import r_hat_and_ess
from sca_bayes.priors import OR, LowRank, NoisyOR


@pytest.mark.slow
def test_nuts_matches_quadrature(solvable):
    model, data, pair, mean, sd = solvable
    draws = fit(model, data, NUTS(chains=2, draws=1500)).link_draws(pair).to_numpy()
    ess = r_hat_and_ess(draws)[1][0]
    assert draws.mean() == pytest.approx(mean, abs=4 * sd / np.sqrt(ess))
    assert draws.std() == pytest.approx(sd, rel=4 / np.sqrt(ess))


@pytest.mark.parametrize(
    "options", [{"guide": "full"}, {"guide": "low_rank"}, {"guide": "full", "batch_size": 150}]
)
def test_svi_with_correlations_is_close_to_quadrature(solvable, options):
    model, data, pair, mean, sd = solvable
    found = fit(model, data, SVI(**options)).predict(pair).iloc[0]
    assert found["probability"] == pytest.approx(mean, abs=sd / 3)
    assert found["sd"] == pytest.approx(sd, rel=0.25)


@pytest.mark.slow
def test_nuts_keeps_the_prior_of_a_factor_that_the_data_cannot_see():
    """With no strength the posterior is the prior, so taking rotations out must leave M a Wishart."""
    features = np.random.default_rng(0).standard_normal((10, 3))
    features = (features - features.mean(0)) / features.std(0)
    data = sca.PairData(features, all_pairs(10), np.arange(45) % 2)
    result = fit(sca.SCA(1, LowRank(3, scale=18.0), NoisyOR(0.0, 0.5), bias=0.0), data, NUTS(1, 2000))
    weights = result.to_arviz().posterior["feature_weight"].to_numpy()[:, :, 0]
    errors = np.sqrt(6 / r_hat_and_ess(weights)[1])
    assert (np.abs(weights.mean(axis=(0, 1)) - 3) < 4 * errors).all()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["nuts", "langevin"])
def test_simulation_based_calibration(method):
    ranks = [calibration.ranks_of_truth(seed, method) for seed in range(32)]
    for name in ranks[0]:
        assert chisquare(np.bincount([row[name] // 5 for row in ranks], minlength=4)).pvalue > 0.002, name
    # A posterior that is too narrow or too wide moves every quantity's ranks, so pool their spread.
    spread = [np.mean([(rank - 9.5) ** 2 for rank in row.values()]) for row in ranks]
    assert np.mean(spread) == pytest.approx((20**2 - 1) / 12, abs=3 * np.std(spread) / np.sqrt(len(ranks)))


@pytest.mark.slow
def test_svi_intervals_cover_the_truth_and_shrink():
    rows = [calibration.small_study("svi", 6000, seed) for seed in range(3)]
    assert 0.83 < np.mean([row["coverage"] for row in rows]) < 0.97  # one seed's coverage has an sd of 0.03
    assert calibration.small_study("svi", 1500, 0)["width"] > 1.4 * rows[0]["width"]


def test_chains_mix_and_agree_with_svi(chains, blocks, blocks_model):
    truth, train, test = blocks
    assert chains.converged and chains.diagnose().figures["max_r_hat"] < 1.05
    assert protocols.coverage(chains.predict(test), truth.probability(test.pairs)) > 0.75
    widths = sca.compare({"nuts": chains, "svi": fit(blocks_model, train)}, test)["interval_width"]
    assert 0.8 < widths["svi"] / widths["nuts"] < 1.4


def test_svi_takes_an_autoguide(blocks, blocks_model):
    """The start alone predicts as well. But the guide begins with an sd of 0.1, and must learn its own."""
    own, built_in = (
        fit(blocks_model, blocks[1], SVI(guide, draws=200, batch_size=1000))
        for guide in (AutoNormal, "mean_field")
    )
    assert auc_gap(own, blocks[0], blocks[2]) < 0.02
    sds = [each.posterior.draws.sites["factor_raw"].std(axis=(0, 1)) for each in (own, built_in)]
    found, expected = (np.quantile(each, [0.1, 0.5]) for each in sds)
    assert found == pytest.approx(expected, rel=0.25) and expected[0] < 0.06


@pytest.mark.slow
def test_a_point_mass_guide_stays_finite_under_a_sparse_prior_and_says_why_it_is_odd():
    truth = sca.datasets.make_multiplex(50)
    result = fit(sca.SCA(2, sca.priors.Diagonal()), truth.data, SVI(AutoDelta, draws=2))
    assert np.isfinite(result.link_draws(truth.data)).all() and "infinite at zero" in repr(result)


def test_a_guide_with_correlations_is_not_told_that_it_has_none():
    for guide in ("full", "low_rank"):
        text = repr(fit(sca.SCA(1), random_data(), SVI(guide, max_steps=5, draws=5)))
        assert "as independent" not in text and "not the items' effects" in text


def test_svi_takes_a_written_guide(solvable):
    def guide():
        loc, sd = pyro.param("loc", torch.zeros(2)), pyro.param("log_sd", torch.full((2,), -2.0)).exp()
        pyro.sample("diagonal_raw", dist.LogNormal(loc[0], sd[0]).expand([1, 1]).to_event(2))
        pyro.sample("bias", dist.Normal(loc[1], sd[1]).expand([1]).to_event(1))

    model, data, pair, mean, sd = solvable
    assert fit(model, data, SVI(guide, draws=200)).predict(pair)["probability"][0] == pytest.approx(
        mean, abs=sd
    )
    with pytest.raises(ValueError, match="diagonal_raw"):
        fit(model, data, SVI(lambda: None))


def test_enumerated_svi_follows_the_same_path(solvable, float64):
    model, data, pair, *_ = solvable
    fits = [
        fit(model, data, SVI("mean_field", max_steps=20, draws=20, enumerate_latents=choice))
        for choice in (False, True)
    ]
    np.testing.assert_allclose(*(result.link_draws(pair) for result in fits), atol=1e-8)


def test_a_users_method_may_run_pyros_own_sampler(solvable):
    class PyroNUTS(sca.infer.Method):
        def run(self, problem):
            mcmc = pyro.infer.MCMC(pyro.infer.NUTS(problem.program), 100, 50, disable_progbar=True)
            mcmc.run()
            return sca.infer.Estimate(kind="mcmc", sites=mcmc.get_samples(group_by_chain=True))

    model, data, pair, mean, sd = solvable
    assert fit(model, data, PyroNUTS()).predict(pair)["probability"][0] == pytest.approx(mean, abs=sd)


def test_nuts_refuses_a_large_problem():
    with pytest.raises(sca.TooLargeError, match="SVI"):
        fit(sca.SCA(20, gate=OR()), protocols.large(0)[1], "nuts")
