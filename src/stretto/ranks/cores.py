"""How many threads a process should compute with."""

import math
import os
from pathlib import Path

_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])


def allowed_cores() -> frozenset[int]:
    return frozenset(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """A container may see every core of its host but have a CPU quota for only a few."""
    for names in _QUOTA_FILES:
        try:
            quota, period = map(int, " ".join((cgroup / name).read_text() for name in names).split())
        except (OSError, ValueError):  # no such limit
            continue
        if quota > 0:
            return min(len(allowed_cores()), math.ceil(quota / period))
    return len(allowed_cores())


def user_set_threads() -> bool:
    """Whether OMP_NUM_THREADS is the user's choice. torchrun sets it to 1 for its workers if it finds none."""
    if os.environ.get("OMP_NUM_THREADS") == "1" and "TORCHELASTIC_RUN_ID" in os.environ:
        try:
            return b"\0OMP_NUM_THREADS=" in b"\0" + Path(f"/proc/{os.getppid()}/environ").read_bytes()
        except OSError:
            return True
    return bool(os.environ.get("OMP_NUM_THREADS"))
