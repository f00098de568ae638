"""The program under Pyro's own guides, particles and predictions."""

from functools import partial

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from helpers import QUICK, fit, random_data
from pyro import poutine
from pyro.infer import Predictive, Trace_ELBO, TraceEnum_ELBO, autoguide

import sca_bayes as sca
from sca_bayes.backend.likelihood import Likelihood
from sca_bayes.infer import SVI

NAMES = [
    "AutoDelta",
    "AutoNormal",
    "AutoDiagonalNormal",
    "AutoMultivariateNormal",
    "AutoLowRankMultivariateNormal",
    "AutoLaplaceApproximation",
    "AutoIAFNormal",
    "AutoGaussian",
    "AutoStructured",
    "AutoNormalMessenger",
    "AutoHierarchicalNormalMessenger",
    "AutoRegressiveMessenger",
]


def in_a_list(program):
    guides = autoguide.AutoGuideList(program)
    guides.append(autoguide.AutoNormal(poutine.block(program, hide=["bias"])))
    guides.append(autoguide.AutoNormal(poutine.block(program, expose=["bias"])))
    return guides


GUIDES = {name: getattr(autoguide, name) for name in NAMES} | {
    "AutoGuideList": in_a_list,
    "AutoNormalizingFlow": partial(autoguide.AutoNormalizingFlow, init_transform_fn=dist.transforms.planar),
}

pytestmark = pytest.mark.filterwarnings("ignore:The `init_loc_fn` argument to AutoIAFNormal")


@pytest.mark.slow
@pytest.mark.parametrize("name", GUIDES)
def test_every_autoguide_finds_the_posterior_on_minibatches(name, solvable, monkeypatch):
    model, data, pair, mean, sd = solvable
    sizes, as_torch = [], Likelihood.as_torch
    monkeypatch.setattr(Likelihood, "as_torch", lambda *own: sizes.append(len(own[0])) or as_torch(*own))
    # From the shared start a guide would pass without a step, so it begins where the pair is far too likely.
    monkeypatch.setattr(
        sca.infer.Problem,
        "sites",
        lambda *_: {"diagonal_raw": torch.full((1, 1), 0.3), "bias": torch.ones(1)},
    )
    found = fit(model, data, SVI(GUIDES[name], batch_size=150, max_steps=300, draws=60)).predict(pair).iloc[0]
    assert np.median(sizes) == len(data) / 3
    assert found["probability"] == pytest.approx(mean, abs=2 * sd)
    if name == "AutoLaplaceApproximation":  # with the data left out of the Hessian, it is the prior's sd
        assert found["sd"] == pytest.approx(sd, rel=0.35)


@pytest.mark.parametrize("name", [name for name in NAMES if "Laplace" not in name])
def test_every_autoguide_takes_a_model_with_every_part(name):
    data = random_data(n_items=6, kind="count", directed=True)
    result = fit(sca.SCA(1, terms=[sca.terms.Reciprocity()]), data, SVI(GUIDES[name], max_steps=2, draws=2))
    assert np.isfinite(result.link_draws(data)).all()


def test_a_users_starting_point_is_kept(solvable):
    start = autoguide.init_to_value(values={"bias": torch.tensor([-3.0])})
    method = SVI(partial(autoguide.AutoDelta, init_loc_fn=start), max_steps=1, draws=2)
    assert fit(*solvable[:2], method).components()["bias"][0] == pytest.approx(-3, abs=0.1)


def test_a_point_mass_has_no_importance_weights(solvable):
    model, (train, test), names = solvable[0], solvable[1].split(0.2), ["AutoDelta", "AutoNormal"]
    fits = {name: fit(model, train, SVI(GUIDES[name], max_steps=2, draws=100)) for name in names}
    assert sca.compare(fits, test, reference="AutoNormal")["k_hat"].isna().tolist() == [True, False]


class InAPlate(sca.priors.MetricPrior):
    def sample(self, n_components, features):
        scale = pyro.sample("scale", dist.HalfNormal(1.0))
        with pyro.plate("components", n_components):
            v = pyro.sample("v", dist.Exponential(1 / scale).expand([len(features)]).to_event(1))
        return sca.Metric(v)


class Branching(sca.priors.MetricPrior):
    def sample(self, n_components, features):
        rate = 3.0 if pyro.sample("side", dist.Normal(0.0, 1.0)) > 0 else 1.0
        v = pyro.sample("v", dist.Exponential(rate).expand([n_components, len(features)]).to_event(2))
        return sca.Metric(v)


CASES = {
    "default": (sca.SCA(2), {"blanks": True, "rate": 0.5}),
    "own prior": (sca.SCA(2, InAPlate()), {}),
    "branching prior": (sca.SCA(2, Branching()), {}),
    "ratings": (sca.SCA(2), {"kind": "rating", "directed": True, "n_items": 6}),
}


@pytest.mark.filterwarnings("ignore:TraceEnum_ELBO found no sample sites")
@pytest.mark.parametrize("enumerated", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_vectorised_particles_give_the_mean_of_single_ones(case, enumerated):
    model, data = CASES[case][0], random_data(**CASES[case][1])
    program, summed_out = (model.program(data, enumerate_latents=choice) for choice in (enumerated, False))
    elbo = (TraceEnum_ELBO if enumerated else Trace_ELBO)(3, max_plate_nesting=1, vectorize_particles=True)
    pyro.set_rng_seed(0)
    with pyro.get_param_store().scope():
        guide = autoguide.AutoNormal(summed_out, init_scale=0.5)
        shapes, traced = {name: value.shape for name, value in guide().items()}, poutine.trace(guide)
        together = elbo.differentiable_loss(program, traced)
    log_q, each = traced.trace.log_prob_sum(), []
    for i in range(3):
        values = {name: traced.trace.nodes[name]["value"][i].reshape(shape) for name, shape in shapes.items()}
        each.append(poutine.trace(poutine.condition(summed_out, values)).get_trace().log_prob_sum())
    assert together.item() == pytest.approx((log_q - sum(each)).item() / 3, rel=1e-5)


@pytest.mark.parametrize("case", CASES)
def test_parallel_predictions_use_each_draws_own_parameters(case):
    model, data = CASES[case][0], random_data(**CASES[case][1])
    pyro.set_rng_seed(0)
    program = model.program(data, observed=False)
    draws = Predictive(program, num_samples=5, parallel=True)()
    assert draws["link"].shape == (5, len(data)) and len(draws["leak"].unique()) == 5
    given = {"leak": torch.tensor([1e-9, 1 - 1e-6]), "strength": torch.full((2, 2), 1e-9)}
    given = {name: value[:, None] for name, value in given.items()}
    given |= {name: 0 * value[:2] for name, value in draws.items() if name.endswith("_coefficients")}
    fired = Predictive(program, given, parallel=True)()["any_2"].reshape(2, -1)
    assert (fired == torch.tensor([[0], [1]])).all()


@pytest.mark.parametrize(
    "method", [*QUICK.values(), SVI(autoguide.AutoNormal, max_steps=5, draws=5)], ids=[*QUICK, "pyro"]
)
def test_a_fit_inside_inference_mode_is_the_same(method):
    def predictions():
        model = sca.SCA(1, sca.priors.Diagonal(dist.Gamma(4.0, 1.0)))
        return fit(model, random_data(), method).predict([(0, 1), (2, 3)])["probability"]

    with torch.inference_mode():
        inside = predictions()
    np.testing.assert_allclose(inside, predictions(), atol=1e-6)
