"""Probabilities for the whole network from a fit to a sample of its non-links."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, fit, random_data

import sca_bayes as sca
from inference import sampled_non_links
from sca_bayes.data.pairs import PairSpace
from sca_bayes.posterior.calibration import calibrate


def test_spline_passes_through_its_intercept_with_its_slopes():
    spline = np.array([-4.0, -2.0, 0.0, -3.0, 1.0, 2.0, 0.5, 0.25])
    np.testing.assert_allclose(calibrate(np.array([-5.0, -4, -2, 0, 4]), spline), [-8, -7, -3, -2, -1])


@pytest.mark.parametrize(
    "space",
    [
        PairSpace(800),
        pytest.param(PairSpace(600, directed=True), marks=pytest.mark.slow),
        pytest.param(PairSpace(1200, n_sources=600), marks=pytest.mark.slow),
    ],
    ids=["undirected", "directed", "two_mode"],
)
def test_held_out_probabilities_sum_to_the_true_totals(space, tmp_path):
    data, *held_out = sampled_non_links.make_network(space, seed=50)
    result = fit(sca.SCA(), data, sca.infer.SVI(draws=100))
    scores = sampled_non_links.score_predictions(result, *held_out)
    uncalibrated = sca.Result(replace(result.posterior, calibration=None))
    raw_scores = sampled_non_links.score_predictions(uncalibrated, *held_out)
    assert raw_scores["overall"] > 1.1 * scores["overall"]
    assert scores["overall"] == pytest.approx(1, abs=0.1) and scores["top"] == pytest.approx(1, abs=0.15)
    assert scores["average_precision"] > 0.97 * raw_scores["average_precision"]
    result.save(tmp_path / "fit.nc")
    pairs = held_out[0][:50]
    pd.testing.assert_frame_equal(sca.load(tmp_path / "fit.nc").predict(pairs), result.predict(pairs))


def test_complete_data_and_the_posters_model_are_not_calibrated():
    assert fit(sca.SCA(1), random_data(), QUICK["map"]).posterior.calibration is None
    poster_model = sca.SCA(1, sca.priors.Diagonal())
    assert fit(poster_model, random_data(rate=0.5), QUICK["map"]).posterior.calibration is None
