"""Taking the doctor's measurements, in order and within its time."""

import socket
import time
from bisect import bisect_left
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from stretto.data.dataset import Dataset
from stretto.doctor.load import LoadMeter
from stretto.doctor.machine import examine_machine, product_rate
from stretto.doctor.measurements import Change, Examination, Pace, Profile, Setup, Trial
from stretto.doctor.peak import measure_peak
from stretto.doctor.probe import Probe, find_probe
from stretto.doctor.profile import profile_step
from stretto.doctor.speed import peak_bytes, time_steps
from stretto.doctor.trials import run_trials
from stretto.events import progress, quietly
from stretto.ops.common.mixed_precision import tf32
from stretto.ranks.group import ALONE, Ranks
from stretto.ranks.launcher import launch
from stretto.ranks.place import place_from
from stretto.runs.checkpoints import RunState
from stretto.setup.assemble import Assembly, assemble
from stretto.setup.configure import RunConfig
from stretto.setup.start import cover_alphabet, load_on_every_rank
from stretto.training.budget import Budget
from stretto.training.schedule import Position
from stretto.training.step import Stepper

# In seconds.
_PACE, _PACE_TRIAL = 15.0, 5.0
_SLOWEST_STEP_TIMED = 40.0
_LAST_TRIAL_BEGINS = {"cpu": 80.0, "cuda": 240.0}  # on a GPU a variant may need compiling and checking
_WORTH_A_TRIAL = 0.1  # of a step


@dataclass(frozen=True)
class Case:
    dataset: Path
    config: RunConfig
    probe_share: float | None
    trace: Path | None


def _assemble(case: Case, ranks: Ranks) -> tuple[Assembly, Dataset]:
    dataset = load_on_every_rank(case.config, case.dataset, ranks)
    return assemble(cover_alphabet(case.config, dataset, resuming=False), dataset, ranks), dataset


def _pace_on(case: Case, ranks: Ranks) -> Pace:
    with quietly(), tf32(True):
        assembly = _assemble(case, ranks)[0]
        return time_steps(assembly.stepper, assembly.training, assembly.config.train, _PACE_TRIAL)


