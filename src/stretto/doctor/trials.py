"""The doctor's trials: each changes one thing, and takes turns with the unchanged step on the probe."""

import json
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from statistics import median

import torch

from stretto.data.dataset import Dataset
from stretto.doctor.measurements import Change, Trial
from stretto.doctor.probe import Probe
from stretto.errors import InputError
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


@dataclass(frozen=True)
class _Idea:
    change: Change
    fix: str
    config: RunConfig | None = None  # if it needs another model or stepper
    factor: float = 1
    context: Callable[[], AbstractContextManager[object]] = nullcontext


@contextmanager
def quietly() -> Iterator[None]:
    """A variant's notes would read as the user's own run's."""
    logger = logging.getLogger("stretto")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


@contextmanager
def _threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _ideas(assembly: Assembly, probe: Probe, ranks_here: int) -> Iterator[_Idea]:
    """The likeliest gains come first, in case time runs out."""
    config, device = assembly.config, assembly.stepper.device
    settings, abilities = config.train, abilities_of(device)
    in_fp32 = all(choice.precision == "fp32" for choice in assembly.precisions.values())
    if abilities.gpu and abilities.native:
        other = "fp32" if settings.precision == "auto" else "auto"
    else:
        other = "fp32" if not in_fp32 else "bf16" if "bf16" in abilities.native else ""
    if other:
        yield _Idea("precision", f"--precision {other}", config.changed("train", precision=other))

    if settings.reference:
        yield _Idea("path", "Leave out --reference", config.changed("train", reference=False))
    elif abilities.gpu and not (settings.kernels and settings.graphs):
        fix = "--set train.kernels=true --set train.graphs=true"
        yield _Idea("path", fix, config.changed("train", kernels=True, graphs=True))

    clips, plan = len(probe.whole.mels), assembly.training.plan
    factor = 4 if clips <= _FEW_CLIPS else 2
    # Only a recurrence's fixed cost shrinks with the probe's frames. Another model's would be overstated.
    to_scale = probe.true_share == 1 or config.model.reduction_factor() is not None
    if len(plan) >= factor and len(probe.batch.mels) == clips and to_scale:
        size, budget = settings.batch_size * factor, settings.frame_budget * factor
        yield _Idea("batch", f"--batch-size {size}" if size else f"--set train.frame_budget={budget}", factor=factor)

    threads, fair = torch.get_num_threads(), max(usable_cores() // ranks_here, 1)
    if not abilities.gpu and threads != fair and user_set_threads():
        yield _Idea("threads", "Unset OMP_NUM_THREADS", factor=fair / threads, context=partial(_threads, fair))
    elif not abilities.gpu and threads > 1:
        fewer = threads // 2
        yield _Idea("threads", f"Set OMP_NUM_THREADS={fewer}", factor=fewer / threads, context=partial(_threads, fewer))

    if faster := config.model.faster():
        options = " ".join(f"--set model.{key}={json.dumps(value)}" for key, value in faster.items())
        fix = f"{options} (this changes the model, and needs a new run)"
        yield _Idea("r", fix, config.changed("model", **faster))


def _gain(idea: _Idea, stepper: Stepper, probe: Probe, dataset: Dataset) -> float:
    start = Position(0)
    with quietly():
        variant = assemble(idea.config, dataset, ALONE).stepper if idea.config else stepper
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
    for idea in _ideas(assembly, probe, ranks_here):
        if not begin(f"trying {idea.fix.partition(' (')[0]}"):
            untried.append(f"{idea.fix}: no time was left")
            continue
        try:
            gain = _gain(idea, stepper, probe, dataset)
            trials.append(Trial(change=idea.change, fix=idea.fix, gain=gain, factor=idea.factor))
        except (torch.OutOfMemoryError, InputError):
            untried.append(f"{idea.fix}: it does not fit in memory")
    return trials, untried
