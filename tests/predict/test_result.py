import arviz as az
import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, all_pairs, auc_gap, fit, random_data, unpooled
from scipy.special import expit, logit
from sklearn.metrics import log_loss

import sca_bayes as sca
from sca_bayes.analyse.search import top_links


def test_defaults_find_the_three_reasons(people, people_fit):
    table = people_fit.components()
    assert table["active"].tolist() == [True] * 3 + [False] * 2
    found = {frozenset(top.split(", ")) for top in table["top_features"][:3]}
    assert found == set(
        map(frozenset, [["school", "age"], ["zip"], ["chess", "climbing", "choir", "cycling"]])
    )
    assert auc_gap(people_fit, people[0], people[2]) < 0.02
    assert "Selective" in repr(people_fit) and "[from the data]" in people_fit._repr_html_()


def test_predictions_are_symmetric_ordered_and_summarise_the_draws(people, people_fit):
    pairs = people[2].pairs[::-7]
    table, draws = people_fit.predict(pairs, interval=0.8), people_fit.link_draws(pairs)
    assert (table[["source", "target"]].to_numpy() == pairs).all() and draws.dims == ("chain", "draw", "pair")
    np.testing.assert_allclose(people_fit.predict(pairs[:, ::-1])["probability"], table["probability"])
    np.testing.assert_allclose(table["probability"], draws.mean(["chain", "draw"]))
    np.testing.assert_allclose(table[["lower", "upper"]].T, draws.quantile([0.1, 0.9], ["chain", "draw"]))


def test_predictions_and_reasons_follow_from_the_exported_parameters(blocks):
    train, pairs = blocks[1], blocks[2].pairs[:20]
    result = fit(sca.SCA(3, sca.priors.LowRank(2)), train, QUICK["svi"])
    draws = result.to_arviz(var_names="all").posterior.isel(chain=0)
    metric, bias, strength, leak = (
        draws[name].to_numpy() for name in ("metric_matrix", "bias", "strength", "leak")
    )
    gaps = np.diff(train.features[pairs], axis=1)[:, 0]
    fires = strength * expit(bias - np.einsum("pi,skij,pj->psk", gaps, metric, gaps)) / expit(bias)
    link = 1 - (1 - leak) * (1 - fires).prod(-1)
    np.testing.assert_allclose(result.link_draws(pairs)[0], link.T, atol=1e-5)
    np.testing.assert_allclose(
        unpooled(result).explain(pairs).iloc[:, :3], fires.mean(1) / link.mean(1)[:, None], atol=1e-4
    )
    sizes = np.sqrt(np.einsum("skii->ski", metric))
    stretch = np.sqrt(np.median(sizes**2, axis=0)) / sizes
    typical = (metric * stretch[..., None] * stretch[..., None, :]).mean(axis=0)
    np.testing.assert_allclose(result.metrics(), typical, atol=1e-5)
    np.testing.assert_allclose(result.feature_weights(), np.median(sizes**2, axis=0), atol=1e-5)


@pytest.mark.parametrize("terms", [[], [sca.terms.Closure()]], ids=["plain", "learned"])
def test_a_new_item_has_wider_intervals_than_its_seen_twin(terms):
    data = sca.datasets.make_multiplex(70, popularity=2).data
    result = fit(sca.SCA(3, sca.priors.Diagonal(), item_effects=True, terms=terms), data, QUICK["svi"])
    items = data.features
    twins, others = items.iloc[:10].rename(index="{} again".format), items.index[10:]
    seen = result.predict([(a, b) for a in items.index[:10] for b in others])
    new = result.predict([(a, b) for a in twins.index for b in others], twins)
    assert new["sd"].mean() > 1.1 * seen["sd"].mean()
    with pytest.raises(ValueError, match="'p000'"):
        result.predict([("p000", "p001")], items.iloc[:1])


def test_an_arrays_rows_refer_to_it_alone(blocks, chains):
    new = chains.predict([(0, 1)], blocks[1].features[[7, 9]])
    assert new["probability"][0] == pytest.approx(chains.predict([(7, 9)])["probability"][0])


@pytest.mark.filterwarnings("ignore:.*test pairs are training pairs")
def test_sampled_non_links_are_corrected_for(people):
    data = people[0].data
    sampled = sca.PairData.from_links(data.features, data.pairs[data.labels == 1], 1)
    result = fit(sca.SCA(4), sampled, QUICK["svi"])
    assert result.predict(data)["probability"].mean() == pytest.approx(data.labels.mean(), rel=0.1)
    scores, probability = result.score(sampled), result.predict(sampled)["probability"]
    among_kept = expit(logit(probability) - np.log(sampled.non_link_rate))
    assert scores["log_loss"] == pytest.approx(log_loss(sampled.labels, among_kept), rel=1e-4)
    # Over seeds this is 0.045 with an sd of 0.01; without the correction it is above 0.13.
    assert scores["calibration_error"] < 0.075