class _Examiner:
    """The pace is taken on all ranks together. Then rank 0 alone looks closer, while the others wait."""

    def __init__(self, case: Case, ranks: Ranks, assembly: Assembly, dataset: Dataset) -> None:
        self.case, self.ranks, self.assembly, self.dataset = case, ranks, assembly, dataset
        self.settings, self.device = assembly.config.train, assembly.stepper.device
        self.ranks_here = ranks.all_gather(socket.gethostname()).count(socket.gethostname())
        self._started, self._load = time.perf_counter(), LoadMeter()
        if self.device.type == "cuda":  # the search for a batch that fits may have taken more than training will
            torch.cuda.reset_peak_memory_stats(self.device)
        self.alone = assembly.stepper if ranks.world_size == 1 else self._stepper(assembly.config, ALONE)

    def _stepper(self, config: RunConfig, ranks: Ranks) -> Stepper:
        stepper = self.assembly.stepper
        return Stepper(stepper.recipe, config.train, self.device, stepper.execution, ranks)

    def begin(self, task: str) -> bool:
        spent = (time.perf_counter() - self._started) / _LAST_TRIAL_BEGINS[self.device.type]
        progress(task, min(0.9 * spent, 0.99))
        return spent < 1

    def _pace(self, probe: Probe) -> Pace:
        show = partial(self.begin, "timing real steps")
        show()
        timing = probe.time(self.alone, Position(0))
        seconds = self.ranks.all_reduce_max([timing.seconds * self.settings.accumulate])[0]
        if seconds <= _SLOWEST_STEP_TIMED:
            return time_steps(self.assembly.stepper, self.assembly.training, self.settings, _PACE, show)
        plan = self.assembly.training.plan
        return Pace(
            steps=0,
            frames_per_second=plan.real_frames / len(plan) * self.settings.accumulate / seconds,
            step_seconds=seconds,
            stages_by_rank=self.ranks.all_gather(timing.stages),
            peak_bytes=peak_bytes(self.device),
        )

    def _joint_trials(self, pace: Pace) -> list[Trial]:
        """Those that need the loaders or the other ranks."""
        config, trials = self.assembly.config, []
        data, talk = self.ranks.broadcast((pace.share("data"), pace.share("communication")))
        ideas: list[tuple[Change, Any]] = []
        if data >= _WORTH_A_TRIAL:
            ideas.append(("loaders", min(4 * self.settings.loaders, 64)))
        if talk >= _WORTH_A_TRIAL and self.settings.exchange == "fp32":
            ideas.append(("exchange", "bf16"))
        for key, value in ideas:
            self.begin(f"trying train.{key}={value}")
            variant = config.changed("train", **{key: value})
            tried = time_steps(self._stepper(variant, self.ranks), self.assembly.training, variant.train, _PACE_TRIAL)
            gain = tried.frames_per_second / pace.frames_per_second
            trials.append(Trial(change=key, fix=f"--set train.{key}={value}", gain=gain))
        return trials

    def _device_trial(self, pace: Pace, devices: int) -> Trial:
        """On one device it keeps this rank's threads, so that it tells the scaling efficiency."""
        if devices == 1:
            tried = _pace_on(self.case, ALONE)
        else:
            tried = launch(devices, partial(_pace_on, Case(self.case.dataset, self.assembly.config, None, None)))
        gain = tried.frames_per_second / pace.frames_per_second
        return Trial(change="devices", fix=f"--devices {devices}", gain=gain, factor=devices / self.ranks.world_size)

    def _phases(self) -> tuple[list[int], int]:
        """The step at which each phase of a new run begins, and the run's steps (0 under a limit in minutes)."""
        recipe = self.alone.recipe
        steps = Budget(
            self.settings, RunState(batches_per_epoch=len(self.assembly.training.plan), data_fingerprint="", config={})
        ).steps
        starts, horizon = [0], range(steps or 10**9)
        while True:
            phase = recipe.phase(Position(starts[-1]))
            following = bisect_left(horizon, True, starts[-1], key=lambda step: recipe.phase(Position(step)) != phase)
            if following == len(horizon):
                return starts, steps
            starts.append(following)

    def _with_peak(self, pace: Pace, probe: Probe) -> Pace:
        """Before the profiler or a variant can raise the peak. Its one long step takes no time from the trials."""
        self.begin("measuring the worst batch's memory")
        started = time.perf_counter()
        peak = measure_peak(self.alone, self.assembly.training, probe, Position(self._phases()[0][-1]))
        self._started += time.perf_counter() - started
        return pace.model_copy(update={"peak_bytes": max(peak.size, pace.peak_bytes), "peak_estimated": peak.estimated})

    def _profiles(self, probe: Probe, pace: Pace) -> tuple[list[Profile], float]:
        """And the seconds that a whole run takes."""
        (starts, steps), seconds, profiles = self._phases(), [], list[Profile]()
        for start in reversed(starts):  # so that the trials find the first phase warm
            position = Position(start)
            if len(starts) > 1:
                probe.warm_up(self.alone, position)
            timings = [probe.time(self.alone, position).seconds]
            while len(timings) < 5 and sum(timings) * probe.true_share < 1:
                timings.append(probe.time(self.alone, position).seconds)
            seconds.append(min(timings))
            if start == 0 or (start == starts[-1] and len(self.alone.recipe.parts) > 1):
                profiles.insert(
                    0, profile_step(self.alone, probe, position, seconds[-1], None if profiles else self.case.trace)
                )
        extra = [(each - seconds[-1]) / seconds[-1] for each in reversed(seconds)]
        computing = pace.step_seconds - pace.stage("data") - pace.stage("communication")
        if probe.true_share < 1:  # scaling a probe up counts its fixed costs too often, and whole steps are known
            scale = min(computing / self.settings.accumulate / seconds[-1], 1)
            profiles = [each.model_copy(update={"seconds": each.seconds * scale}) for each in profiles]
        lengths = [end - start for start, end in zip(starts, [*starts[1:], steps], strict=True)]
        whole_run = sum(n * (pace.step_seconds + more * computing) for n, more in zip(lengths, extra, strict=True))
        return profiles, whole_run if steps else 60 * self.settings.minutes

    def examine(self) -> Examination | None:
        """None on all ranks but the first."""
        assembly, plan = self.assembly, self.assembly.training.plan
        self.begin("warming up")
        hop, r = assembly.config.audio.hop_length, assembly.config.model.frames_per_step()
        probe = find_probe(self.alone, assembly.training, hop, r, self.case.probe_share)
        pace = self._pace(probe)
        trials = self._joint_trials(pace)
        if assembly.stepper.graphs is not None:
            assembly.stepper.graphs.release()
            assembly.stepper.graphs.expected = tuple  # from here on, only a few shapes run
        spent = self.ranks.all_gather((socket.gethostname(), self._load.own_seconds()))
        if not self.ranks.leads:
            return None
        pace = self._with_peak(pace, probe)
        self.begin("profiling a step")
        precision = assembly.precisions["model"].precision
        machine = examine_machine(self.device, precision, self.ranks_here)
        profiles, run_seconds = self._profiles(probe, pace)
        more, untried = run_trials(assembly, self.alone, probe, self.dataset, self.ranks_here, self.begin)
        most = machine.visible_gpus if machine.gpu else min(machine.threads, machine.cores, 4)
        devices = 1 if self.ranks.world_size > 1 else most
        if devices != self.ranks.world_size and (devices == 1 or place_from() is None):
            if pace.step_seconds < _PACE_TRIAL / 2 and self.begin(f"trying --devices {devices}"):
                more.append(self._device_trial(pace, devices))
            else:
                untried.append(f"--devices {devices}: steps this long need more time")
        rate = max(machine.product_rate, product_rate(self.device, precision))  # the first may have met a busy moment
        ours = self._load.own_seconds() + sum(seconds for host, seconds in spent[1:] if host == socket.gethostname())
        threads = 1 + self.settings.loaders if machine.gpu else machine.threads
        contested = self._load.contested_cores(ours, threads * self.ranks_here)
        setup = Setup(
            family=assembly.config.family,
            size=assembly.config.size,
            path=str(assembly.stepper.execution.path),
            precisions={name: choice.precision for name, choice in assembly.precisions.items()},
            ranks=self.ranks.world_size,
            clips=plan.clips / len(plan) * self.settings.accumulate,
            padding=plan.padding,
            epoch_frames=plan.real_frames,
        )
        progress("done", 1)
        return Examination(
            machine=machine.model_copy(update={"product_rate": rate, "contested_cores": contested}),
            setup=setup,
            pace=pace,
            probe_share=probe.true_share,
            transfer_seconds=probe.transfer_seconds(self.device),
            profiles=profiles,
            run_seconds=run_seconds,
            trials=trials + more,
            untried=untried,
        )


def examine(case: Case, ranks: Ranks) -> Examination:
    with tf32(True):
        assembly, dataset = _assemble(case, ranks)
        return ranks.broadcast(_Examiner(case, ranks, assembly, dataset).examine(), Examination)
