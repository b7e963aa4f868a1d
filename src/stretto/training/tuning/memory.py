"""Finding, before step 1, how large a batch the device can hold."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch

from stretto.data.batches import Batch, BatchSource
from stretto.data.plan import BatchPlan, BatchSpec
from stretto.ops.common.audit import Audit
from stretto.training.step import Stepper

# Held back during a trial, for validation, NCCL, and the gaps in the graphs' pool.
_RESERVE = 0.15
_RESOLUTION = 0.05
_BYTES_A_GRAPH_NODE = 10_000  # an estimate of what the driver keeps, outside PyTorch's allocator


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
def _reserve(device: torch.device, for_graphs: int) -> Iterator[None]:
    """A limit on PyTorch's allocator. If that took all, cuFFT, cuDNN or Triton would fail with errors of their own."""
    if device.type != "cuda":
        yield
        return
    before, (free, total) = torch.cuda.get_per_process_memory_fraction(device), torch.cuda.mem_get_info(device)
    held = torch.cuda.memory_reserved(device)
    free = min(free, int(before * total) - held)
    torch.cuda.set_per_process_memory_fraction((held + max((1 - _RESERVE) * free - for_graphs, 0)) / total, device)
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(before, device)


def one_of_each_shape(plan: BatchPlan) -> list[BatchSpec]:
    return list({(len(spec.clips), spec.frames, spec.tokens): spec for spec in plan.epoch(0, 0)}.values())


def expect_shapes(stepper: Stepper, source: BatchSource) -> None:
    """Have the graphs warm up on every shape of the source's plan before they capture any."""

    def batches() -> Iterator[Batch]:
        for spec in one_of_each_shape(source.plan):
            yield source.load_shard(spec, stepper.ranks.rank).to(stepper.device)

    if stepper.graphs is not None:
        stepper.graphs.expected = batches


def _launches(stepper: Stepper, batch: Batch) -> int:
    """In the phase that has most. A batch's clips do not change them, so one is enough."""
    counts, clip = [], replace(batch.map(lambda tensor: tensor[:1]), shards=())
    clip = replace(clip, shards=clip.lengths_by_rank() * stepper.ranks.world_size)
    for position in stepper.recipe.first_and_last_phases():
        with Audit() as audit:
            stepper.dry_step(clip, position)
        counts.append(audit.launches)
    return max(counts)


def graph_bytes(stepper: Stepper, source: BatchSource, graphs_a_shape: int) -> int:
    """For the plan's shapes, each at its own length. A loop's launches grow evenly with its frames."""
    shapes = sorted(one_of_each_shape(source.plan), key=lambda spec: spec.frames)
    ends = {spec.frames: spec for spec in (shapes[0], shapes[-1])}
    counted = [_launches(stepper, source.load_shard(spec, 0)) for spec in ends.values()]
    launches = np.interp([spec.frames for spec in shapes], list(ends), counted).sum()
    return round(_BYTES_A_GRAPH_NODE * launches * graphs_a_shape)


def can_hold(stepper: Stepper, source: BatchSource, graphs_a_shape: int) -> bool:
    """Whether the plan's worst batches can be trained on, in the run's first phase and in its last, beside graphs."""
    longest = max(one_of_each_shape(source.plan), key=lambda spec: spec.frames)
    fits, batches = True, [source.load_shard(spec, 0) for spec in (*source.plan.worst(), longest)]
    try:
        with _reserve(stepper.device, graphs_a_shape and graph_bytes(stepper, source, graphs_a_shape)):
            for batch in batches:
                for position in stepper.recipe.first_and_last_phases():
                    stepper.dry_step(batch, position)
    except torch.OutOfMemoryError:
        fits = False
    if not fits:
        gc.collect()  # the failed step's frames hold its tensors
    torch.cuda.empty_cache()
    return fits
