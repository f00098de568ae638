import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from helpers import QUICK, auc_gap, features_of, fit, random_data

import sca_bayes as sca
from models.group_sparse import GroupSparse
from models.known_metric import AroundKnownMetric
from models.stick_breaking import StickBreaking
from sca_bayes import priors

POSITIVE = dist.Gamma(4.0, 2.0)


class Hierarchical(priors.MetricPrior):
    def sample(self, n_components, features):
        scale = pyro.sample("scale", dist.HalfNormal(1.0))
        with pyro.plate("components", n_components):
            raw = pyro.sample("raw", dist.Normal(0.0, 1.0).expand([len(features), 3]).to_event(2))
        return sca.Metric(factor=scale * raw)


class Given(priors.MetricPrior):
    def __init__(self, make):
        self.make = make

    def sample(self, n_components, features):
        return self.make(
            pyro.sample("v", dist.Normal(0.0, 1.0).expand([n_components, len(features)]).to_event(2))
        )


@pytest.mark.parametrize("method", QUICK)
def test_a_users_prior_works_under_every_method(method, blocks):
    assert auc_gap(fit(sca.SCA(2, Hierarchical()), blocks[1], QUICK[method]), blocks[0], blocks[2]) < 0.03


@pytest.mark.parametrize("method", ["svi", "nuts"])
@pytest.mark.parametrize(
    "prior",
    [
        priors.Wishart(POSITIVE, dist.Gamma(4.0, 0.5)),
        priors.LKJ(POSITIVE, dist.Gamma(4.0, 0.5)),
        priors.Horseshoe(POSITIVE, POSITIVE, rank=3),
        priors.Selective(None, 3, POSITIVE),
        priors.Disjoint(priors.LowRank(3, dist.Gamma(4.0, 0.2)), POSITIVE),
    ],
    ids=lambda prior: type(prior).__name__,
)
def test_built_in_priors_fit_with_distributions_for_hyperparameters(prior, method, blocks):
    assert auc_gap(fit(sca.SCA(2, prior), blocks[1], QUICK[method]), blocks[0], blocks[2]) < 0.03


@pytest.mark.parametrize("prior", [priors.Diagonal, priors.LowRank, priors.Wishart, priors.LKJ])
def test_scale_is_the_mean_distance(prior):
    features = features_of(random_data(n_items=30))
    pyro.set_rng_seed(0)
    distances = prior(scale=5.0).sample(4000, features).weights() @ features.spread
    assert distances.mean().item() == pytest.approx(5, abs=4 * distances.std().item() / np.sqrt(4000))


def test_disjoint_lowers_the_overlap_of_components():
    features, base = features_of(random_data(n_items=30)), priors.Diagonal()

    def overlap(prior):
        pyro.set_rng_seed(0)
        return np.mean(
            [torch.cosine_similarity(*prior.sample(2, features).weights(), dim=0) for _ in range(100)]
        )

    assert overlap(priors.Disjoint(base)) < overlap(base) / 2


def test_restricted_components_keep_their_features_and_order(people):
    prior = priors.Restricted({0: ["height"], 1: ["zip"], 2: ["school", "age"]})
    weights = fit(sca.SCA(3, prior), people[1], QUICK["map"]).feature_weights()
    used = [{name.split("=")[0] for name in row.index[row > 0]} for _, row in weights.iterrows()]
    assert used == [{"height"}, {"zip"}, {"school", "age"}]


def test_components_with_priors_of_their_own_keep_their_order(blocks):
    model = sca.SCA(2, priors.Diagonal(), bias=dist.Normal(torch.tensor([-3.0, 3.0]), 0.01))
    np.testing.assert_allclose(fit(model, blocks[1], QUICK["map"]).components()["bias"], [-3, 3], atol=0.1)


@pytest.mark.parametrize(
    "first", [lambda v: v[0, 0], lambda v: v.tolist()[0][0], lambda v: v.detach().numpy()[0, 0]]
)
def test_a_prior_may_branch_on_a_sampled_value(first, float64):
    def density(make):
        program = sca.SCA(1, Given(make)).program(random_data(), enumerate_latents=False)
        return sca.infer.Problem(program, 0, False, 1).log_density

    branching = density(lambda v: sca.Metric(v**2 if first(v) < 3 else v.abs()))
    point = np.array([4.0, 1, -2, 0.5, 0, 0, -2])
    for at, make in [(point, torch.abs), (point / 2, torch.square)]:
        expected = density(lambda v, make=make: sca.Metric(make(v)))(at)
        np.testing.assert_allclose(np.append(*branching(at)), np.append(*expected))


def test_nested_sums_fit(blocks):
    part = priors.LowRank(1, 4.0)
    result = fit(
        sca.SCA(2, priors.Sum(priors.Sum(part, part), priors.Sum(part, part))), blocks[1], QUICK["map"]
    )
    assert auc_gap(result, blocks[0], blocks[2]) < 0.03
    assert sum("factor_raw" in name for name in result.to_arviz(sites=True).posterior) == 4


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda v: sca.Metric(diagonal=v), "negative diagonal"),
        (lambda v: sca.Metric(diagonal=v[0] ** 2), r"expected \(components, features\) = \(2, 4\)"),
        (lambda v: sca.Metric(factor=v), r"expected \(components, features, rank\)"),
        (lambda v: v**2, "must be an sca.Metric"),
        (lambda v: sca.Metric(v**2 * pyro.sample("on", dist.Bernoulli(0.5))), "'on' is discrete"),
        (lambda v: sca.Metric(v**2 * pyro.param("t", torch.ones(()))), "pyro.param 't'"),
        (lambda v: sca.Metric(v**2 * torch.rand(())), "random outside its sample sites"),
        (lambda v: pyro.sample("t", torch.distributions.Exponential(1.0)), "pyro.distributions"),
    ],
)
def test_a_mistake_in_a_prior_says_what_was_expected(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(sca.SCA(2, Given(make)), random_data())


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: priors.Diagonal(scale=-1), "scale"),
        (lambda: priors.LowRank(rank=0), "rank"),
        (lambda: priors.NoisyOR(strength=dist.Normal(0.0, 1.0)), "strength"),
        (lambda: sca.SCA(metric=priors.Diagonal), "instance"),
    ],
)
def test_bad_settings_are_named(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


def test_group_sparse_recipe_finds_whole_columns(people):
    table = fit(sca.SCA(4, GroupSparse(), item_effects=True), people[1], QUICK["svi"]).components()
    assert {"school", "zip"} <= {top.split(",")[0] for top in table["top_features"]}
    assert "height" not in " ".join(table["top_features"])


def test_known_metric_recipe_needs_few_pairs(blocks):
    truth, train, test = blocks
    result = fit(
        sca.SCA(2, AroundKnownMetric(truth.metrics, 0.05), priors.OR()), train.sample(60), QUICK["svi"]
    )
    assert auc_gap(result, truth, test) < 0.02
    assert np.abs(result.metrics() - truth.metrics).max() < 0.3


def test_stick_breaking_recipe_orders_strengths(blocks):
    result = fit(sca.SCA(5, priors.LowRank(3), StickBreaking()), blocks[1])
    assert result.components()["strength"].is_monotonic_decreasing
    assert auc_gap(result, blocks[0], blocks[2]) < 0.03


def test_a_model_prints_what_it_will_take_from_the_data():
    written, changed = sca.SCA(metric=priors.Diagonal()), sca.SCA().replace(metric=priors.Diagonal())
    assert "terms=[]" in repr(written) and not written.for_data(random_data()).terms
    assert "terms=from the data" in repr(changed) and changed.for_data(random_data()).terms
