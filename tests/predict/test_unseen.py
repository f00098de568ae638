"""Pairs with an item that is in no training pair, against known truths."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import QUICK, all_pairs, fit, random_data
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

import sca_bayes as sca
from inference import truths
from inference.new_item_truths import covered, held_out_items
from sca_bayes.analyse.search import top_links
from sca_bayes.predict.unseen.levelling import Levelling
from sca_bayes.predict.unseen.own_view import own_view, own_view_without_ends
from sca_bayes.predict.unseen.regression import Examples, Regression
from sca_bayes.predict.unseen.shifts import shifts_to

SVI = sca.infer.SVI(draws=100, max_steps=500)
BRIEF = sca.infer.Langevin(chains=2, draws=100, max_steps=600)
shares_a_fit = pytest.mark.xdist_group("rare_words")


@pytest.fixture(scope="module")
def rare_words():
    """Papers cite those that share a rare word. A fit, its test pairs, the words and the true chances."""
    rng, pairs = np.random.default_rng(0), all_pairs(400)
    words = np.hstack([rng.random((400, 50)) < 0.3, rng.random((400, 300)) < 0.007]).astype(float)
    shares = (words[:, 50:] @ words[:, 50:].T)[*pairs.T] > 0
    chances = pd.Series(np.where(shares, 0.5, 0.004), pd.MultiIndex.from_arrays(pairs.T))
    links = pairs[rng.random(len(pairs)) < chances]
    train, test = sca.PairData.from_links(sp.csr_array(words), links, 3).split(0.2, by="item")
    return fit(sca.SCA(), train, SVI), test, words, chances


def touching_unseen(result):
    pairs = all_pairs(len(is_seen := result.items()["seen"].to_numpy()))
    return pairs[~is_seen[pairs].all(axis=1)]


@shares_a_fit
def test_a_rare_word_in_common_counts_and_the_chances_are_honest(rare_words):
    result, _, words, chances = rare_words
    pairs = touching_unseen(result)
    found, true = result.predict(pairs, draws=2)["probability"], chances[list(map(tuple, pairs))].to_numpy()
    unit = words / np.linalg.norm(words, axis=1, keepdims=True)
    plain = average_precision_score(true > 0.1, (unit @ unit.T)[*pairs.T])
    assert average_precision_score(true > 0.1, found) > max(0.5, 3 * plain)
    top = np.argsort(-found)[:1000]
    assert found.sum() == pytest.approx(true.sum(), rel=0.2)
    assert found[top].sum() == pytest.approx(true[top].sum(), rel=0.2)


@shares_a_fit
def test_a_pair_has_one_answer_in_every_question_and_after_saving(rare_words, tmp_path):
    result, test, words, _ = rare_words
    result.predict(touching_unseen(result), draws=2)  # caches nearest neighbours from a far larger query
    together, few = result.predict(test).iloc[:, 2:], test.pairs[::97]
    np.testing.assert_allclose(result.predict(few[:, ::-1]).iloc[:, 2:], together[::97], rtol=1e-3)
    np.testing.assert_allclose(result.predict(few, draws=2)["probability"], together.iloc[::97, 0], rtol=1e-3)
    result.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(sca.load(tmp_path / "fit.nc").predict(few), result.predict(few))
    unseen, seen = (result.items().query(which).index[0] for which in ("not seen", "seen"))
    twin = pd.DataFrame(words[[unseen]], ["twin"], test.feature_names)
    chances = result.predict([(unseen, seen), ("twin", seen)], twin)["probability"]
    assert chances[0] == pytest.approx(chances[1], rel=1e-3)


@shares_a_fit
def test_evidence_names_what_was_learned(rare_words):
    result, test, *_ = rare_words
    parts, chance = result.evidence(test.pairs[:1]), result.predict(test.pairs[:1])["probability"][0]
    assert parts["kind"].iloc[-1] == "new item" and expit(parts["log_odds"].sum()) == pytest.approx(chance)
    assert parts.query("kind == 'term'")["column"].tolist() == ["Traits", "Cosine"]  # and no graph term


@pytest.fixture(scope="module")
def topics():
    """Words tell a paper's topic, within which all pairs are alike. A fit, new papers, and every topic."""
    rng, pairs, topic = np.random.default_rng(3), all_pairs(250), np.arange(300) % 5
    shares = 0.6 * rng.dirichlet(np.full(150, 0.1), 5) + 0.4 / 150
    words = pd.DataFrame(rng.multinomial(25, shares[topic])).add_prefix("w")
    links = pairs[rng.random(len(pairs)) < np.where(np.ptp(topic[pairs], axis=1), 0.003, 0.12)]
    return fit(sca.SCA(), sca.PairData.from_links(words[:250], links, 5), SVI), words[250:], topic


@pytest.mark.xdist_group("topics")
def test_chances_level_off_where_features_tell_no_more(topics):
    result, new, _ = topics
    top = result.top_links(200, features=new)["probability"]
    assert top.mean() == pytest.approx(0.12, rel=0.15)  # the level rests on 750 links


