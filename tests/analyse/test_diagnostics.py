import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
from helpers import QUICK, all_pairs, fit

import sca_bayes as sca
from sca_bayes.infer import Estimate, Method


class Replay(Method):
    def __init__(self, sites, **stats):
        self.sites, self.stats = sites, stats

    def run(self, problem):
        return Estimate(kind="mcmc", sites=self.sites, sample_stats=self.stats)


@pytest.fixture
def sites(chains):
    posterior = chains.to_arviz(sites=True).posterior
    return {name: posterior[name].to_numpy() for name in ("factor_raw", "bias")}


@pytest.mark.arviz
def test_chains_that_differ_by_a_permutation_pass(sites, chains, blocks, blocks_model):
    swapped = {name: np.stack([array[0], array[1][:, ::-1]]) for name, array in sites.items()}
    result = fit(blocks_model, blocks[1], Replay(swapped))
    assert result.diagnose().ok
    np.testing.assert_allclose(result.metrics(), chains.metrics(), atol=1e-4)
    assert result.components()["share"].is_monotonic_decreasing


@pytest.mark.arviz
def test_chains_in_different_modes_warn(sites, blocks, blocks_model):
    sites["factor_raw"][1] = np.roll(sites["factor_raw"][1], 1, axis=-2)
    with pytest.warns(sca.FitWarning, match="different modes"):
        result = sca.fit(blocks_model, blocks[1], Replay(sites), progress=False)
    assert not result.converged


def test_divergences_are_counted(sites, blocks, blocks_model):
    diverging = np.arange(800).reshape(2, 400) < 7
    diagnosis = fit(blocks_model, blocks[1], Replay(sites, diverging=diverging)).diagnose()
    assert diagnosis.figures["divergences"] == 7 and "target_accept" in str(diagnosis)


def test_svi_claims_only_what_it_checked(blocks, blocks_model):
    finished, cut = (fit(blocks_model, blocks[1], sca.infer.SVI(max_steps=n, draws=20)) for n in (10_000, 20))
    assert repr(finished.diagnose()).startswith("The optimiser converged") and "too narrow" in repr(finished)
    assert not {"max_r_hat", "min_ess"} & set(finished.diagnose().figures)
    assert not cut.diagnose().ok and "max_steps" in cut.diagnose().problems[0]


def test_metrics_that_differ_between_chains_are_named(sites, blocks, blocks_model):
    assert fit(blocks_model, blocks[1], Replay(sites)).components()["stable"].all()
    sites["factor_raw"][1] *= 1.3
    result = fit(blocks_model, blocks[1], Replay(sites))
    assert result.diagnose().figures["metric_r_hat"] > 1.05 and "relevance" in result.diagnose().problems[0]
    assert repr(result).count("not converged") == 2 and "components [0, 1]" in repr(result.relevance())


def test_a_prior_that_cannot_be_recorded_says_why(blocks):
    class Branching(sca.priors.MetricPrior):
        def sample(self, n_components, features):
            v = pyro.sample("v", dist.Exponential(1.0).expand([n_components, len(features)]).to_event(2))
            return sca.Metric(diagonal=v * max(v.tolist()[0][0], 1))

    notes = [repr(fit(sca.SCA(1, prior), blocks[1], sca.infer.MAP(2))) for prior in (Branching(), None)]
    assert "plain Pyro" in notes[0] and "tolist" in notes[0] and "plain Pyro" not in notes[1]


def test_features_of_pure_noise_warn(people):
    train = people[1]
    noise = np.random.default_rng(0).standard_normal((100, 4))
    data = sca.PairData(noise, train.pairs, train.labels, ids=train.ids)
    with pytest.warns(sca.FitWarning, match="hardly tell links"):
        sca.fit(sca.SCA(3, positions=False, terms=[]), data, QUICK["svi"], progress=False)
    with_graph = fit(sca.SCA(1, positions=False, terms=[sca.terms.Closure()]), data, QUICK["svi"]).diagnose()
    assert "leave no reason to find" in str(with_graph) and "hardly" not in str(with_graph)


def test_features_add_little_where_a_covariate_explains_the_links():
    rng, pairs = np.random.default_rng(0), np.column_stack(np.triu_indices(50, 1))
    z = np.triu(rng.standard_normal((50, 50)), 1)
    labels = z[tuple(pairs.T)] + rng.normal(0, 0.5, len(pairs)) > 1
    data = sca.PairData(rng.standard_normal((50, 3)), pairs, labels, covariates={"z": z + z.T})
    found = fit(sca.SCA(1, positions=False, terms=[sca.terms.Covariates()]), data, QUICK["svi"]).diagnose()
    assert "features add little" in str(found) and "hardly" not in str(found)


def test_a_collapsed_scale_is_named(blocks):
    class Centred(sca.priors.MetricPrior):
        def sample(self, n_components, features):
            spread = pyro.sample("spread", dist.HalfNormal(0.1))
            log_v = pyro.sample(
                "log_v", dist.Normal(0.0, spread).expand([n_components, len(features)]).to_event(2)
            )
            return sca.Metric(diagonal=log_v.exp())

    result = fit(sca.SCA(2, Centred()), blocks[1].sample(60), "map")
    assert any("'spread' has collapsed" in problem for problem in result.diagnose().problems)
    for metric in (None, sca.priors.Diagonal(concentration=0.1)):
        assert "collapsed" not in str(fit(sca.SCA(4, metric), blocks[1], QUICK["map"]).diagnose())


@pytest.mark.parametrize("kind", ["rating", "link"])
@pytest.mark.parametrize("has_effect", [True, False])
def test_signal_check_compares_labels_within_each_rater(kind, has_effect):
    rng, pairs = np.random.default_rng(0), np.tile(all_pairs(45), (6, 1))
    raters = np.repeat(np.arange(6), len(pairs) // 6)
    is_same_team = (pairs[:, 0] - pairs[:, 1]) % 3 == 0
    offsets = 5.0 * raters if kind == "rating" else np.array([-9, -9, -0.3, 9, 9, 9])[raters]
    values = rng.normal(offsets + 2 * has_effect * is_same_team, 0.5)
    items = pd.DataFrame({"team": np.resize(list("abc"), 45)})
    if kind == "link":
        data = sca.PairData(items, pairs, values > 0, raters=raters)
    else:
        data = sca.PairData.from_values(items, pairs, values, kind, raters=raters)
    problems = fit(sca.SCA(1, positions=False, terms=[]), data, QUICK["svi"]).diagnose().problems
    assert any("features hardly" in problem for problem in problems) != has_effect
