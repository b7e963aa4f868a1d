"""Making a lack of main memory an error that can be explained, instead of the kernel's SIGKILL."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def is_out_of_memory(error: BaseException) -> bool:
    """PyTorch's CPU allocator has no exception of its own."""
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and bool(re.search("DefaultCPUAllocator|bad_alloc", str(error)))
    )


def _sizes(path: str) -> dict[str, int]:
    return {name: 1024 * int(size) for name, size in re.findall(r"(?m)^(\w+):\s+(\d+) kB", Path(path).read_text())}


def _cgroup_limits(root: Path = Path("/sys/fs/cgroup")) -> Iterator[int]:
    """A container's or a scheduler's, which may be set at any level above the process."""
    listed = Path("/proc/self/cgroup")  # a kernel may be built without it
    for line in listed.read_text().splitlines() if listed.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for level in (Path(group), *Path(group).parents):
                with suppress(OSError, ValueError):  # no limit here
                    yield int((root / controllers / level.relative_to("/") / name).read_text())


def free_bytes() -> int:
    """How much more this process can take. Linux only."""
    machine, held = _sizes("/proc/meminfo"), _sizes("/proc/self/status").get("RssAnon", 0)
    available = machine.get("MemAvailable", machine["MemTotal"])  # some emulated kernels do not estimate it
    return min([available, *(limit - held for limit in _cgroup_limits())]) + machine.get("SwapFree", 0)


@contextmanager
def within_free_memory() -> Iterator[None]:
    """On Linux, an allocation beyond the memory that is free now fails. Not for CUDA, which reserves vast ranges."""
    if sys.platform != "linux":
        yield
        return
    import resource

    before = resource.getrlimit(resource.RLIMIT_DATA)
    limit = _sizes("/proc/self/status")["VmData"] + free_bytes()
    if before[0] == resource.RLIM_INFINITY or limit < before[0]:
        resource.setrlimit(resource.RLIMIT_DATA, (limit, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)
