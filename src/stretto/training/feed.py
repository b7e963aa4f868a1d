"""This rank's batches, loaded ahead and put on its device."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from stretto.data.batches import Batch, BatchSource
from stretto.data.plan import BatchSpec
from stretto.data.prefetch import prefetch
from stretto.events import in_this_job
from stretto.training.settings import TrainSettings

_STEPS_AHEAD = 3


def _pinned(tensor: Tensor) -> Tensor:
    pinned = torch.empty_like(tensor, pin_memory=True)
    np.copyto(pinned.numpy(), tensor.numpy())  # torch's copy would start a thread pool in the loader
    return pinned


class Uploader:
    """Copies on a side stream, so that a batch travels while the GPU still works on the step before."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._stream = device, torch.cuda.Stream(device) if device.type == "cuda" else None

    def stage(self, batch: Batch) -> Batch:
        """The part that a loader's thread does."""
        if self._stream is None:
            return batch
        with torch.cuda.device(self._device):
            return batch.map(_pinned)

    def upload(self, batch: Batch) -> Batch:
        if self._stream is None:
            return batch
        with torch.cuda.stream(self._stream):
            moved = batch.map(lambda tensor: tensor.to(self._device, non_blocking=True))
        computing = torch.cuda.current_stream(self._device)
        computing.wait_stream(self._stream)
        for tensor in moved.tensors.values():
            tensor.record_stream(computing)
        return moved


@contextmanager
def feeding(
    source: BatchSource, settings: TrainSettings, first_batch: int, rank: int, device: torch.device
) -> Iterator[Iterator[list[Batch]]]:
    """An endless iterator over each step's batches."""
    uploader = Uploader(device)

    def load(spec: BatchSpec) -> Batch:
        return uploader.stage(source.load_shard(spec, rank))

    loaders = ThreadPoolExecutor(settings.loaders, initializer=in_this_job())
    depth = max(_STEPS_AHEAD * settings.accumulate, 2 * settings.loaders)
    stream = map(uploader.upload, prefetch(loaders, load, source.plan.stream(settings.seed, first_batch), depth))
    try:
        yield iter(lambda: list(islice(stream, settings.accumulate)), None)
    finally:
        loaders.shutdown(cancel_futures=True)
