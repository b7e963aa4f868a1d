"""Starting or resuming a run."""

import logging
import shlex
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from stretto.data.dataset import Dataset, Example
from stretto.display import printable
from stretto.errors import InputError, StrettoError
from stretto.files import StrPath
from stretto.ops.common.mixed_precision import tf32
from stretto.ranks.group import Ranks
from stretto.ranks.launcher import on_ranks
from stretto.report.context import RunContext
from stretto.report.monitor import Monitor
from stretto.report.warning_log import collecting_warnings
from stretto.runs.checkpoints import RunState
from stretto.runs.config_file import write_config
from stretto.runs.folder import RunFolder
from stretto.runs.held_out import HeldOutClip, write_held_out
from stretto.setup.assemble import Assembly, assemble, describe
from stretto.setup.configure import RunConfig, Source, resolve, user_sources
from stretto.setup.start import configure_run, cover_alphabet, load_on_every_rank, starting_weights
from stretto.setup.teacher import teach
from stretto.training.budget import count_in_epochs_of
from stretto.training.host_memory import is_out_of_memory, within_free_memory
from stretto.training.loop import Loop
from stretto.voice.loading import open_run

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainResult:
    run: Path
    model: str
    step: int  # total optimiser steps
    seconds: float  # total training time


@dataclass(frozen=True)
class _Request:
    dataset: Path
    out: Path
    given: list[Source]
    init: Path | None
    teacher: Path | None
    progress: bool


def _context(request: _Request, run: RunFolder, dataset: Dataset, assembly: Assembly, said: list[str]) -> RunContext:
    kept, held_out = dataset.split(assembly.config.data)
    devices = ["--devices", str(assembly.training.plan.ranks)] if assembly.training.plan.ranks > 1 else []
    return RunContext(
        name=run.path.resolve().name,
        description=said,
        doctor_command=shlex.join(["stretto", "doctor", str(request.dataset), "--config", str(run.config), *devices]),
        settings=assembly.config.train,
        stepper=assembly.stepper,
        dataset=dataset,
        source=assembly.validation or assembly.training,
        shown=held_out or kept,
        held_out=bool(held_out),
    )


def _held_out_clip(example: Example, dataset: Dataset) -> HeldOutClip:
    speaker = example.speaker if dataset.speakers else ""
    return HeldOutClip(id=example.id, text=example.text, audio=example.source, speaker=speaker)


@contextmanager
def _explaining_lack_of_memory(config: RunConfig, dataset: Dataset) -> Iterator[None]:
    on_cpu = config.train.device == "cpu" or not torch.cuda.is_available()
    try:
        with within_free_memory() if on_cpu else nullcontext():
            yield
    except Exception as error:
        if not (isinstance(error, torch.OutOfMemoryError) or is_out_of_memory(error)):
            raise
        longest = max(dataset.examples, key=lambda example: example.seconds)
        remedy = (
            f"The longest clip is {printable(longest.id)}, of {longest.seconds:.0f} s. Skip long clips with --set"
            " data.max_seconds=N, lower --batch-size or train.frame_budget, or stop other programs."
        )
        if is_out_of_memory(error):
            raise InputError(f"{dataset.metadata}: needs more memory than this machine has free. {remedy}") from None
        raise StrettoError(f"The GPU ran out of memory. The checkpoints are intact. {remedy}") from None


def _lacks_report(run: RunFolder, step: int) -> bool:
    return not run.report.exists() or ((record := run.record()) is not None and record.reported != step)


def _begin(run: RunFolder, config: RunConfig, dataset: Dataset, step: int, init: Path | None) -> None:
    """The first writes to the folder. The record comes first, so that no config is ever there without its `init`."""
    run.go_on_from(step)
    if not step:
        run.remember(init=str(init.resolve()) if init else "", reported=0)
    write_config(run.config, config.tables())
    held_out = dataset.split(config.data)[1]
    write_held_out(run.held_out, [_held_out_clip(each, dataset) for each in held_out])


