"""Batches that suit a GPU's size and fit in its memory."""

from collections.abc import Sequence
from functools import partial

from stretto.data.batches import BatchSource
from stretto.data.plan import BatchPlan
from stretto.errors import InputError
from stretto.events import Log
from stretto.setup.configure import RunConfig
from stretto.training.step import Stepper
from stretto.training.tuning.memory import can_hold, largest_fitting

log = Log(__name__)

_FIRST_BUDGET_TRIED = 16000
# Estimates: the multiprocessors that a default batch keeps busy, and the scale beyond which updates gain little.
_BUSY_MULTIPROCESSORS, _LARGEST_SCALE = 32, 4
_FEWEST_BATCHES = 20  # in an epoch
_SHARE_BESIDE_GRAPHS = 0.75  # of the batch that would fit without them


def plan_for(config: RunConfig, ranks: int, frames: Sequence[int], tokens: Sequence[int]) -> BatchPlan:
    scale, budget = config.train.batch_scale or 1, config.train.frame_budget or _FIRST_BUDGET_TRIED
    return BatchPlan(frames, tokens, scale * config.train.batch_size, scale * budget, config.data, ranks)


def _fits(config: RunConfig, stepper: Stepper, source: BatchSource, with_graphs: bool = True) -> bool:
    source.replan(partial(plan_for, config, stepper.ranks.world_size))
    # A step's last batch has graphs of its own.
    graphs = min(config.train.accumulate, 2) if with_graphs and stepper.graphs is not None else 0
    return all(stepper.ranks.all_gather(can_hold(stepper, source, graphs)))


def suit_to_gpu(config: RunConfig, stepper: Stepper, source: BatchSource, multiprocessors: int) -> RunConfig:
    """Choose `train.batch_scale` if it is 0, and offer to if it is 1. Call `fit_to_memory` next."""
    smallest = min(stepper.ranks.all_gather(multiprocessors))
    scale = max(min(smallest // _BUSY_MULTIPROCESSORS, len(source.plan) // _FEWEST_BATCHES, _LARGEST_SCALE), 1)
    if config.train.batch_scale == 1 and scale > 1 and config.train.frame_budget and not config.train.batch_size:
        log.info("This GPU may be faster with up to %d times the batch: try --set train.batch_scale=0.", scale)
    if config.train.batch_scale:
        return config
    while scale > 1 and not _fits(config.changed("train", batch_scale=scale), stepper, source):
        scale -= 1
    log.info("train.batch_scale is %d, so the learning rates are %.2f times as high.", scale, scale**0.5)
    stepper.batch_scale = scale
    return config.changed("train", batch_scale=scale)


def fit_to_memory(config: RunConfig, stepper: Stepper, source: BatchSource) -> RunConfig:
    """Shrink the frame budget until the worst batch fits or, if it is 0, find the largest. A batch size is kept.

    The graphs are given up first, if that saves the batch or much of it.
    """
    ranks, settings = stepper.ranks, config.train
    key = "batch_size" if settings.batch_size else "frame_budget"

    wanted = getattr(settings, key)
    most = wanted or source.plan.clips * max(spec.frames for spec in source.plan.worst()) // ranks.world_size

    def largest(with_graphs: bool) -> int:
        def fits(size: int) -> bool:
            return _fits(config.changed("train", **{key: size}), stepper, source, with_graphs)

        return largest_fitting(fits, wanted or _FIRST_BUDGET_TRIED, most)

    found = largest(with_graphs=True)
    if (not wanted or found < wanted) and any(ranks.all_gather(stepper.graphs is not None)):
        without = largest(with_graphs=False)
        if without and (without == wanted or found < _SHARE_BESIDE_GRAPHS * without):
            log.info("CUDA graphs would take memory that the batches need, so training goes without them.")
            stepper.drop_graphs()
            found = without
    if not found:
        raise InputError(
            f"{stepper.device} cannot hold even one clip of this dataset's longest. Free its memory, skip long clips"
            " with data.max_seconds, or choose a smaller --size."
        )
    if settings.batch_size and found < wanted:
        raise InputError(
            f"--batch-size {wanted}: the longest clips do not fit in {stepper.device}'s memory. Use --batch-size"
            f" {found}, with --set train.accumulate={-(-wanted // found)} to keep as many clips in a step."
        )
    if found < wanted:
        log.warning("%d frames a batch do not fit in memory, so train.frame_budget is now %d.", wanted, found)
    elif not wanted:
        log.info("Up to %d frames a batch fit in memory.", found)
    config = config.changed("train", **{key: found})
    source.replan(partial(plan_for, config, ranks.world_size))
    return config