def test_top_links_equal_brute_force(people, people_fit):
    train = people[1]
    links = set(map(frozenset, train.pairs[train.labels == 1]))
    every = people_fit.predict([pair for pair in people[0].data.pairs if frozenset(pair) not in links])
    np.testing.assert_allclose(people_fit.top_links(30)["probability"], every["probability"].nlargest(30))
    touching = every[(every[["source", "target"]] == "p050").any(axis=1)]["probability"].nlargest(5)
    found = people_fit.top_links(5, items="p050")
    np.testing.assert_allclose(found["probability"], touching)
    assert (found["source"] == "p050").all()


def test_the_neighbour_search_finds_the_top_links(monkeypatch):
    truth = sca.datasets.make_blocks(900, 2, 4, n_pairs=30_000)
    features, pairs = truth.data.features, truth.data.pairs
    params = sca.Parameters(
        truth.params.metric, 1.0, 0.3, 0.002, np.random.default_rng(0).standard_normal(900)
    )
    result = fit(
        sca.SCA(2), sca.PairData(features, pairs, sca.SCA().simulate(features, pairs, params)), QUICK["svi"]
    )
    exhaustive = result.top_links(200)
    monkeypatch.setattr(top_links, "EXHAUSTIVE_PAIRS", 0)
    assert len(result.top_links(200).merge(exhaustive, on=["source", "target"])) >= 198


@pytest.mark.arviz
def test_the_log_likelihood_allows_for_sampled_non_links(blocks, blocks_model):
    train = blocks[1].sample(300)
    data = sca.PairData(train.features, train.pairs, train.labels, 0.25)
    result = fit(blocks_model, data, QUICK["svi"])
    exported, p = result.to_arviz(True, True), result.link_draws(data).to_numpy()
    kept = p / (p + 0.25 * (1 - p))
    np.testing.assert_allclose(
        np.exp(exported.log_likelihood["link"]), np.where(data.labels, kept, 1 - kept), atol=1e-6
    )
    assert exported.posterior_predictive["link"].mean() == pytest.approx(
        kept.mean(), abs=2 / np.sqrt(kept.size)
    )


@pytest.mark.arviz
@pytest.mark.filterwarnings("ignore:Estimated shape")
def test_arviz_works_on_the_export(chains, blocks):
    exported = chains.to_arviz(log_likelihood=True, sites=True)
    assert exported.posterior["metric_matrix"].dims == ("chain", "draw", "component", "feature", "feature_2")
    assert "diverging" in exported.sample_stats and exported.observed_data["link"].size == 2500
    assert (az.summary(exported, var_names=["bias"])["r_hat"].astype(float) < 1.05).all()
    assert az.plot_trace(exported, var_names=["bias"]) is not None
    worse = fit(sca.SCA(1, sca.priors.Diagonal()), blocks[1], QUICK["svi"]).to_arviz(log_likelihood=True)
    assert (az.loo(exported, pointwise=True).pareto_k < 0.7).mean() > 0.99
    assert az.compare({"one": worse, "two": exported}).index[0] == "two"


def test_compare_has_a_row_per_fit(people, people_fit):
    table = sca.compare({"svi": people_fit, "em": fit(sca.SCA(1), people[1], QUICK["em"])}, people[2])
    p, labels = people_fit.predict(people[2])["probability"], people[2].labels
    assert table.loc["svi", "log_loss"] == pytest.approx(-np.log(np.where(labels, p, 1 - p)).mean())
    assert table.loc["svi", "auc"] > table.loc["em", "auc"] and pd.isna(table.loc["em", "interval_width"])


def test_compare_warns_of_training_pairs(people, people_fit):
    with pytest.warns(sca.DataWarning, match="50 of the 50 test pairs are training pairs"):
        sca.compare({"svi": people_fit}, people[1].sample(50))


@pytest.mark.arviz
def test_exporting_a_point_for_loo_says_that_it_needs_draws():
    result = fit(sca.SCA(1, sca.priors.Diagonal()), random_data(), QUICK["map"])
    with pytest.warns(sca.FitWarning, match="MAP gives one estimate, and az.loo"):
        assert result.to_arviz(log_likelihood=True).log_likelihood["link"].shape == (1, 1, 36)


def test_a_huge_metric_is_refused_but_its_parts_are_not():
    features = np.random.default_rng(0).standard_normal((10, 8000))
    result = fit(sca.SCA(1), sca.PairData(features, all_pairs(10), np.arange(45) % 2), QUICK["map"])
    with pytest.raises(sca.TooLargeError, match="feature_weights"):
        result.metrics()
    part = result.metrics(0, ["x1", "x5"])
    np.testing.assert_allclose(np.diag(part), result.feature_weights().loc[0, ["x1", "x5"]], rtol=1e-3)
