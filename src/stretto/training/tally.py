"""The steps since the last row of metrics."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import torch

from stretto.clock import running_time
from stretto.data.batches import Batch
from stretto.events import Log
from stretto.training import loss_scale
from stretto.training.step import Stepper, StepResult

log = Log(__name__)


class _Step(NamedTuple):
    """As one rank saw it."""

    number: int
    applied: bool
    losses: dict[str, float]
    gradient_norms: dict[str, float]
    loss_scales: dict[str, float]
    clips: list[str]  # only if it was skipped


_Report = tuple[list[_Step], dict[str, float]]  # a rank's steps, and the seconds of its stages


def real_frames(batches: Sequence[Batch]) -> int:
    """Over all ranks."""
    return sum(int(lengths.frames.sum()) for batch in batches for lengths in batch.lengths_by_rank())


def _is_routine_overflow(losses: dict[str, float], scales: dict[str, float]) -> bool:
    """A loss scale finds its level by overflowing now and then, and no clip is to blame."""
    return all(map(math.isfinite, losses.values())) and min(scales.values(), default=0) > loss_scale.SMALLEST


class Tally:
    def __init__(self, stepper: Stepper) -> None:
        self._stepper = stepper
        self.skipped_in_a_row = 0
        self.seconds_by_rank: list[dict[str, float]] = []  # of each stage, in the tally that was closed last
        self.restart()

    def restart(self) -> None:
        self._results: list[tuple[int, list[str], StepResult]] = []
        self._stepper.stopwatch.read()
        self._started = running_time()
        self._frames = self._padded_frames = self._clips = 0

    @property
    def seconds(self) -> float:
        return running_time() - self._started

    def add(self, step: int, batches: Sequence[Batch], result: StepResult) -> None:
        self._results.append((step, [name for batch in batches for name in batch.ids], result))
        shards = [lengths for batch in batches for lengths in batch.lengths_by_rank()]
        self._frames += real_frames(batches)
        self._padded_frames += sum(len(lengths.frames) * lengths.padded_frames for lengths in shards)
        self._clips += sum(len(lengths.frames) for lengths in shards)

    def _read(self) -> list[_Step]:
        """The one wait for the device."""
        tensors = [value for *_, result in self._results for value in (result.applied, *result.values.values())]
        numbers, steps = iter(torch.stack(tensors).tolist()), []
        for number, clips, result in self._results:
            applied = bool(next(numbers))
            groups = (result.losses, result.gradient_norms, result.loss_scales)
            losses, norms, scales = ({name: next(numbers) for name in group} for group in groups)
            steps.append(_Step(number, applied, losses, norms, scales, [] if applied else clips))
        return steps

    def close(self) -> dict[str, float]:
        """Join the ranks' results, report skipped steps, and start afresh. Losses are means."""
        own = self._read(), self._stepper.stopwatch.read()
        steps_by_rank, stages = zip(*self._stepper.ranks.all_gather(own, _Report), strict=True)
        series, skipped = defaultdict(list), 0
        for views in zip(*steps_by_rank, strict=True):
            step = views[0]
            losses = {name: sum(view.losses[name] for view in views) for name in step.losses}
            self.skipped_in_a_row = 0 if step.applied else self.skipped_in_a_row + 1
            skipped += not step.applied
            if step.applied:
                for name, value in (losses | step.gradient_norms).items():
                    series[name].append(value)
            elif not _is_routine_overflow(losses, step.loss_scales):
                suspects = [view for view in views if not math.isfinite(view.losses["loss"])] or views
                clips = ", ".join(dict.fromkeys(clip for view in suspects for clip in view.clips))
                log.warning("Step %d was skipped: its gradient is not finite. Clips: %s", step.number, clips)
        row = {"loss": math.nan} | {name: fmean(values) for name, values in series.items()} | step.loss_scales
        row |= {"frames": self._frames, "padded_frames": self._padded_frames, "clips": self._clips}
        row |= {"steps": len(self._results), "skipped_steps": skipped, "seconds": self.seconds}
        row |= {f"{stage}_seconds": fmean(seconds.get(stage, 0) for seconds in stages) for stage in stages[0]}
        self.seconds_by_rank = list(stages)
        self.restart()
        return row
