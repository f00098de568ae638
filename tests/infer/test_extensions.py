"""A user's own gate and methods, written as the docs describe them."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from helpers import QUICK, fit, random_data
from pyro.infer.autoguide import AutoDelta, init_to_value

import sca_bayes as sca


class Even(sca.priors.Gate):
    def sample(self, n_components):
        strength = pyro.sample("common", dist.Beta(2.0, 2.0))
        return strength * torch.ones(n_components), torch.tensor(0.01)


@pytest.mark.parametrize("method", QUICK)
def test_a_users_gate_works_under_every_method(method):
    result = fit(sca.SCA(2, gate=Even()), random_data(), QUICK[method])
    posterior = result.to_arviz(sites=True).posterior
    np.testing.assert_allclose(
        *np.broadcast_arrays(posterior["strength"], posterior["common"].data[..., None])
    )
    np.testing.assert_allclose(posterior["leak"], 0.01)


class ByPyro(sca.infer.Method):
    def run(self, problem):
        guide = AutoDelta(problem.program, init_to_value(values=problem.sites(problem.start())))
        svi = pyro.infer.SVI(problem.program, guide, pyro.optim.Adam({"lr": 1e-6}), pyro.infer.Trace_ELBO())
        history = [-svi.step() for _ in range(5)]
        sites = {name: value.detach()[None, None] for name, value in guide().items()}
        return sca.infer.Estimate(kind="point", sites=sites, history=history)


class WithNormalItemEffects(sca.infer.Method):
    """It takes the last N coordinates for the item effects."""

    def run(self, problem):
        shared, effects = np.split(problem.start(), [problem.size - 80])
        self.effects, points = effects, np.tile(shared, (1, 200, 1))
        return sca.infer.Estimate(kind="independent", points=points, item_effects=(effects, np.full(80, 0.1)))


class StartOnly(sca.infer.Method):
    def run(self, problem):
        return sca.infer.Estimate(kind="point", points=problem.start()[None, None])


def test_a_users_method_may_return_points_or_sites():
    data = random_data()
    draws = (fit(sca.SCA(2), data, method).link_draws(data) for method in (StartOnly(), ByPyro()))
    np.testing.assert_allclose(*draws, atol=1e-3)


@pytest.mark.parametrize("model", [sca.SCA(2), sca.SCA(2, sca.priors.LowRank(3), item_effects=True)])
def test_a_users_method_may_leave_item_effects_as_normals(model, blocks):
    method = WithNormalItemEffects()
    effects = fit(model, blocks[1], method).to_arviz(sites=True).posterior["item_effect_raw"][0]
    np.testing.assert_allclose(effects.mean("draw"), method.effects, atol=4 * 0.1 / np.sqrt(200))
    assert effects.std("draw").mean() == pytest.approx(0.1, rel=0.05)