@pytest.mark.xdist_group("topics")
def test_a_paper_without_words_joins_no_topic(topics):
    result, new, topic = topics
    found = result.predict([(250, other) for other in range(250)], 0 * new[:1])["probability"]
    by_topic = found.groupby(topic[:250]).mean()
    assert by_topic.max() < min(0.05, 3 * by_topic.min())


@pytest.mark.slow
@pytest.mark.parametrize("world", ["directed", "two_mode", "count", "rating", "communities", "layers"])
def test_means_and_intervals_follow_the_truth(world):
    train, test, means = held_out_items(world, 20, 60 if world == "communities" else 120, share=0.5)
    found = covered(fit(sca.SCA(), train, BRIEF), test, means)
    # From one network to the next, coverage has an sd of about 0.05, and the level one of 0.1.
    assert found["coverage"] > 0.9 - 3 * 0.05 and found["r2"] > 0.2
    assert found["expected_over_true"] == pytest.approx(1, abs=3 * 0.1)


@pytest.mark.slow
def test_new_items_expect_the_density_of_a_sampled_network():
    rng, pairs = np.random.default_rng(0), all_pairs(400)
    x, group = rng.standard_normal((400, 1)), np.arange(400) % 10
    chance = np.where(np.ptp(group[pairs], axis=1) == 0, 0.12, 0.002)
    links = pairs[rng.random(len(pairs)) < chance]
    items = pd.DataFrame({"x": x[:, 0], "group": [f"g{number}" for number in group]})
    result = fit(sca.SCA(2), sca.PairData.from_links(items, links, 2), sca.infer.SVI(draws=40))
    newcomers = items.set_axis(items.index + 400).assign(x=rng.standard_normal(400))
    for first, error in [(0, 0.12), (400, 0.18)]:  # two new ends are learned from some 350 links
        asked = rng.integers(400, size=(20_000, 2)) + np.array([first, 400])
        found = result.predict(asked[asked[:, 0] != asked[:, 1]], newcomers)["probability"]
        assert found.mean() == pytest.approx(chance.mean(), rel=error)


def test_a_newcomer_is_forecast_as_earlier_newcomers_were():
    rng, pairs, waves, tables = np.random.default_rng(1), all_pairs(60), {}, {}
    people, is_tied, had_met = pd.DataFrame({"age": rng.normal(size=60)}), False, False
    for wave, size in enumerate(range(30, 61, 10)):
        chances = np.where(is_tied, 0.8, np.where(had_met, 0.04, 0.25))
        had_met = pairs[:, 1] < size
        is_tied = had_met & (rng.random(len(pairs)) < chances)
        waves[wave], tables[wave] = pairs[is_tied], people[:size]
    train, test = sca.PairData.from_waves(tables, waves, "all").split(1)
    result = fit(sca.SCA(), train, SVI)
    with warnings.catch_warnings(action="error", category=sca.DataWarning):  # newcomers are not absent
        found = result.predict(test)["probability"][test.pairs.max(axis=1) >= 50]
    assert found.quantile([0.05, 0.95]).between(0.15, 0.35).all()
    assert sorted(result.top_links(60, items=55)["target"]) == list(range(50))


@pytest.mark.slow
def test_a_newcomer_is_less_predictable_than_regulars_who_keep_their_ties():
    rng, pairs, waves, tables = np.random.default_rng(0), all_pairs(100), {}, {}
    people, is_tied = pd.DataFrame({"team": list("abcd") * 25}), False
    forming = np.where(is_within := np.ptp(pairs % 4, axis=1) == 0, 0.3, 0.1)
    for wave, size in enumerate([40, 40, 40, 55, 70, 85, 100]):
        chances = np.where(is_tied, np.where(is_within, 0.95, 0.1), forming)
        is_tied = (pairs[:, 1] < size) & (rng.random(len(pairs)) < chances)
        waves[wave], tables[wave] = pairs[is_tied], people[:size]
    train, test = sca.PairData.from_waves(tables, waves, "all").split(1)
    asked = test.pairs[(test.pairs >= 85).sum(axis=1) == 1]
    found = fit(sca.SCA(), train, SVI).predict(asked)["probability"].groupby(np.ptp(asked % 4, axis=1) == 0)
    # Each rests on some 200 links, and a little of the regulars' pattern remains: theirs is 0.1 and 0.7.
    np.testing.assert_allclose(found.mean(), [0.1, 0.3], rtol=0.3)


@pytest.mark.parametrize(
    "options",
    [{"blanks": True}, {"sparse": True}, {"directed": True, "kind": "count"}, {"kind": "ordinal"}],
    ids=str,
)
@pytest.mark.parametrize("method", ["map", "svi"])
def test_nothing_is_learned_from_noise(options, method):
    ratios = []
    for seed in range(3 if "sparse" in options else 1):  # with 120 columns, the ratio's sd over splits is 0.2
        train, test = random_data(n_items=30, **options).split(0.2, by="item", seed=seed)
        result = fit(sca.SCA(), train, QUICK[method])
        found, own = (result.predict(each).iloc[:, 2] for each in (test, train))
        assert found.mean() == pytest.approx(train.labels.mean(), rel=0.2)
        # MAP fits noise with its terms, and cannot forget it.
        ratios.append(found.std() / (own.std() if method == "map" else 0.3 * found.mean()))
    assert np.mean(ratios) < 1


