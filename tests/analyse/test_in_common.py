import numpy as np
import pytest
import scipy.sparse as sp
from helpers import QUICK, all_pairs, fit
from scipy.special import logit

import sca_bayes as sca
from sca_bayes.analyse.weights import importance

SECTION, PAIRS = np.arange(100) % 5, all_pairs(100)
TOPIC = np.append(np.repeat(range(5), 4), np.full(100, -1))
NAMES = [f"s{s}w{j}" if s >= 0 else f"w{j}" for j, s in enumerate(TOPIC)]


def texts(labels):
    """Each of five sections has four words of its own."""
    chances = np.where(SECTION[:, None] == TOPIC, 0.7, np.where(TOPIC < 0, 0.05, 0))
    used = np.random.default_rng(0).random(chances.shape) < chances
    used[:, -1] = True  # every link shares this word, and so does every other pair
    return sca.PairData(sp.csr_array(used), PAIRS, labels, feature_names=NAMES)


def test_a_component_is_named_by_the_words_that_its_links_share():
    """Only the first section links, so the metric weighs the words that it never uses."""
    data = texts((SECTION[PAIRS] == 0).all(axis=1))
    result = fit(sca.SCA(1, sca.priors.Diagonal(), item_effects=False), data, QUICK["map"])
    assert not importance(result.posterior).loc[0].idxmax().startswith("s0")
    assert sorted(result.components()["top_features"][0].split(", ")) == NAMES[:4]


def test_the_evidence_on_texts_is_in_the_words_of_their_section():
    data = texts(np.diff(SECTION[PAIRS])[:, 0] == 0)
    result = fit(sca.SCA(1, sca.priors.Spectral(directions=8)), data, "map")
    parts = result.evidence(links := PAIRS[data.labels == 1][::60])
    totals = parts.groupby(["source", "target"], sort=False)["log_odds"].sum()
    assert totals.to_numpy() == pytest.approx(logit(result.predict(links)["probability"]), abs=0.01)
    words = parts.query("kind == 'column'")
    own = words["column"].str[:2] == "s" + (words["source"] % 5).astype(str)
    assert (words["log_odds"][own & (words["values"] == "in both")] > 0).all()
    named = words["log_odds"][words["values"] != ""]
    assert named[own].sum() > 0.8 * named.abs().sum()
    assert named.sum() > words["log_odds"].sum() / 3
