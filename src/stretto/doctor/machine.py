"""The environment: versions, cores, and the rates that this machine can reach."""

import os
import platform
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import metadata
from pathlib import Path

import numpy as np
import torch

from stretto.data.cache.locations import cache_path
from stretto.doctor.measurements import Machine
from stretto.ops.common.matmul import linear
from stretto.ranks.cores import usable_cores
from stretto.training.tuning.device import cudnn_version, synchronise
from stretto.training.tuning.precision import DTYPES, abilities_of
from stretto.version import VERSION

_READ_BYTES, _READS = 2**17, 64  # a read is about one clip's mels


def versions(device: torch.device) -> dict[str, str]:
    found = {"stretto": VERSION, "python": platform.python_version(), "torch": torch.__version__}
    found |= {each.name: each.version for each in metadata.distributions(name="triton")}
    if device.type != "cuda":
        onednn = torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled
        return found | {"oneDNN": "on" if onednn else "off"}
    found |= {"CUDA": str(torch.version.cuda), "cuDNN": str(cudnn_version()), "driver": "unknown"}
    with suppress(OSError, subprocess.SubprocessError, IndexError):
        query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
        answer = subprocess.run(query, capture_output=True, text=True, check=True, timeout=10)
        found["driver"] = answer.stdout.split()[0]
    return found


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    name = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())
    return f"{name} ({torch.backends.cpu.get_cpu_capability()})"


def _best_seconds(action: Callable[[], object], device: torch.device, repeats: int = 6) -> float:
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        synchronise(device)
        seconds.append(time.perf_counter() - started)
    return min(seconds)


@torch.no_grad()
def product_rate(device: torch.device, precision: str) -> float:
    """FLOP/s, with whichever of PyTorch's libraries is faster here. A precision that is emulated gives way to fp32."""
    dtype = DTYPES[precision if precision in abilities_of(device).native else "fp32"]
    size = 8192 if device.type == "cuda" else 1536
    a, b = torch.randn(2, size, size, device=device, dtype=dtype)
    return 2 * size**3 / min(_best_seconds(partial(product, a, b), device) for product in (linear, torch.mm))


def copy_rate(device: torch.device) -> float:
    source, target = torch.ones(2, 2**26 if device.type == "cuda" else 2**23, device=device)
    return 2 * source.nbytes / _best_seconds(partial(target.copy_, source), device)


def storage_rate(folder: Path) -> float | None:
    """From a scratch file that is dropped from memory first. None where that is not possible."""
    if not hasattr(os, "posix_fadvise"):
        return None
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(os.urandom(_READ_BYTES * _READS))
            os.fsync(file.fileno())
            for advice in (os.POSIX_FADV_DONTNEED, os.POSIX_FADV_RANDOM):
                os.posix_fadvise(file.fileno(), 0, 0, advice)
            started = time.perf_counter()
            for place in np.random.default_rng(0).permutation(_READS):
                os.pread(file.fileno(), _READ_BYTES, place * _READ_BYTES)
            return _READ_BYTES * _READS / (time.perf_counter() - started)
    except OSError:
        return None


def examine_machine(device: torch.device, precision: str, ranks_here: int) -> Machine:
    return Machine(
        device=device_name(device),
        gpu=device.type == "cuda",
        visible_gpus=torch.cuda.device_count(),
        native_half=sorted(abilities_of(device).native),
        cores=usable_cores(),
        threads=torch.get_num_threads(),
        ranks_here=ranks_here,
        versions=versions(device),
        product_rate=product_rate(device, precision),
        copy_rate=copy_rate(device),
        storage_rate=storage_rate(cache_path("", "").parent),
    )
