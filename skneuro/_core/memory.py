"""Rejection of work that cannot fit in memory."""

import math
import mmap
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

# Smaller allocations are not checked, which keeps the check off small calls.
_MIN_CHECKED_BYTES = 2**27
_CGROUP_LIST = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def check_memory_limit(n_bytes: float, description: str, hint: str = "") -> None:
    """Raise a ValueError if this process cannot allocate ``n_bytes``.

    Call it before allocating. ``description`` is the subject of the message, as in
    "The spike counts of shape (10, 360000000)", and ``hint`` its last sentence.
    """
    if n_bytes < _MIN_CHECKED_BYTES:
        return
    requirement = f"{description} would need {n_bytes / 1e9:,.1f} GB of memory"
    total_bytes = psutil.virtual_memory().total
    if n_bytes > total_bytes:
        limit = f"this machine has {total_bytes / 1e9:,.1f} GB"
        raise ValueError(f"{requirement}, but {limit}. {hint}".rstrip())
    job_bytes = _read_job_limit()
    if job_bytes < total_bytes:
        # Beyond this limit the process is killed, and no MemoryError is raised.
        usage = psutil.Process().memory_info()
        used_bytes = usage.rss - usage.shared
        if n_bytes + used_bytes > job_bytes:
            limit = (
                f"this container or job is limited to {job_bytes / 1e9:,.1f} GB, of "
                f"which {used_bytes / 1e9:,.1f} GB are in use"
            )
            raise ValueError(f"{requirement}, but {limit}. {hint}".rstrip())
    try:
        # Reserves address space without touching it, subject to the process's limits.
        mmap.mmap(-1, int(n_bytes), access=mmap.ACCESS_COPY).close()
    except OSError as error:
        limit = "which exceeds the memory limit of this process"
        raise ValueError(f"{requirement}, {limit}. {hint}".rstrip()) from error


def _read_job_limit() -> float:
    """Return the memory limit in bytes of a Linux container or job; else infinity."""
    if not psutil.LINUX:
        return math.inf
    # Schedulers that do not use control groups announce their limit as RLIMIT_RSS.
    rss_limit = psutil.Process().rlimit(psutil.RLIMIT_RSS)[0]
    limits = [rss_limit if rss_limit > 0 else math.inf]
    for path in _list_cgroup_limit_files():
        # A group without a limit has no such file, or one that reads "max".
        with suppress(OSError, ValueError):
            limits.append(int(path.read_text()))
    return min(limits)


def _list_cgroup_limit_files() -> list[Path]:
    """Return the limit files of this process's control group and of its ancestors."""
    paths = []
    lines = _CGROUP_LIST.read_text().splitlines() if _CGROUP_LIST.exists() else []
    for line in lines:
        _, controllers, name = line.split(":", 2)
        if not controllers:
            root, file_name = _CGROUP_ROOT, "memory.max"
        elif "memory" in controllers.split(","):
            root, file_name = _CGROUP_ROOT / "memory", "memory.limit_in_bytes"
        else:
            continue
        group = PurePosixPath(name.lstrip("/"))
        paths += [root / ancestor / file_name for ancestor in (group, *group.parents)]
    return paths
