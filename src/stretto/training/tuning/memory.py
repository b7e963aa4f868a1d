"""Finding, before step 1, how large a batch the device can hold."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch

from stretto.data.batches import Batch
from stretto.training.step import Stepper

# Held back during a trial, for validation, NCCL, and the gaps in the graphs' pool.
_RESERVE = 0.15
_RESOLUTION = 0.05


def largest_fitting(fits: Callable[[int], bool], first: int, most: int) -> int:
    """The largest size up to `most` that fits, to within 5%, trying `first` first. 0 if none does."""
    fitting, too_large, size = 0, most + 1, min(first, most)
    while too_large - fitting > max(1, _RESOLUTION * fitting):
        if fits(size):
            fitting = size
        else:
            too_large = size
        size = min(2 * size, most) if too_large > most else (fitting + too_large) // 2
    return fitting


@contextmanager
def _reserve(device: torch.device) -> Iterator[None]:
    """A limit on PyTorch's allocator. If that took all, cuFFT, cuDNN or Triton would fail with errors of their own."""
    if device.type != "cuda":
        yield
        return
    before, (free, total) = torch.cuda.get_per_process_memory_fraction(device), torch.cuda.mem_get_info(device)
    held = torch.cuda.memory_reserved(device)
    free = min(free, int(before * total) - held)
    torch.cuda.set_per_process_memory_fraction((held + (1 - _RESERVE) * free) / total, device)
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(before, device)


def can_hold(stepper: Stepper, batches: Sequence[Batch]) -> bool:
    """Whether each of the batches can be trained on, in the run's first phase and in its last."""
    fits = True
    try:
        with _reserve(stepper.device):
            for batch in batches:
                for position in stepper.recipe.first_and_last_phases():
                    stepper.dry_step(batch, position)
    except torch.OutOfMemoryError:
        fits = False
    gc.collect()
    torch.cuda.empty_cache()
    return fits
