"""Work that is shared among cores, or thinned, against the same work done plainly."""

import threading
from contextlib import contextmanager

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from dask.distributed import Client
from helpers import QUICK, all_pairs, fit, problem_of, random_data

import sca_bayes as sca
from sca_bayes.backend.likelihood import Likelihood, differentiate
from sca_bayes.isolation import one_thread
from sca_bayes.predict import evaluation


@contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize("options", [{}, {"kind": "count"}, {"directed": True, "blanks": True}], ids=str)
def test_a_gradient_is_the_same_on_any_number_of_cores(options, float64, monkeypatch):
    monkeypatch.setattr("sca_bayes.backend.likelihood._FEWEST_PAIRS", 256)
    density = problem_of(sca.SCA(3), random_data(n_items=80, **options)).density
    theta = density.parameters(np.random.default_rng(0).normal(0, 0.5, density.size))
    likelihood, at_once, used, found = density.likelihood, Likelihood._at_once, [], []
    monkeypatch.setattr(
        Likelihood, "_at_once", lambda *given: used.append(threading.current_thread()) or at_once(*given)
    )
    running = threading.active_count()
    for count in (1, 3):
        used.clear()
        with threads(count), one_thread():
            found.append(likelihood.value_and_grad(theta))
        assert len(used) > 1 and (threading.main_thread() in used) == (count == 1)
    assert threading.active_count() <= running
    value, gradient = differentiate(likelihood.in_torch, theta, "cpu")
    assert found[0][0] == found[1][0] == pytest.approx(value, rel=1e-10)
    for name, expected in gradient.parts().items():
        np.testing.assert_array_equal(found[0][1].parts()[name], found[1][1].parts()[name])
        np.testing.assert_allclose(found[0][1].parts()[name], expected, atol=1e-7)


@pytest.fixture(scope="module")
def result():
    return fit(sca.SCA(2), random_data(n_items=60), sca.infer.SVI(max_steps=300))


@pytest.mark.slow
def test_predictions_are_the_same_in_parts_on_cores_and_on_a_cluster(result, monkeypatch):
    expected = result.predict(all_pairs(60), draws=50)
    monkeypatch.setattr(evaluation, "_CELLS", 50 * 400)
    with threads(3):
        pd.testing.assert_frame_equal(result.predict(all_pairs(60), draws=50), expected, rtol=1e-5)
    cluster = Client(n_workers=1, threads_per_worker=2, dashboard_address=None, host="127.0.0.1")
    with cluster, joblib.parallel_config(backend="dask", n_jobs=-1):
        pd.testing.assert_frame_equal(result.predict(all_pairs(60), draws=50), expected, rtol=1e-5)
        assert any(cluster.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_a_bulk_query_keeps_the_draws_that_its_bounds_need(result, monkeypatch):
    exact = result.predict(all_pairs(60))
    monkeypatch.setattr(evaluation, "_BULK_CELLS", 1000)
    monkeypatch.setattr(evaluation, "_PILOT_PAIRS", 500)
    thinned, too_few = (result.predict(all_pairs(60), draws=count) for count in (None, 32))
    errors = [(table - exact)[["lower", "upper"]].abs().mean().max() for table in (thinned, too_few)]
    assert 0 < errors[0] < 0.005 < errors[1]


def test_a_fit_is_the_same_on_any_number_of_cores(monkeypatch):
    monkeypatch.setattr("sca_bayes.backend.likelihood._FEWEST_PAIRS", 256)
    histories = []
    for count in (1, 2):
        with threads(count):
            histories.append(fit(sca.SCA(2), random_data(n_items=60), QUICK["map"]).history)
    np.testing.assert_array_equal(*histories)
