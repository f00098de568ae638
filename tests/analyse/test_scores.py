"""Scores over all the pairs that a sample of non-links stands for, against listing them all."""

import numpy as np
import pytest
from helpers import QUICK, all_pairs, fit
from scipy.special import expit
from sklearn.metrics import average_precision_score

import sca_bayes as sca
from sca_bayes.analyse import scores

N, RNG = 250, np.random.default_rng(0)
X, PAIRS = RNG.standard_normal((N, 2)), all_pairs(N)
IS_LINK = RNG.random(len(PAIRS)) < expit(-1 - 3 * np.square(X[PAIRS[:, 0]] - X[PAIRS[:, 1]]).sum(axis=1))
MODEL = sca.SCA(1, sca.priors.Diagonal())


def over(result, chosen):
    chances, labels = result.predict(PAIRS[chosen])["probability"].to_numpy(), IS_LINK[chosen]
    top = np.argsort(-chances)[:1000]
    return [average_precision_score(labels, chances), chances[top].sum(), labels[top].sum()]


def all_pairs_scores(result, test):
    return result.score(test)[["average_precision_all", "top_expected", "top_found"]]


@pytest.mark.parametrize("held_out", ["either", "both"])
def test_by_item_they_are_exact(held_out):
    train, test = sca.PairData.from_links(X, PAIRS[IS_LINK], 1).split(0.3, by="item", held_out=held_out)
    result = fit(MODEL, train, QUICK["map"])
    n_unseen = (~np.isin(PAIRS, train.pairs)).sum(axis=1)
    expected = over(result, n_unseen > (held_out == "both"))
    np.testing.assert_allclose(all_pairs_scores(result, test), expected, rtol=0.02)


def test_by_pair_the_two_sides_share_no_non_link_and_lose_none():
    train, test = sca.PairData.from_links(X, PAIRS[IS_LINK], 1).split(0.3)
    in_train, in_test = (side._groups[0].is_known(PAIRS) for side in (train, test))
    assert (in_train != in_test).all() and in_test.mean() == pytest.approx(0.3, abs=0.01)
    result = fit(MODEL, train, QUICK["map"])
    np.testing.assert_allclose(all_pairs_scores(result, test), over(result, in_test), rtol=1e-6)


def test_a_weighted_sample_stands_for_too_many_pairs(monkeypatch):
    train, test = sca.PairData.from_links(X, PAIRS[IS_LINK], 1).split(0.5)
    result = fit(MODEL, train, QUICK["map"])
    exact = all_pairs_scores(result, test)
    monkeypatch.setattr(scores, "_ALL_PAIRS", 5000)
    precision, expected, found = all_pairs_scores(result, test)
    assert precision == pytest.approx(exact.iloc[0], rel=0.15)
    assert expected / found == pytest.approx(exact["top_expected"] / exact["top_found"], rel=0.15)
    monkeypatch.setattr(scores, "_ALL_PAIRS", 100)
    with pytest.warns(sca.DataWarning, match="average_precision_all is rough"):
        result.score(test)


def test_with_every_pair_there_is_nothing_to_add():
    train, test = sca.PairData(X, PAIRS, IS_LINK).split(0.3)
    assert "top_found" not in fit(MODEL, train, QUICK["map"]).score(test)
