"""The doctor's trials: each changes one thing, and takes turns with the unchanged step on the probe."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any

import torch

from stretto.data.dataset import Dataset
from stretto.doctor.measurements import Change, Trial
from stretto.doctor.probe import Probe
from stretto.errors import InputError
from stretto.events import quietly
from stretto.ranks.cores import usable_cores, user_set_threads
from stretto.ranks.group import ALONE
from stretto.setup.assemble import Assembly, assemble
from stretto.setup.configure import RunConfig
from stretto.training.schedule import Position
from stretto.training.step import Stepper
from stretto.training.tuning.precision import abilities_of

_TRIAL_SECONDS = 3.5
_MOST_TURNS = 20
_FEW_CLIPS = 4
_ALWAYS_TRIED = 2  # of the likeliest gains, even if time has run out


@dataclass(frozen=True)
class _Idea:
    change: Change
    fix: str
    likely_gain: float  # a guess, which only sets the order of the trials
    config: RunConfig | None = None  # if it needs another model or stepper
    factor: float = 1
    context: Callable[[], AbstractContextManager[object]] = nullcontext


@contextmanager
def _threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _options(table: str, settings: Mapping[str, Any]) -> str:
    return " ".join(f"--set {table}.{key}={json.dumps(value)}" for key, value in settings.items())


def _ideas(assembly: Assembly, probe: Probe, ranks_here: int) -> Iterator[_Idea]:
    config, device = assembly.config, assembly.stepper.device
    settings, abilities = config.train, abilities_of(device)
    in_fp32 = all(choice.precision == "fp32" for choice in assembly.precisions.values())
    if abilities.gpu and abilities.native:
        other = "fp32" if settings.precision == "auto" else "auto"
    else:
        other = "fp32" if not in_fp32 else "bf16" if "bf16" in abilities.native else ""
    if other:
        emulated = any(choice.precision not in {"fp32", *abilities.native} for choice in assembly.precisions.values())
        likely = 10 if emulated else 1 if other == "fp32" else 1.5
        yield _Idea("precision", f"--precision {other}", likely, config.changed("train", precision=other))

    if settings.reference:
        yield _Idea("path", "Leave out --reference", 2.5, config.changed("train", reference=False))
    elif abilities.gpu and not (settings.kernels and settings.graphs):
        fix = "--set train.kernels=true --set train.graphs=true"
        yield _Idea("path", fix, 3, config.changed("train", kernels=True, graphs=True))

    clips, plan = len(probe.whole.mels), assembly.training.plan
    factor = 4 if clips <= _FEW_CLIPS else 2
    # Only a recurrence's fixed cost shrinks with the probe's frames. Another model's would be overstated.
    to_scale = probe.true_share == 1 or config.model.frames_per_step() is not None
    if len(plan) >= factor and len(probe.batch.mels) == clips and to_scale:
        size, budget = settings.batch_size * factor, settings.frame_budget * factor
        fix = f"--batch-size {size}" if size else f"--set train.frame_budget={budget}"
        yield _Idea("batch", fix, 3 if clips <= _FEW_CLIPS else 1.5 if abilities.gpu else 1.2, factor=factor)

    threads, fair = torch.get_num_threads(), max(usable_cores() // ranks_here, 1)
    if not abilities.gpu and threads != fair and user_set_threads():
        likely = max(fair / threads, threads / fair) ** 0.7
        yield _Idea("threads", "Unset OMP_NUM_THREADS", likely, factor=fair / threads, context=partial(_threads, fair))
    elif not abilities.gpu and threads > 1:
        fewer = threads // 2
        yield _Idea(
            "threads", f"Set OMP_NUM_THREADS={fewer}", 1, factor=fewer / threads, context=partial(_threads, fewer)
        )

    if faster := config.model.faster():
        fix = f"{_options('model', faster)} (this changes the model, and needs a new run)"
        yield _Idea("r", fix, 1.8, config.changed("model", **faster))

    if faster := settings.faster():
        likely = 1 if abilities.gpu else 1 / (1 - plan.padding)  # a graph computes on padding either way
        yield _Idea("masking", _options("train", faster), likely, config.changed("train", **faster))


def _gain(idea: _Idea, stepper: Stepper, probe: Probe, dataset: Dataset) -> float:
    start = Position(0)
    with quietly():
        variant = assemble(idea.config, dataset, ALONE).stepper if idea.config else stepper
    if variant.graphs is not None:
        variant.graphs.expected = tuple  # only the probe's shape runs
    factor = int(idea.factor) if idea.change == "batch" else 1
    larger, gains = probe.times(factor), list[float]()
    with idea.context():
        larger.warm_up(variant, start)
    started = time.perf_counter()
    while len(gains) < _MOST_TURNS:
        usual = probe.time(stepper, start).seconds
        with idea.context():
            gains.append(factor * usual / larger.time(variant, start).seconds)
        # One turn can mislead on a busy machine, so there are three unless they are slow.
        if time.perf_counter() - started >= _TRIAL_SECONDS * (1 if len(gains) >= 3 else 2):
            break
    return median(gains)


def run_trials(
    assembly: Assembly,
    stepper: Stepper,
    probe: Probe,
    dataset: Dataset,
    ranks_here: int,
    begin: Callable[[str], bool],
) -> tuple[list[Trial], list[str]]:
    """Those that were made, and why the others were not. `begin` announces one, and says whether time is left."""
    trials, untried = [], []
    for place, idea in enumerate(sorted(_ideas(assembly, probe, ranks_here), key=lambda idea: -idea.likely_gain)):
        if not begin(f"trying {idea.fix.partition(' (')[0]}") and place >= _ALWAYS_TRIED:
            untried.append(f"{idea.fix}: no time was left")
            continue
        try:
            gain = _gain(idea, stepper, probe, dataset)
            trials.append(
                Trial(change=idea.change, fix=idea.fix, gain=gain, factor=idea.factor, share=probe.true_share)
            )
        except (torch.OutOfMemoryError, InputError):
            untried.append(f"{idea.fix}: it does not fit in memory")
    return trials, untried
