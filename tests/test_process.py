"""Seeds, the user's process, and where the work runs."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import joblib
import matplotlib
import numpy as np
import pyro
import pytest
import torch
from dask.distributed import Client
from helpers import QUICK, fit, random_data

import sca_bayes as sca


def state():
    return (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        torch.get_rng_state().tolist(),
        list(pyro.get_param_store()),
        torch.get_default_dtype(),
        torch.get_num_threads(),
        matplotlib.get_backend(),
    )


DEFAULT_MODEL = sca.SCA(2)
PLAIN_MODEL = sca.SCA(2, sca.priors.Diagonal(), item_effects=False)  # quicker to set up


def draws(method, model=PLAIN_MODEL, **options):
    return fit(model, random_data(), method, **options).link_draws([(0, 1), (2, 5)]).to_numpy()


@pytest.mark.parametrize("method", QUICK.values(), ids=QUICK)
def test_a_seed_decides_the_result_and_the_process_is_untouched(method, capsys):
    before, first = state(), draws(method, seed=3)
    assert state() == before and capsys.readouterr() == ("", "")
    torch.rand(1)
    assert (draws(method, seed=3) == first).all() and (draws(method, seed=4) != first).any()


def test_a_pyro_guide_and_a_report_leave_the_process_alone(tmp_path):
    before = state()
    method = sca.infer.SVI(pyro.infer.autoguide.AutoNormal, max_steps=5, draws=5)
    sca.plots.write_report(fit(sca.SCA(2), random_data(), method), tmp_path / "report.html")
    assert state() == before


@pytest.mark.slow
def test_parallel_work_equals_sequential():
    for method in (replace(QUICK["nuts"], chains=2), replace(QUICK["map"], restarts=2)):
        np.testing.assert_array_equal(draws(method, n_jobs=2), draws(method))


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_chains():
    method = replace(QUICK["nuts"], chains=2)
    cluster = Client(n_workers=1, threads_per_worker=2, dashboard_address=None, host="127.0.0.1")
    with cluster, joblib.parallel_config(backend="dask"):
        remote = draws(method)
        assert any(cluster.run(lambda dask_worker: dask_worker.state.executed_count).values())
    np.testing.assert_array_equal(remote, draws(method))


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_a_missing_gpu_is_a_clear_error():
    with pytest.raises(ValueError, match="no such GPU"):
        draws("map", device="cuda")


# Hamiltonian trajectories blow rounding up, so Langevin and NUTS agree in distribution only.
REPEATABLE = {"em": QUICK["em"], "map": QUICK["map"], "svi": QUICK["svi"]}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("method", REPEATABLE)
def test_a_gpu_agrees_with_the_cpu(method, float64):
    gpu, cpu = (draws(REPEATABLE[method], DEFAULT_MODEL, device=device) for device in ("cuda", "cpu"))
    np.testing.assert_allclose(gpu, cpu, atol=1e-3)


@pytest.mark.parametrize("method", REPEATABLE)
def test_the_gpus_code_path_agrees_when_run_on_the_cpu(method, float64, monkeypatch):
    expected = draws(REPEATABLE[method], DEFAULT_MODEL)
    monkeypatch.setattr("sca_bayes.fitting._checked_device", lambda _: "cpu:0")
    np.testing.assert_allclose(draws(REPEATABLE[method], DEFAULT_MODEL), expected, atol=1e-3)


@pytest.mark.parametrize("call", ["prior_predictive", "program"])
def test_another_threads_use_of_pyro_leaves_a_fit_alone(call):
    data, is_done = random_data(), threading.Event()
    expected = fit(DEFAULT_MODEL, data, QUICK["map"]).history

    def keep_busy():
        while not is_done.wait(0.01):
            getattr(DEFAULT_MODEL, call)(data, **({"draws": 2} if call == "prior_predictive" else {}))

    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(keep_busy)
        try:
            found = fit(DEFAULT_MODEL, data, QUICK["map"]).history
        finally:
            is_done.set()
        other.result()
    np.testing.assert_array_equal(found, expected)
