"""Timing real steps, fed as the loop feeds them."""

import sys
from collections.abc import Callable

import torch

from stretto.data.batches import BatchSource
from stretto.doctor.measurements import Pace
from stretto.training.feed import feeding
from stretto.training.schedule import Position
from stretto.training.settings import TrainSettings
from stretto.training.step import Stepper
from stretto.training.tally import Tally
from stretto.training.tuning.memory import one_of_each_shape

# Past RAdam's first updates, after which the graphs are captured anew.
STEPS_BEFORE_GRAPHS_SETTLE = 10
_LONGEST_WARM_UP = 30.0  # seconds
_FEW_STEPS = 3


def peak_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved(device)
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _capture_every_shape(stepper: Stepper, source: BatchSource, settings: TrainSettings) -> None:
    for spec in [*source.plan.worst()[-1:] * STEPS_BEFORE_GRAPHS_SETTLE, *one_of_each_shape(source.plan)]:
        stepper.step([source.load_shard(spec, stepper.ranks.rank)] * settings.accumulate, Position(0))


def time_steps(
    stepper: Stepper,
    source: BatchSource,
    settings: TrainSettings,
    seconds: float,
    on_step: Callable[[], object] = lambda: None,
) -> Pace:
    """For about this long, on every rank, or up to twice as long if the steps are few.

    The first step is a warm-up, unless it is too long to repeat: touching its memory for the first time can add half.
    """
    ranks = stepper.ranks
    if stepper.graphs is not None:
        _capture_every_shape(stepper, source, settings)
    tally, warm, taken = Tally(stepper), False, 0
    with feeding(source, settings, 0, ranks.rank, stepper.device) as feed:
        while True:
            with stepper.stopwatch.span("data"):
                batches = next(feed)
            result = stepper.step(batches, Position(0))
            taken += 1
            tally.add(taken, batches, result)
            if taken % settings.log_every == 0 or not warm:
                result.applied.item()  # the loop waits for the device as often
            (elapsed,) = ranks.all_reduce_max([tally.seconds])
            if not warm and elapsed < _LONGEST_WARM_UP:
                tally.restart()
                taken = 0
            elif elapsed * (1 + 0.5 / taken) >= seconds * (2 if taken < _FEW_STEPS else 1):
                break
            warm = True
            on_step()
        row = tally.close()
    return Pace(
        steps=taken,
        frames_per_second=row["frames"] / row["seconds"],
        step_seconds=row["seconds"] / taken,
        stages_by_rank=[{name: total / taken for name, total in each.items()} for each in tally.seconds_by_rank],
        peak_bytes=max(ranks.all_gather(peak_bytes(stepper.device))),
    )