def test_without_features_a_new_item_prefers_popular_ones():
    rng, pairs = np.random.default_rng(0), all_pairs(80)
    effects = rng.normal(size=80)
    links = pairs[rng.random(len(pairs)) < expit(effects[pairs].sum(axis=1) - 2)]
    result = fit(sca.SCA(), sca.PairData.from_links(None, links, "all"), SVI)
    others = result.items().index
    found = result.predict([("new", other) for other in others], pd.DataFrame(index=["new"]))["probability"]
    true = expit(effects[others, None] + effects - 2).mean(axis=1)
    assert np.corrcoef(found, true)[0, 1] > 0.9 and found.mean() == pytest.approx(true.mean(), rel=0.15)


@pytest.mark.slow
def test_the_search_finds_new_items_likeliest_links(monkeypatch):
    x, links = truths.neighbourly(1040, as_words=True)
    train = sca.PairData.from_links(x[:1000], links[(links < 1000).all(axis=1)], 2)
    result = fit(sca.SCA(), train, QUICK["map"])
    new = pd.DataFrame(x[1000:].toarray(), range(1000, 1040), train.feature_names)
    exact = result.top_links(50, features=new)
    monkeypatch.setattr(top_links, "EXHAUSTIVE_PAIRS", 0)
    monkeypatch.setattr(top_links, "_CHECKED_PAIRS", 100)
    with pytest.warns(sca.FitWarning, match="approximate"):
        found = result.top_links(50, features=new)
    assert (found["probability"] > exact["probability"].min() - 1e-6).sum() >= 45


def test_forgetting_an_item_comes_near_to_a_fit_without_it():
    rng, pairs = np.random.default_rng(0), all_pairs(25)
    x, own = np.append(1.8, rng.standard_normal(24))[:, None], pairs[:, 0] == 0
    labels = rng.random(len(pairs)) < np.where(own, 0.7, 0.25)
    model, method = sca.SCA(0, item_effects=False, terms=[sca.terms.Traits()]), sca.infer.Langevin(draws=200)
    whole, without = (fit(model, sca.PairData(x, pairs[k], labels[k]), method) for k in (slice(None), ~own))

    def lead(view, result):
        """Of the first item's pairs over the others, in log odds."""
        is_new = np.tile([True, False], (len(pairs), 1))
        odds = view(result.posterior, result.posterior.ask(pairs, 0), is_new).sum(axis=1)
        return odds[own].mean() - odds[~own].mean()

    true = lead(own_view, without)
    assert abs(lead(own_view_without_ends, whole) - true) < 0.5 * abs(lead(own_view, whole) - true)


def test_the_regression_is_logistic_and_its_errors_allow_for_clusters():
    rng, items = np.random.default_rng(0), np.arange(300).repeat(60)
    x = rng.standard_normal((len(items), 2))
    labels = rng.random(len(x)) < expit(x @ [0.5, -1] + (effects := rng.normal(size=300))[items])
    examples = Examples(np.zeros(len(x)), x, labels, np.ones(len(x)), np.column_stack([items, items]))
    found = Regression.fit(examples, lambda odds: -np.logaddexp(0, np.where(labels, -odds, odds)), 1, 0)
    plain = LogisticRegression(C=np.inf).fit(x, labels)
    np.testing.assert_allclose(found.coefficients[1:], plain.coef_[0], rtol=0.1)
    # The intercept is known no better than the mean of 300 effects, flattened as the slopes are.
    assert np.linalg.norm(found.root[0]) == pytest.approx(0.85 * effects.std() / np.sqrt(300), rel=0.2)


@pytest.mark.parametrize("true", [Levelling(), Levelling(1, 0.3, -4, -1)], ids=["straight", "level"])
def test_a_floor_and_a_ceiling_are_found_only_where_they_are(true):
    rng, some = np.random.default_rng(0), np.linspace(-8, 2, 6)
    labels = rng.random(100_000) < expit(true(answers := rng.normal(-3, 3, 100_000)))
    found = Levelling.fit(answers, lambda odds: np.logaddexp(0, np.where(labels, -odds, odds)))
    np.testing.assert_allclose(found(some), true(some), atol=0.15)  # the floor rests on some 500 links
    assert (found == Levelling()) == (true == Levelling())


def test_shifted_draws_have_the_wanted_mean_chance():
    rng = np.random.default_rng(0)
    odds, means = rng.normal(0, rng.uniform(0, 6, 500), (50, 500)), rng.uniform(-24, 24, 500)
    moved = odds + shifts_to(means, odds)
    np.testing.assert_allclose(np.log(expit(moved).mean(0) / expit(-moved).mean(0)), means, atol=1e-6)
