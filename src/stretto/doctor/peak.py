"""The memory that training needs: that of a real step on the worst batch, or an estimate if that cannot be taken."""

import os
import sys
from typing import NamedTuple

import torch
from torch import Tensor

from stretto.data.batches import BatchSource
from stretto.doctor.probe import Probe
from stretto.doctor.speed import peak_bytes
from stretto.training.schedule import Position
from stretto.training.step import Stepper
from stretto.training.tuning.device import synchronise

# In seconds.
_LONGEST_STEP, _QUICK_STEP = 240.0, 5.0


class Peak(NamedTuple):
    size: int  # bytes
    estimated: bool


def _saved_bytes(stepper: Stepper, probe: Probe, position: Position) -> int:
    """What a step on the probe saves for its backward passes, besides the weights."""
    weights = {tensor.untyped_storage().data_ptr() for tensor in stepper.recipe.weights().values()}
    sizes: dict[int, int] = {}

    def note(tensor: Tensor) -> Tensor:
        sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        list(stepper.recipe.losses(probe.batch, stepper.recipe.phase(position)))
    return sum(size for address, size in sizes.items() if address not in weights)


def _installed_bytes() -> float:
    return float("inf") if sys.platform == "win32" else os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def measure_peak(stepper: Stepper, source: BatchSource, probe: Probe, position: Position) -> Peak:
    """`position` is in the run's costliest phase. On a GPU, the worst batches are already known to fit."""
    shards = (spec.shards(source.plan.ranks)[0] for spec in source.plan.worst())
    worst = sorted(shards, key=lambda spec: -len(spec.clips) * spec.frames)
    frames, device = len(worst[0].clips) * worst[0].frames, stepper.device
    seconds = probe.time(stepper, position).seconds * frames / probe.whole.mels.shape[:2].numel()
    if device.type == "cpu":
        more = frames / probe.batch.mels.shape[:2].numel() - 1
        least = peak_bytes(device) + round(more * _saved_bytes(stepper, probe, position))
        if seconds > _LONGEST_STEP or least > _installed_bytes():
            return Peak(least, estimated=True)
    for spec in worst if seconds < _QUICK_STEP else worst[:1]:
        stepper.step([source.load(spec)], position)
    synchronise(device)
    return Peak(peak_bytes(device), estimated=False)
