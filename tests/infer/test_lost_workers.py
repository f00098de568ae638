"""Chains, restarts and bulk prediction on a Dask cluster whose worker dies while it has them."""

import os
import signal
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import joblib
import pandas as pd
import pytest
from dask.distributed import Client
from helpers import QUICK, all_pairs, fit, random_data

import sca_bayes as sca
from sca_bayes.predict import evaluation

pytestmark = pytest.mark.slow


@dataclass(frozen=True)
class Trap:
    """Kills the first worker to call it a second time."""

    folder: Path
    test_process: int

    def __call__(self):
        if os.getpid() != self.test_process:
            number = len(list(self.folder.iterdir()))
            (self.folder / f"{number} {os.getpid()}").touch()
            if number == 1:
                os.kill(os.getpid(), signal.SIGKILL)


@dataclass(repr=False)
class TrappedGate(sca.priors.Gate):
    trap: Trap

    def sample(self, n_components):
        self.trap()
        return sca.priors.NoisyOR().sample(n_components)


class TrappedTerm(sca.terms.Term):
    def __init__(self, trap):
        self.trap, self.prior = trap, sca.terms.Traits().prior

    def columns(self, pairs):
        self.trap()
        return {"parity": pairs.rows.sum(axis=1) % 2}


@contextmanager
def doomed_cluster(trap):
    cluster = Client(n_workers=1, threads_per_worker=2, dashboard_address=None, host="127.0.0.1")
    with cluster, joblib.parallel_config(backend="dask", n_jobs=-1):
        yield
    assert len({path.name.split()[1] for path in trap.folder.iterdir()}) == 2


@pytest.fixture
def trap(tmp_path):
    return Trap(tmp_path, os.getpid())


@pytest.mark.parametrize(
    "method",
    [replace(QUICK["nuts"], chains=2), replace(QUICK["map"], restarts=2)],
    ids=["chains", "restarts"],
)
def test_a_fit_loses_nothing(method, trap):
    model = sca.SCA(2, sca.priors.Diagonal(), TrappedGate(trap))
    with doomed_cluster(trap):
        remote = fit(model, random_data(), method)
    pd.testing.assert_frame_equal(*(r.predict([(0, 1)]) for r in (remote, fit(model, random_data(), method))))


def test_a_bulk_prediction_loses_nothing(trap, monkeypatch):
    model = sca.SCA(2, sca.priors.Diagonal(), terms=[TrappedTerm(trap)])
    result = fit(model, random_data(n_items=60), QUICK["svi"])
    monkeypatch.setattr(evaluation, "_CELLS", 50 * 400)
    with doomed_cluster(trap):
        remote = result.predict(all_pairs(60))
    pd.testing.assert_frame_equal(remote, result.predict(all_pairs(60)))
