import os
import signal
import stat
import weakref
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
import xarray as xr

from sca_bayes.atomic import replacing, require_writable
from sca_bayes.io.netcdf import read_groups, write_groups

fcntl, resource = pytest.importorskip("fcntl"), pytest.importorskip("resource")

ARRAYS = {
    "draws": np.random.default_rng(0).normal(size=(50, 40)).astype(np.float32).T,
    "blanks": np.array([1.0, np.nan, -np.nan]),
    "flags": np.array([True, False]),
    "hashes": np.array([2**64 - 1], dtype=np.uint64),
    "scalar": np.array(2.5),
    "empty": np.zeros((0, 3)),
}


def write(path):
    group = xr.Dataset({n: ([f"{n}_{axis}" for axis in range(a.ndim)], a) for n, a in ARRAYS.items()})
    write_groups({"fit": group, "posterior": group}, {"version": 2}, path)
    return path


def assert_whole(path):
    attrs, groups = read_groups(path)
    assert attrs == {"version": 2} and list(groups) == ["fit"]
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(groups["fit"][name], array, strict=True)


@pytest.mark.parametrize("whole_chunk", [False, True])
def test_zeroed_draws_are_found_even_if_the_end_is_lost_too(whole_chunk, tmp_path):
    path = write(tmp_path / "fit.nc")
    with h5py.File(path) as file:
        start, size = file["fit/draws"].id.get_offset(), file["fit/draws"].id.get_storage_size()
    with path.open("r+b") as file:
        file.seek(start)
        file.write(bytes(size if whole_chunk else 8))
        file.seek(-20, os.SEEK_END)
        file.write(bytes(20))
    with pytest.raises(ValueError, match="damaged"):
        read_groups(path)


def test_zeroed_bytes_anywhere_are_found(tmp_path):
    whole = write(path := tmp_path / "fit.nc").read_bytes()
    for start in range(0, len(whole) - 420, 400):
        if any(whole[start : start + 400]):
            path.write_bytes(whole[:start] + bytes(400) + whole[start + 400 :])
            with pytest.raises(ValueError, match="damaged"):
                read_groups(path)


def test_a_locked_file_opens_and_a_missing_one_is_missing(tmp_path):
    with write(tmp_path / "fit.nc").open("r+b") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert_whole(tmp_path / "fit.nc")
    with pytest.raises(FileNotFoundError):
        read_groups(tmp_path / "other.nc")


def test_a_write_that_fails_midway_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "fit.nc").write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match=r"Cannot write .*fit\.nc: File too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
        try:
            write(tmp_path / "fit.nc")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("owner", "name", "act"), [(xr.DataTree, "to_netcdf", write), (xr, "open_datatree", read_groups)]
)
def test_ctrl_c_in_a_finaliser_is_not_lost(owner, name, act, tmp_path, monkeypatch, interruptible):
    before, real = write(path := tmp_path / "fit.nc").stat().st_ino, getattr(owner, name)

    def interrupted(*given, **options):
        weakref.finalize(set(), signal.raise_signal, signal.SIGINT)
        return real(*given, **options)

    monkeypatch.setattr(owner, name, interrupted)
    with pytest.raises(KeyboardInterrupt):
        act(path)
    assert [each.stat().st_ino for each in tmp_path.iterdir()] == [before]


def test_a_private_file_stays_private_and_a_link_stays_a_link(tmp_path):
    (tmp_path / "fit.nc").touch(mode=0o600)
    (tmp_path / "latest.nc").symlink_to("fit.nc")
    assert write(tmp_path / "latest.nc").is_symlink()
    assert stat.S_IMODE((tmp_path / "fit.nc").stat().st_mode) == 0o600
    assert_whole(tmp_path / "fit.nc")


def test_a_pipe_is_written_into(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(pipe.read_bytes)
        write(pipe)
    (tmp_path / "copy.nc").write_bytes(received.result())
    assert pipe.is_fifo()
    assert_whole(tmp_path / "copy.nc")


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_a_read_only_folder_or_file_is_refused(tmp_path):
    (tmp_path / "kept.nc").touch(mode=0o444)
    (tmp_path / "closed").mkdir(mode=0o555)
    for path in (tmp_path / "kept.nc", tmp_path / "closed" / "fit.nc"):
        with pytest.raises(PermissionError, match="read-only"):
            require_writable(path)


@pytest.mark.parametrize("name", ["table.csv.gz", "é" * 120 + ".csv.gz"], ids=["short", "long"])
def test_temporary_file_is_a_sibling_with_the_suffix_and_the_umask_permissions(name, tmp_path):
    original_umask = os.umask(0o027)
    try:
        with replacing(tmp_path / name) as temporary:
            assert temporary.parent == tmp_path and temporary.name.endswith(".csv.gz")
            temporary.write_text("new")
    finally:
        os.umask(original_umask)
    assert [(path.name, stat.S_IMODE(path.stat().st_mode)) for path in tmp_path.iterdir()] == [(name, 0o640)]


def test_temporary_file_for_a_private_file_is_private_and_is_deleted_on_interrupt(tmp_path):
    (path := tmp_path / "fit.nc").touch(mode=0o600)
    with pytest.raises(KeyboardInterrupt), replacing(path) as temporary:
        assert stat.S_IMODE(temporary.stat().st_mode) == 0o600
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path]
