"""Ordered levels against an independent fit, and a kind of observation that the package lacks."""

from dataclasses import dataclass

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
from helpers import QUICK, all_pairs, fit
from scipy.optimize import minimize
from scipy.special import expit

import sca_bayes as sca
from sca_bayes.observations import BY_KIND, Observation

PAIRS = all_pairs(70)
NOISE = np.random.default_rng(0).normal(size=(70, 70))
COVARIATES = {"z": (NOISE + NOISE.T) / 2**0.5}
Z = COVARIATES["z"][*PAIRS.T]
MODEL = sca.SCA(0, item_effects=False, terms=[sca.terms.Covariates()])


@pytest.mark.parametrize("cuts", [[1.5, 2.5, 4.0], [-3.0, -1.0, 0.5, 2.0], [0.5]], ids=str)
def test_ordered_levels_are_a_proportional_odds_regression(cuts):
    levels = (np.random.default_rng(1).logistic(0.8 * Z)[:, None] > cuts).sum(axis=1)

    def chances(x):
        return -np.diff(expit(x[0] * Z[:, None] - np.r_[-np.inf, np.sort(x[1:]), np.inf]))

    best = minimize(lambda x: -np.log(chances(x)[range(len(Z)), levels]).sum(), np.r_[0.8, cuts])
    result = fit(
        MODEL, sca.PairData.from_values(None, PAIRS, levels, "ordinal", covariates=COVARIATES), "map"
    )
    # Only the priors part the two, by less than the standard errors, which are about 0.05.
    assert result.effects()["mean"].item() == pytest.approx(best.x[0], abs=0.02)
    np.testing.assert_allclose(
        result.predict(PAIRS)["mean"], chances(best.x) @ range(len(cuts) + 1), atol=0.03
    )


@dataclass(frozen=True)
class Share(Observation):
    """A proportion."""

    kind = "share"
    has_natural_ties = False

    @classmethod
    def for_labels(cls, labels, levels):
        return cls()

    def sample_parameters(self):
        return pyro.sample("share_precision", dist.LogNormal(2.0, 1.0))[None]

    def named(self, parameters):
        return {"share_precision": parameters[..., 0]}

    def distribution(self, log_odds, parameters, rates=1.0):
        return dist.Beta(parameters[..., 0] * log_odds.sigmoid(), parameters[..., 0] * (-log_odds).sigmoid())

    def ties(self, labels):
        return labels > 0.5


def test_a_new_observation_needs_one_class_and_its_line_in_the_list(monkeypatch, tmp_path):
    monkeypatch.setitem(BY_KIND, Share.kind, Share)
    shares = np.random.default_rng(2).beta(20 * expit(0.5 * Z - 1), 20 * expit(1 - 0.5 * Z))
    train, test = sca.PairData.from_values(None, PAIRS, shares, "share", covariates=COVARIATES).split(0.2)
    fit(MODEL, train, sca.infer.SVI(draws=QUICK["svi"].draws)).save(tmp_path / "fit.nc")
    result = sca.load(tmp_path / "fit.nc")
    effect = result.effects().iloc[0]
    assert effect["mean"] == pytest.approx(0.5, abs=4 * effect["sd"])
    assert result.to_arviz().posterior["share_precision"].mean() == pytest.approx(20, rel=0.15)
    assert result.score(test)["coverage"] == pytest.approx(0.9, abs=4 * np.sqrt(0.09 / len(test)))
    assert "skewness" in result.goodness_of_fit(3).index
