"""The search for likely links against scoring every pair, for each part of a model."""

import re

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import fit
from scipy.special import expit

import sca_bayes as sca
from sca_bayes.analyse.search import candidates, top_links

N, RNG = 600, np.random.default_rng(0)
X, TIPS = RNG.normal(size=(N, 2)), RNG.normal(size=(N, N))
PAIRS = np.unique(RNG.integers(N, size=(6000, 2)), axis=0)
PAIRS = PAIRS[PAIRS[:, 0] != PAIRS[:, 1]]
A, B = PAIRS.T
RARE = TIPS * (TIPS > 2)


class Own(sca.terms.Term):
    def columns(self, pairs):
        a, b = pairs.rows.T
        return {"own": TIPS[a, b]}


def fitted(log_odds, model, targets=None, **covariates):
    labels = np.random.default_rng(1).random(len(A)) < expit(log_odds - 2)
    data = sca.PairData(X, PAIRS, labels, directed=targets is None, covariates=covariates, targets=targets)
    return fit(model, data, sca.infer.MAP(40))


def only(term):
    return sca.SCA(0, item_effects=False, terms=[term])


CASES = {
    "dense": lambda: fitted(-2 * TIPS[A, B], only(sca.terms.Covariates()), tip=TIPS),
    "sparse": lambda: fitted(2 * RARE[A, B], only(sca.terms.Covariates()), tip=sp.csr_array(RARE)),
    "two modes": lambda: fitted(2 * TIPS[A, B], only(sca.terms.Covariates()), X, tip=TIPS),
    "traits": lambda: fitted(X[A, 0] + X[B, 1], only(sca.terms.Traits())),
    "shift": lambda: fitted(
        4 - 2 * np.square(X[B] - X[A] - 1).sum(1),
        sca.SCA(1, sca.priors.Diagonal(), item_effects=False, shift=True),
    ),
}


def searched(result, monkeypatch, checked):
    exact = result.top_links(100)
    monkeypatch.setattr(top_links, "EXHAUSTIVE_PAIRS", 0)
    monkeypatch.setattr(candidates, "_SMALLEST_TIER", 30)  # or the popular items would be nearly all
    monkeypatch.setattr(top_links, "_CHECKED_PAIRS", checked)
    with pytest.warns(sca.FitWarning, match="approximate") as caught:
        found = result.top_links(100)
    return (found["probability"] >= exact["probability"].min()).sum(), str(caught[0].message)


@pytest.mark.parametrize("case", CASES)
def test_the_search_covers_each_part(case, monkeypatch):
    n_found, message = searched(CASES[case](), monkeypatch, 100)
    assert n_found >= 98 and "too small to say" in message


def test_it_says_how_many_it_misses_of_a_term_that_it_cannot_search(monkeypatch):
    n_found, message = searched(fitted(2 * TIPS[A, B], only(Own())), monkeypatch, 100_000)
    assert n_found < 90 and int(re.search(r"miss about (\d+)", message)[1]) == pytest.approx(
        100 - n_found, abs=15
    )
