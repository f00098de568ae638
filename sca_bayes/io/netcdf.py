"""Groups of arrays in one netCDF file, written whole or not at all, and checked when read."""

import io
import struct
import zlib
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import xarray as xr

from sca_bayes.atomic import replacing

# A checksum of the whole file follows its end, since HDF5's own have gaps: it can loop for ever on a damaged
# global heap, which has none, and a chunk that is all zeros passes Fletcher-32.
_TRAILER, _TRAILER_MARK = struct.Struct("<16sI"), b"sca_bayes crc32:"
_HAS_TRAILER = "sca_bayes_trailer"  # a root attribute, so that a file whose end was zeroed does not pass
_CHECKSUM = "crc32"  # of each variable, in formats 1 and 2


def write_groups(groups: dict[str, xr.Dataset], attrs: dict[str, Any], path: Path) -> None:
    """Goes through memory, because HDF5 crashes the process when a write to disk fails midway."""
    image = io.BytesIO()
    tree = xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs | {_HAS_TRAILER: 1}), **groups})
    _off_the_main_thread(lambda: tree.to_netcdf(image, engine="h5netcdf"))
    image.seek(0, io.SEEK_END)
    image.write(_TRAILER.pack(_TRAILER_MARK, zlib.crc32(image.getbuffer())))
    with replacing(path) as temporary:
        temporary.write_bytes(image.getbuffer())


def read_groups(
    path: Path, skip: Collection[str] = ("posterior",)
) -> tuple[dict[str, Any], dict[str, dict[str, np.ndarray]]]:
    """The root's attributes, and each group's arrays by name."""
    # Given an open file, HDF5 takes no lock, so a file that another process holds opens too.
    with path.open("rb") as file:
        try:
            has_trailer = _check_trailer(file)
            attrs, groups = _off_the_main_thread(lambda: _read(file, skip))
            if attrs.pop(_HAS_TRAILER, False) and not has_trailer:
                raise ValueError("The file has lost its checksum.")
            return attrs, groups
        except (OSError, LookupError, ValueError, TypeError, RuntimeError) as error:
            raise damaged(path, error) from error


def _read(file: BinaryIO, skip: Collection[str]) -> Any:
    with xr.open_datatree(file, engine="h5netcdf", phony_dims="access") as tree:
        kept = {name: node for name, node in tree.children.items() if name not in skip}
        attrs = {str(name): value for name, value in tree.attrs.items()}
        return attrs, {name: _checked_arrays(node) for name, node in kept.items()}


def _off_the_main_thread(work: Callable[[], Any]) -> Any:
    """h5py runs callbacks and finalisers all the time, and Python drops a Ctrl-C that lands in one."""
    with ThreadPoolExecutor(1, "sca_bayes") as pool:
        return pool.submit(work).result()


def damaged(path: Path, cause: Exception) -> ValueError:
    return ValueError(f"{path} is not a saved fit, or is truncated or damaged ({type(cause).__name__}).")


def _check_trailer(file: BinaryIO) -> bool:
    content = memoryview(file.read())
    file.seek(0)
    mark, checksum = _TRAILER.unpack(content[-_TRAILER.size :].tobytes().rjust(_TRAILER.size))
    if mark == _TRAILER_MARK and checksum != zlib.crc32(content[: -_TRAILER.size]):
        raise ValueError("The file does not match its checksum.")
    return mark == _TRAILER_MARK


def _checked_arrays(node: Any) -> dict[str, np.ndarray]:
    arrays = {name: variable.to_numpy() for name, variable in node.data_vars.items()}
    for name, array in arrays.items():
        saved = node[name].attrs.get(_CHECKSUM)
        if saved is not None and saved != zlib.crc32(np.ascontiguousarray(array).data):
            raise ValueError(f"{name} does not match its checksum.")
    return arrays
