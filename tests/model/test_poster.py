"""The poster's plain program is the definition: the package's own forms must agree with it."""

from functools import partial

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from helpers import random_data
from pyro import poutine
from pyro.infer import TraceEnum_ELBO
from pyro.infer.autoguide import AutoDelta, init_to_value

import sca_bayes as sca
from sca_bayes.priors.from_normal import AbsNormal, LogitNormal, SinhFourthOdds, SinhNormal, SinhSquared

K = 3


@pytest.fixture(params=[False, True], ids=["the poster's decay", "a learned one"])
def case(request, float64):
    data, metric = random_data(), sca.priors.LowRank(2, scale=3.0)
    decay = dist.LogNormal(-0.5, 0.3) if request.param else 1.0
    model = sca.SCA(K, metric, sca.priors.OR(), dist.Normal(0.0, 1.0), decay=decay)
    ours = model.program(data, enumerate_latents=False)

    def prior():
        metrics = metric.sample(K, ours.prior.features).matrices()
        bias = pyro.sample("bias", dist.Normal(0.0, 1.0).expand([K]).to_event(1))
        return (metrics, bias, pyro.sample("decay", decay)) if request.param else (metrics, bias)

    x = torch.tensor(data.features / data.features.std(axis=0))
    gaps, links = x[data.pairs[:, 0]] - x[data.pairs[:, 1]], torch.tensor(data.labels).double()
    pyro.set_rng_seed(0)
    with pyro.get_param_store().scope():
        point = AutoDelta(
            prior, init_to_value(values={"factor_raw": torch.randn(K, 4, 2), "bias": torch.randn(K)})
        )
        point()
        yield model, data, prior, point, gaps, links


def elbo_and_gradient(program, guide, point):
    elbo = -TraceEnum_ELBO(max_plate_nesting=1, strict_enumeration_warning=False).differentiable_loss(
        program, guide
    )
    return elbo.item(), torch.cat([g.ravel() for g in torch.autograd.grad(elbo, list(point.parameters()))])


@pytest.mark.parametrize("path", ["the EM guide", "enumerated", "kernels"])
def test_each_path_has_the_posters_log_joint_and_gradient(case, path):
    model, data, prior, point, gaps, links = case
    poster = partial(sca.poster.model, prior, gaps, links)
    program, guide = poster, partial(sca.poster.em_guide, point, prior, gaps, links)
    if path != "the EM guide":
        program, guide = model.program(data, enumerate_latents=path == "enumerated"), point
    found, expected = elbo_and_gradient(program, guide, point), elbo_and_gradient(poster, point, point)
    assert found[0] == pytest.approx(expected[0], abs=1e-8)
    np.testing.assert_allclose(found[1], expected[1], atol=1e-7)


def test_the_forward_program_reads_no_labels():
    def links(labels):
        pyro.set_rng_seed(0)
        model = sca.SCA(2, sca.priors.Diagonal(), item_effects=True, terms=[sca.terms.Closure(prior=3.0)])
        return model.program(sca.PairData(data.features, data.pairs, labels), observed=False)()

    data = random_data(n_items=30)
    assert torch.equal(links(data.labels), links(np.roll(data.labels, 1)))


def test_forward_links_have_the_odds_of_their_terms_and_a_cause():
    """Half of the pairs have their odds multiplied by e², and half divided."""
    n = 120
    flag = np.add.outer(range(n), range(n)) % 2.0
    data = random_data(n_items=n, covariates={"flag": flag})
    model = sca.SCA(
        1, sca.priors.Diagonal(1e-9), sca.priors.NoisyOR(0.2, 0.125), terms=[sca.terms.Covariates(2.0)]
    )
    pyro.set_rng_seed(0)
    sites = poutine.trace(model.program(data, observed=False)).get_trace().nodes
    links, flags = sites["link"]["value"].numpy(), flag[tuple(data.pairs.T)]
    assert np.array_equal(links, sites["any_1"]["value"])
    for value in (0, 1):
        odds = 0.3 / 0.7 * np.exp(2 * (value - flags.mean()) / flags.std())
        chance, own = odds / (1 + odds), links[flags == value]
        assert own.mean() == pytest.approx(chance, abs=4 * np.sqrt(chance * (1 - chance) / len(own)))


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        (SinhSquared, (0.5, 0.8)),
        (SinhFourthOdds, (3.0, 0.5)),
        (LogitNormal, (-2.0, 1.5)),
        (AbsNormal, (0.7,)),
        (SinhNormal, (1.0, 2.0, 0.8)),
    ],
)
def test_a_function_of_a_normal_has_the_density_of_its_draws(kind, arguments, float64):
    pyro.set_rng_seed(0)
    distribution, count = kind(*arguments), 40_000
    low, high = distribution.sample((count,)).quantile(torch.tensor([0.3, 0.8]))
    grid = torch.linspace(low, high, 20_001)
    assert torch.trapezoid(distribution.log_prob(grid).exp(), grid) == pytest.approx(0.5, abs=2 / count**0.5)
