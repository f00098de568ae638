"""Limits on memory and on the number of components."""

import sys
import tracemalloc
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import sca_bayes as sca
from sca_bayes import memory
from sca_bayes.data.training import prepare
from sca_bayes.errors import get_memory_limit, require_memory

PHYSICAL_BYTES = 64 * 10**9


@pytest.mark.parametrize(
    ("membership", "limit_files", "expected"),
    [
        ("0::/", {"memory.max": 10**9}, 10**9),
        ("0::/job/step", {"job/memory.max": 10**9, "job/step/memory.max": "max"}, 10**9),
        ("0::/job", {"job/memory.max": "max", "other/memory.max": 10**9}, PHYSICAL_BYTES),
        ("3:cpu:/a\n2:memory:/job\n0::/", {"memory/job/memory.limit_in_bytes": 10**9}, 10**9),
        ("2:memory:/docker/host_path", {"memory/memory.limit_in_bytes": 10**9}, 10**9),
        ("2:memory:/", {"memory/memory.limit_in_bytes": 2**63 - 4096}, PHYSICAL_BYTES),
        (None, {}, PHYSICAL_BYTES),
    ],
)
def test_memory_limit_is_the_lowest_cgroup_limit(membership, limit_files, expected, tmp_path, monkeypatch):
    for name, content in (limit_files | ({"cgroup": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(memory, "_CGROUP_MEMBERSHIP_FILE", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "_get_remaining_rlimits", list)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=PHYSICAL_BYTES))
    assert get_memory_limit() == expected
    require_memory(0.49 * expected, "An array", "")
    with pytest.raises(sca.TooLargeError, match=r"An array would take about .* GB of memory"):
        require_memory(0.51 * expected, "An array", "")


@pytest.mark.skipif(sys.platform != "linux", reason="requires Linux's resource limits")
@pytest.mark.parametrize(("resource_name", "usage_field"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_memory_limit_is_what_an_rlimit_leaves_unused(resource_name, usage_field):
    process, resource = psutil.Process(), getattr(psutil, resource_name)
    original_limits = process.rlimit(resource)
    process.rlimit(resource, (getattr(process.memory_info(), usage_field) + 3 * 10**8, original_limits[1]))
    try:
        limit = get_memory_limit()
    finally:
        process.rlimit(resource, original_limits)
    assert limit == pytest.approx(3 * 10**8, rel=0.05)


def test_component_count_above_the_limit_is_rejected_on_construction():
    model = sca.SCA(200)
    for construct in (sca.SCA, lambda count: model.replace(n_components=count)):
        with pytest.raises(sca.TooLargeError, match=r"201 components.*at most 200"):
            construct(201)


@pytest.mark.parametrize("extra_links", [[], [(0, 2)]], ids=["disjoint", "one_path"])
def test_near_miss_memory_is_linear_in_disjoint_links(extra_links):
    def measure_peak_bytes(link_count):
        data = sca.PairData.from_links(None, [*np.arange(2 * link_count).reshape(-1, 2), *extra_links])
        tracemalloc.start()
        try:
            prepare(data, near_misses=True)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    measure_peak_bytes(500)  # loads the kernel
    assert measure_peak_bytes(2000) < 6 * measure_peak_bytes(500)
