"""Choosing and setting up the device."""

import ctypes
import os
import platform

import torch

from stretto.errors import InputError
from stretto.events import Log
from stretto.ranks.cores import usable_cores, user_set_threads
from stretto.ranks.group import ALONE, Ranks

log = Log(__name__)

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def _keep_freed_memory() -> None:
    """Stop glibc handing large blocks back to the kernel: every step would fault the same pages in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)


def gpu_index(name: str, visible: int, ranks: Ranks) -> int:
    """Ranks take the GPUs in order, from the one that `name` gives."""
    # SLURM can show each of a machine's tasks its own GPU alone.
    offset = (
        0 if visible == 1 and "SLURM_LOCALID" in os.environ and "LOCAL_RANK" not in os.environ else ranks.local_rank
    )
    index = (torch.device(name).index or 0 if name != "auto" else 0) + offset
    if index >= visible:
        remedy = "Start fewer ranks" if visible and offset else "Install a CUDA build of PyTorch"
        raise InputError(
            f"train.device = '{name}' needs GPU {index}, but PyTorch sees {visible} GPUs."
            f" {remedy}, or use --set train.device=cpu."
        )
    return index


def require_kernels_for(device: torch.device) -> None:
    """A build of PyTorch can see a card for which it holds no code, as PyPI's does a V100."""
    try:
        torch.ones(1, device=device).add_(1).item()
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[0]
        remedy = "Stop other programs on it"
        if "no kernel image" in cause:
            remedy = "Install a build for this card: PyTorch's cu126 build covers older ones, such as the V100"
        raise InputError(
            f"PyTorch {torch.__version__} cannot run on {device} ({cause}). {remedy}, or use --set train.device=cpu."
        ) from None


def open_device(name: str, ranks: Ranks = ALONE) -> torch.device:
    # Setting the count also pins MKL's, as preparing clips does: a warm cache must give the sums a cold one gives.
    threads = torch.get_num_threads()
    torch.set_num_threads(threads if user_set_threads() else min(threads, usable_cores()))
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        _keep_freed_memory()
        return torch.device("cpu")
    visible = torch.cuda.device_count()
    device = torch.device("cuda", gpu_index(name, visible, ranks))
    torch.cuda.set_device(device)
    require_kernels_for(device)
    if visible > 1 and ranks.world_size == 1 and name == "auto":
        log.info("Using one of %d GPUs. --devices %d uses them all.", visible, visible)
    return device


def hardware(device: torch.device) -> str:
    """What speeds and rounding depend on."""
    if device.type == "cuda":
        name = (
            f"{torch.cuda.get_device_name(device)}, CUDA {torch.version.cuda}, cuDNN {torch.backends.cudnn.version()}"
        )
    else:
        name = f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads"
    return f"{name}, torch {torch.__version__}"


def synchronise(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
