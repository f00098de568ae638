"""The memory that this process may use, under the limits of its machine, container and address space."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

_CGROUP_MEMBERSHIP_FILE = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def get_memory_limit() -> int:
    """Return the minimum, in bytes, of physical memory, cgroup limits and what rlimits leave unused."""
    return min([psutil.virtual_memory().total, *_read_cgroup_limits(), *_get_remaining_rlimits()])


def _read_cgroup_limits() -> Iterator[int]:
    """Yield the limit of this process's cgroup and of each ancestor, for cgroup v1 and v2.

    A container may mount its own cgroup as the root while the membership file has the host's path.
    The root is an ancestor of every path, so its limit is read then too.
    """
    try:
        memberships = _CGROUP_MEMBERSHIP_FILE.read_text(errors="surrogateescape").splitlines()
    except OSError:  # not Linux
        return
    for membership in memberships:
        _, controllers, cgroup = membership.split(":", 2)
        if not controllers:
            mount_point, file_name = _CGROUP_ROOT, "memory.max"
        elif "memory" in controllers.split(","):
            mount_point, file_name = _CGROUP_ROOT / "memory", "memory.limit_in_bytes"
        else:
            continue
        relative_path = PurePosixPath(cgroup.lstrip("/"))
        for directory in (relative_path, *relative_path.parents):
            with suppress(OSError, ValueError):  # the file is absent, or has "max" for no limit
                yield int((mount_point / directory / file_name).read_text())


def _get_remaining_rlimits() -> Iterator[int]:
    """Yield the soft RLIMIT_AS and RLIMIT_DATA, each less the process's current usage."""
    if not hasattr(psutil, "RLIMIT_AS"):  # Windows has no such limits, and macOS does not enforce them
        return
    process = psutil.Process()
    for resource, usage_field in ((psutil.RLIMIT_AS, "vms"), (psutil.RLIMIT_DATA, "data")):
        if (soft_limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
            yield max(soft_limit - getattr(process.memory_info(), usage_field), 0)
