"""joblib's multiprocessing backend, which has no generators, uses plain pickle and may fork."""

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import all_pairs, fit, random_data

import sca_bayes as sca
from sca_bayes.isolation import on_cores, one_thread
from sca_bayes.parallel import run_jobs

pytestmark = pytest.mark.filterwarnings("ignore::sca_bayes.FitWarning")


def use_multiprocessing():
    return joblib.parallel_config(backend="multiprocessing", n_jobs=2)


def test_cross_validation_equals_the_sequential_result():
    class LocalPrior(sca.priors.Diagonal):
        """Plain pickle cannot serialize a local class."""

    def compute_scores():
        models, method = {"local": sca.SCA(1, LocalPrior())}, sca.infer.MAP(max_iterations=10)
        table = sca.cross_validate(models, random_data(), 2, method=method, progress=False)
        return table.drop(columns="seconds")

    expected = compute_scores()
    with use_multiprocessing():
        pd.testing.assert_frame_equal(compute_scores(), expected)


def test_restarts_and_bulk_predictions_equal_the_sequential_result(monkeypatch):
    def predict():
        method = sca.infer.MAP(max_iterations=10, restarts=2)
        return fit(sca.SCA(1), random_data(), method).predict(all_pairs(9))

    monkeypatch.setattr("sca_bayes.predict.evaluation._CELLS", 20)
    expected = predict()
    with use_multiprocessing():
        pd.testing.assert_frame_equal(predict(), expected)


def test_forked_worker_does_not_use_the_parents_thread_pool():
    def negate_all():
        with one_thread():
            return list(on_cores(np.negative, [1, 2, 3]))

    original_thread_count = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with one_thread(), use_multiprocessing():
            assert [negate_all()] * 2 == list(run_jobs([joblib.delayed(negate_all)()] * 2))
    finally:
        torch.set_num_threads(original_thread_count)
