"""A non-CPU default device changes no result. "meta" stands in for CUDA: NumPy can read neither."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pyro.distributions as dist
import pytest
import torch
from helpers import QUICK, fit, random_data

import sca_bayes as sca


def compute_outputs(method, kind, path):
    train, test = random_data(kind=kind).split(0.3)
    fit(sca.SCA(2), train, QUICK[method]).with_scores(test).save(path)
    result = sca.load(path)
    return [result.predict(test), result.effects(), result.explain(test), result.score(test).to_frame()]


@pytest.mark.parametrize(
    ("method", "kind"), [("map", "link"), pytest.param("langevin", "ordinal", marks=pytest.mark.slow)]
)
def test_fit_and_queries_ignore_the_default_device(method, kind, tmp_path):
    expected = compute_outputs(method, kind, tmp_path / "fit.nc")
    torch.set_default_device("meta")
    try:
        actual = compute_outputs(method, kind, tmp_path / "fit.nc")
        assert torch.empty(0).is_meta
    finally:
        torch.set_default_device(None)
    for actual_table, expected_table in zip(actual, expected):
        pd.testing.assert_frame_equal(actual_table, expected_table)


def test_generators_and_programs_ignore_the_default_device():
    expected = sca.datasets.make_multiplex(20).data
    with torch.device("meta"):
        data = sca.datasets.make_multiplex(20).data
        assert sca.SCA(1).program(data, observed=False)().is_cpu
    np.testing.assert_array_equal(data.labels, expected.labels)


def test_package_imports_and_builds_default_parts_under_a_non_cpu_default_device():
    code = """
import inspect, torch
torch.set_default_device("meta")
import sca_bayes as sca
parts = [getattr(module, name) for module in (sca.priors, sca.terms) for name in module.__all__]
parts = [part for part in [sca.SCA, *parts] if hasattr(part, "__dataclass_fields__")]
parts = [part for part in parts if not inspect.isabstract(part)]
for part in parts:
    if all(p.default is not p.empty for p in inspect.signature(part).parameters.values()):
        print(repr(part()))
"""
    assert "NoisyOR(" in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_model_copies_a_users_distributions_to_the_cpu():
    class DeviceTensor(torch.Tensor):
        def cpu(self):
            return self.as_subclass(torch.Tensor)

    scale = dist.LogNormal(torch.tensor(1.0).as_subclass(DeviceTensor), 2.0)
    metric, gate = sca.priors.Diagonal(scale), sca.priors.NoisyOR()
    model = sca.SCA(2, metric, gate)
    assert type(model.metric.scale.loc) is torch.Tensor and repr(model.metric) == repr(metric)
    assert type(metric.scale.loc) is DeviceTensor and model.gate is gate


def test_model_accepts_a_distribution_whose_transform_refers_to_its_inverse():
    transform = dist.transforms.ExpTransform()
    transform.cached_inverse = transform.inv
    scale = dist.TransformedDistribution(dist.Normal(0.0, 1.0), transform)
    assert sca.SCA(1, sca.priors.Diagonal(scale)).metric.scale is scale
