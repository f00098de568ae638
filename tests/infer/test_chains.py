"""Samplers on priors with closed forms, the checks on chains, and the running of nutpie."""

import _thread
import time
from contextvars import ContextVar

import arviz as az
import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
import xarray as xr
from helpers import fit, random_data
from scipy import special, stats
from scipy.signal import lfilter

import sca_bayes as sca
from sca_bayes.infer.mcmc.convergence import r_hat_and_ess, tail_ess
from sca_bayes.infer.mcmc.nutpie_chain import sample_chain
from sca_bayes.infer.target.sites import AtPoint
from sca_bayes.priors import Diagonal, Horseshoe, NoisyOR


class Unheard(sca.infer.Method):
    """Samples the prior, through everything that a sampler does to a posterior."""

    def __init__(self, sampler):
        self.sampler = sampler

    def run(self, problem):
        density = problem.density
        density.likelihood.plan(density.prior.like).job.labels[:, 0] = 0  # every row's weight
        return self.sampler.run(problem)


def released():
    model = sca.SCA(2, Horseshoe(), NoisyOR(dist.Beta(0.3, 1.0), dist.Beta(0.3, 6.0)))
    quantiles = {
        "strength": stats.beta(0.3, 1),
        "leak": stats.beta(0.3, 6),
        "horseshoe_local": stats.halfcauchy(),
    }
    return model, {name: each.ppf for name, each in quantiles.items()}


def default():
    def odds(level):
        return 3 * np.sinh(0.5 * stats.halfnorm.ppf(level)) ** 4

    return sca.SCA(2), {
        "strength": lambda level: odds(level) / (1 + odds(level)),
        "leak": lambda level: special.expit(stats.norm(-4.5, 1.5).ppf(level)),
        "position_scale": stats.halfnorm(scale=0.7).ppf,
        "item_scale": stats.lognorm(0.6, scale=np.exp(-0.7)).ppf,
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "sampler"),
    [
        (default, sca.infer.NUTS(1, 1500, 200)),
        (released, sca.infer.NUTS(1, 1500, 200)),
        (default, sca.infer.Langevin(1, 1500, 30_000, 30_000)),
        (released, sca.infer.Langevin(1, 1500, 30_000, 30_000)),
    ],
    ids=["nuts-default", "nuts-released", "langevin-default", "langevin-released"],
)
def test_sparse_sites_keep_their_priors(case, sampler):
    model, quantiles = case()
    sites = fit(model, random_data(), Unheard(sampler)).posterior.draws.sites
    for name, quantile in quantiles.items():
        for level in (0.2, 0.5, 0.9):
            below = (sites[name].reshape(1, 1500, -1) < quantile(level)).mean(axis=-1, keepdims=True)
            error = below.std() / np.sqrt(r_hat_and_ess(below)[1][0])
            assert below.mean() == pytest.approx(level, abs=4 * error), (name, level)


@pytest.mark.arviz
def test_r_hat_and_ess_are_arvizs():
    noise = np.random.default_rng(0).standard_t(5, (3, 401, 4))
    draws = np.stack([lfilter([1], [1, -rho], noise[..., j]) for j, rho in enumerate([0, 0.5, 0.9, 0.7])], -1)
    draws[0, :, 3] = 2 * draws[0, :, 3] + 1
    (r_hat, ess), data = r_hat_and_ess(draws), xr.Dataset({"x": (("chain", "draw", "n"), draws)})
    np.testing.assert_allclose(r_hat, az.rhat(data)["x"], rtol=1e-4)
    np.testing.assert_allclose(ess, az.ess(data, method="bulk")["x"], rtol=0.03)
    np.testing.assert_allclose(
        tail_ess(draws), az.ess(data, method="tail", prob=(0.05, 0.95))["x"], rtol=0.05
    )


@pytest.mark.parametrize("log_odds", [-40.0, -1.0, 3.0, 25.0])
def test_a_betas_density_holds_in_both_tails(log_odds):
    with AtPoint(lambda *_: torch.full((2,), log_odds)) as handler:
        pyro.sample("share", dist.Beta(0.3, 0.6).expand([2]).to_event(1))
    expected = (
        0.3 * special.log_expit(log_odds) + 0.6 * special.log_expit(-log_odds) - special.betaln(0.3, 0.6)
    )
    assert handler.log_density.item() == pytest.approx(2 * expected, rel=1e-5)


@pytest.mark.arviz
def test_the_shortest_chain_has_every_statistic():
    result = fit(
        sca.SCA(2, Diagonal()), random_data(), sca.infer.NUTS(2, draws=4, warmup=0, max_tree_depth=3)
    )
    found = result.to_arviz().sample_stats
    names = "lp energy diverging acceptance_rate n_steps tree_depth reached_max_treedepth step_size"
    assert {name: found[name].shape for name in found} == dict.fromkeys(names.split(), (2, 4))
    assert found["tree_depth"].max() <= 3 and found["n_steps"].dtype == int


def normal_chain(on_call, tick=lambda: None, draws=10**5):
    def objective(point):
        on_call()
        return -point @ point / 2, -point

    return sample_chain(objective, np.ones(2), tick, warmup=50, draws=draws, seed=0)


@pytest.mark.arviz
def test_a_chain_counts_its_iterations_and_keeps_the_callers_context():
    setting, seen, ticks = ContextVar("setting", default="lost"), set(), []
    setting.set("kept")
    points, statistics = normal_chain(lambda: seen.add(setting.get()), lambda: ticks.append(1), draws=30)
    assert seen == {"kept"} and len(ticks) == 80
    np.testing.assert_allclose(statistics["lp"], -np.square(points).sum(axis=1) / 2)


def fail():
    raise KeyError("the user's own")


@pytest.mark.arviz
@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize(("event", "error"), [(fail, KeyError), (_thread.interrupt_main, KeyboardInterrupt)])
def test_an_error_or_an_interrupt_stops_a_chain_and_reaches_the_caller(event, error, capfd):
    calls = []

    def on_call():
        calls.append(time.sleep(0.001))
        if len(calls) == 100:
            event()

    with pytest.raises(error):
        normal_chain(on_call)
    count = len(calls)
    time.sleep(0.2)
    assert len(calls) == count and capfd.readouterr().err == ""