def _train_rank(request: _Request, ranks: Ranks) -> TrainResult:
    """Only rank 0 touches the run's folder, so the machines need no shared disk."""
    with ExitStack() as stack:
        run, checkpoint, init = None, None, None
        if ranks.leads:
            run = RunFolder(request.out)
            run.require_nobody_elses()
            stack.enter_context(run.locked())
            init = starting_weights(run, request.init)
            config, checkpoint = configure_run(run, request.given, init)
        tables = ranks.broadcast(config.tables() if ranks.leads else None)
        config = config if ranks.leads else resolve([Source("rank 0", tables)])
        saved: RunState | None = ranks.broadcast(checkpoint.state if checkpoint else None, RunState | None)
        dataset = load_on_every_rank(config, request.dataset, ranks, request.progress)
        config = cover_alphabet(config, dataset, resuming=saved is not None)
        if request.teacher is not None:
            dataset = teach(dataset, config, request.teacher, request.progress and ranks.leads)

        collector = stack.enter_context(collecting_warnings()) if run else None
        stack.enter_context(tf32(True))
        stack.enter_context(_explaining_lack_of_memory(config, dataset))
        assembly = assemble(config, dataset, ranks, checkpoint, init)
        description = describe(assembly)
        config = assembly.config
        now = {"data_fingerprint": dataset.fingerprint(), "config": config.tables()}
        state = saved.model_copy(update=now) if saved else RunState.model_validate(now)
        state.implementations = assembly.implementations
        count_in_epochs_of(state, len(assembly.training.plan))
        if saved and state.data_fingerprint != saved.data_fingerprint:
            log.warning("%s has changed since step %d, so the batches will differ.", dataset.metadata, state.step)

        loop = Loop(run, assembly.stepper, assembly.training, assembly.validation, config.train, state)
        if done := loop.budget.fraction(state) >= 1:
            log.info(
                "%s is done, at step %d. Higher --steps, --epochs or --minutes extend it.", request.out, state.step
            )
            if not (ranks.broadcast(run and _lacks_report(run, state.step)) or state.unvalidated):
                return TrainResult(request.out, config.family, state.step, state.seconds)
        elif saved:
            log.info("Resuming from step %d.", state.step)
        if run and collector:
            if done:
                run.go_on_from(state.step)
            else:
                _begin(run, config, dataset, state.step, init)
            context = _context(request, run, dataset, assembly, description)
            loop.observer = Monitor(run, context, collector, state.step)
        loop.train(request.progress)
    return TrainResult(request.out, config.family, state.step, state.seconds)


def train(
    dataset: StrPath,
    out: StrPath,
    *,
    model: str | None = None,
    size: str | None = None,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    steps: int | None = None,
    epochs: int | None = None,
    minutes: float | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    log_every: int | None = None,
    save_every: int | None = None,
    precision: str | None = None,
    devices: int | None = None,
    reference: bool = False,
    init: StrPath | None = None,
    teacher: StrPath | None = None,
    audio_from: StrPath | None = None,
    speakers: bool = False,
    accept_unsupported: bool = False,
    progress: bool = True,
) -> TrainResult:
    """Train on `dataset` into the folder `out`, or resume the run that is there.

    `config` is a TOML file, and `settings` holds dotted keys such as `{"model.r": 2}`. What is left as None comes
    from those, then from the run being resumed, then from the size's defaults. `steps`, `epochs` and `minutes` are
    totals. On a signal such as SIGINT the step is finished and saved, and then the signal takes its usual course.
    `devices` starts that many worker processes; under torchrun or srun, each rank makes this same call instead.
    `audio_from` is a run whose `audio` settings are taken, so that a vocoder fits that voice.
    `speakers` keeps the dataset's speakers apart in one model.
    """
    limits = {"steps": steps, "epochs": epochs, "minutes": minutes, "log_every": log_every, "save_every": save_every}
    flags = {"batch_size": batch_size, "seed": seed, "precision": precision, "reference": reference or None}
    given = user_sources(
        config, settings, accept_unsupported, model=model, size=size, speakers=speakers or None, **limits, **flags
    )
    # The reference path is for one comparison; a resume without the flag must not stay slow.
    given.insert(0, Source("", {"train.reference": False}))
    if audio_from is not None:
        given.insert(
            0, Source(str(audio_from), {"audio": open_run(Path(audio_from), "latest")[1].state.config["audio"]})
        )
    init_run, teacher_run = (None if path is None else Path(path) for path in (init, teacher))
    return on_ranks(
        devices, partial(_train_rank, _Request(Path(dataset), Path(out), given, init_run, teacher_run, progress))
    )
