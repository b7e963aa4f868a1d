"""The probe: a typical batch, cut down until a step on it is quick, so that many things can be tried."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch

from stretto.data.batches import Batch, BatchSource
from stretto.doctor.speed import STEPS_BEFORE_GRAPHS_SETTLE
from stretto.training.feed import Uploader
from stretto.training.schedule import Position
from stretto.training.step import Stepper
from stretto.training.tuning.device import synchronise

_LEAST_FRAMES = 32
_SHARES = (1 / 256, 1 / 64, 1 / 16, 1 / 4)
_MOST_DECODER_STEPS = 150  # reading a profile takes several times as long as the step
_QUICK_SECONDS = 3.0


class Timing(NamedTuple):
    seconds: float
    stages: dict[str, float]


@dataclass(frozen=True)
class Probe:
    whole: Batch
    share: float  # asked for; the batch cannot always be cut that far
    segments: bool  # then it loses clips instead of frames
    hop: int

    @property
    def batch(self) -> Batch:
        whole = self.whole
        clips, frames = whole.mels.shape[:2]
        kept = frames if self.segments else min(max(round(self.share * frames), _LEAST_FRAMES), frames)
        rows, ratio = min(max(round(self.share * clips * frames / kept), 1), clips), kept / frames
        tokens = math.ceil(whole.tokens.shape[1] * ratio)
        samples = whole.waveforms.shape[1]
        if samples and not len(whole.tracks):  # beside tracks, the loader has cut the waveforms already
            samples -= (frames - kept) * self.hop
        frame_counts = (whole.frame_counts * ratio).round().long().clamp(min(kept, 4), kept)
        token_counts = (whole.token_counts * ratio).long().clamp(min=min(tokens, 1))
        cut = replace(
            whole,
            ids=whole.ids[:rows],
            real_frames=int(frame_counts[:rows].sum()),
            tokens=whole.tokens[:, :tokens],
            token_counts=token_counts,
            mels=whole.mels[:, :kept],
            frame_counts=frame_counts,
            waveforms=whole.waveforms[:, :samples],
            shards=(),
            tracks=whole.tracks[:, :kept] if len(whole.tracks) else whole.tracks,
        )
        return cut.map(lambda tensor: tensor[:rows].contiguous())

    @property
    def true_share(self) -> float:
        return self.batch.mels.numel() / self.whole.mels.numel()

    def times(self, factor: int) -> "Probe":
        """With this many times the clips."""
        whole = replace(self.whole, shards=()).map(lambda tensor: torch.cat([tensor] * factor))
        return replace(self, whole=whole)

    def warm_up(self, stepper: Stepper, position: Position) -> None:
        for _ in range(1 if stepper.graphs is None else STEPS_BEFORE_GRAPHS_SETTLE):
            stepper.step([self.batch], position)

    def time(self, stepper: Stepper, position: Position) -> Timing:
        """One step, scaled up to the whole batch. The optimiser's time does not grow with it."""
        batch, share = self.batch.to(stepper.device), self.true_share
        synchronise(stepper.device)
        stepper.stopwatch.read()
        started = time.perf_counter()
        stepper.step([batch], position)
        synchronise(stepper.device)
        seconds, stages = time.perf_counter() - started, stepper.stopwatch.read()
        scaled = {name: spent if name.endswith("update") else spent / share for name, spent in stages.items()}
        return Timing(seconds + sum(scaled.values()) - sum(stages.values()), scaled)

    def transfer_seconds(self, device: torch.device) -> float:
        uploader = Uploader(device)
        staged = uploader.stage(self.whole)
        uploader.upload(staged)
        synchronise(device)
        started = time.perf_counter()
        uploader.upload(staged)
        synchronise(device)
        return time.perf_counter() - started if device.type == "cuda" else 0.0


def _pass_seconds(probe: Probe, stepper: Stepper) -> float:
    """One step without its update."""
    started = time.perf_counter()
    probe.warm_up(stepper, Position(0))
    return time.perf_counter() - started - stepper.stopwatch.read().get("update", 0)


def grow(shares: list[float], seconds_at: Callable[[float], float]) -> float:
    """The first share whose successor, four times as large, would be slow. A sliver is nearly all fixed cost."""
    too_long = _QUICK_SECONDS
    for share in shares:
        seconds = seconds_at(share)
        if too_long < seconds < 4 * _QUICK_SECONDS:  # it may only have been cold
            seconds = seconds_at(share)
        if seconds > too_long:
            break
        too_long = min(seconds + _QUICK_SECONDS / 4, _QUICK_SECONDS)
    return share


def typical_batch(source: BatchSource) -> Batch:
    specs = sorted(source.plan.epoch(0, 0), key=lambda spec: spec.frames)
    return source.load(specs[len(specs) // 2].shards(source.plan.ranks)[0])


def find_probe(stepper: Stepper, source: BatchSource, hop: int, r: int | None, share: float | None) -> Probe:
    """Grow from a sliver, since one whole step can take a quarter of an hour in a precision that is emulated.

    `r` is a recurrent decoder's reduction factor. A `share` repeats an earlier probe.
    """
    whole = typical_batch(source)
    probe = Probe(whole, share or 1, bool(stepper.recipe.segment_frames), hop)
    if share is None and stepper.device.type == "cpu":
        most = min(_MOST_DECODER_STEPS * r / whole.mels.shape[1], 1) if r else 1
        shares = [*(less for less in _SHARES if less < most), most]
        probe = replace(probe, share=grow(shares, lambda each: _pass_seconds(replace(probe, share=each), stepper)))
    else:
        probe.warm_up(stepper, Position(0))
    return probe
