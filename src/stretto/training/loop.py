"""The loop: step, log, validate and save, until the budget is spent. Every rank runs it, and only rank 0 writes."""

import logging
import math
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from stretto.data.batches import BatchSource
from stretto.errors import StrettoError
from stretto.interrupts import DeferredInterrupts
from stretto.progress import ProgressLine, clock
from stretto.runs.checkpoints import RunState
from stretto.runs.folder import RunFolder
from stretto.training.budget import Budget
from stretto.training.feed import feeding
from stretto.training.metrics import MetricsLog
from stretto.training.replicas import keep_in_step
from stretto.training.schedule import Position
from stretto.training.settings import TrainSettings
from stretto.training.step import Stepper, qualified
from stretto.training.validation import validate
from stretto.training.window import Window, real_frames

log = logging.getLogger(__name__)

_STEPS_FOR_SPEED = 100
_ROWS_FOR_SUMMARY = 10


class Moment(NamedTuple):
    step: int  # steps done
    position: Position  # of the last step
    fraction: float  # of the run's limit
    ending: bool  # this command takes no further step


class Observer(Protocol):
    """Only rank 0 has one, so it must make no collective call."""

    def see(self, row: Mapping[str, float]) -> None:
        """Each training row, once it is logged."""

    def refresh(self, metrics: MetricsLog, moment: Moment) -> None:
        """When a validation is due, and at the end; after any save."""


@dataclass
class Loop:
    run: RunFolder | None  # None on all ranks but the first
    stepper: Stepper
    training: BatchSource
    validation: BatchSource | None
    settings: TrainSettings
    state: RunState
    observer: Observer | None = None

    def __post_init__(self) -> None:
        self.budget, self._ranks = Budget(self.settings, self.state), self.stepper.ranks
        self._window = Window(self.stepper)
        self._recent: deque[tuple[float, int]] = deque(maxlen=_STEPS_FOR_SPEED)  # seconds and frames of each step
        self._rows: deque[Mapping[str, float]] = deque(maxlen=_ROWS_FOR_SUMMARY)
        self._rows_logged = 0
        self._chores: dict[str, float] = {}  # seconds spent since the last row on what is not a step
        best = self.run.checkpoints.best() if self.run else None
        best_loss = math.inf if best is None or best.state.validation_loss is None else best.state.validation_loss
        self._best_loss = self._ranks.broadcast(best_loss)

    def train(self, progress: bool) -> None:
        settings, state, ranks = self.settings, self.state, self._ranks
        ranks.expect_progress(settings.stall_seconds)
        with (
            DeferredInterrupts() as interrupts,
            MetricsLog(self.run, state.step) if self.run else nullcontext() as metrics,
            ProgressLine(progress and ranks.leads) as line,
            feeding(self.training, settings, state.batches, ranks.rank, self.stepper.device) as feed,
        ):
            self._window.restart()
            ending, last_step_ended = False, time.perf_counter()
            while not ending:
                with self.stepper.stopwatch.span("data"):  # on a GPU, only the time for which it stands idle
                    batches = next(feed)
                position = self.budget.position(state)
                result = self.stepper.step(batches, position)
                state.step += 1
                state.batches += len(batches)
                self._window.add(state.step, batches, result)

                # The rate and the phase may follow the clock, so the ranks must agree on it, and on any signal.
                now = time.perf_counter()
                seconds, signal = ranks.all_reduce_max([now - last_step_ended, interrupts.received or 0])
                self._recent.append((seconds, real_frames(batches)))
                state.seconds += seconds
                last_step_ended = now
                finished = self.budget.fraction(state) >= 1
                ending = finished or signal > 0
                self._record(metrics, position, finished, ending)
                line.update(self.budget.fraction(state), self._status())
            if signal:
                interrupts.received = int(signal)
                log.info("Interrupted, and saved at step %d. The same command resumes.", state.step)

    def _record(self, metrics: MetricsLog | None, position: Position, finished: bool, ending: bool) -> None:
        settings, state = self.settings, self.state
        validating = finished or state.step % settings.validate_every == 0
        saving = ending or state.step % settings.save_every == 0
        # A row also goes with each save, so that a resumed log accounts for every frame once.
        if validating or saving or state.step % settings.log_every == 0:
            self._log_row(metrics, position)
            # Once the first steps' warm-up is past, and from then on with each validation.
            if validating or self._rows_logged == 1 + _ROWS_FOR_SUMMARY:
                log.info("%s", self._summary())
        if validating or saving:
            keep_in_step(self.stepper, state.step)
        state.validation_loss = self._validate(metrics, position) if validating else None
        if state.validation_loss is not None and state.validation_loss < self._best_loss:
            self._best_loss, saving = state.validation_loss, True
        if saving and self.run and metrics:
            with self._chore("save"):
                metrics.sync()
                self.run.checkpoints.save(self.stepper.tensors(), state, settings.keep_checkpoints)
        if validating or ending:
            self._refresh(metrics, position, ending)
        if validating or saving:
            # Else the others would count rank 0's chores as communication, or leave and take it down in mid-save.
            self._ranks.barrier()

    @contextmanager
    def _chore(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._chores[f"{name}_seconds"] = time.perf_counter() - started

    def _refresh(self, metrics: MetricsLog | None, position: Position, ending: bool) -> None:
        if self.observer and metrics:
            with self._chore("report"):
                moment = Moment(self.state.step, position, self.budget.fraction(self.state), ending)
                self.observer.refresh(metrics, moment)

    def _log_row(self, metrics: MetricsLog | None, position: Position) -> None:
        row, self._chores = self._window.close() | self._chores, {}
        row |= {qualified(part, "lr"): rate for part, rate in self.stepper.rates(position).items()}
        row["epoch"] = self.state.batches / self.state.batches_per_epoch
        row["phase"] = int(self.stepper.recipe.phase(position))
        row["frames_per_second"] = row["frames"] / row["seconds"]
        self._rows.append(row)
        self._rows_logged += 1
        if metrics:
            metrics.row(self.state.step, row)
        if self.observer:
            self.observer.see({"step": self.state.step} | row)
        if self._window.skipped_in_a_row >= self.settings.max_skipped_steps:
            self._refresh(metrics, position, ending=True)
            self._ranks.barrier()
            where = f"{self.run.path}: the" if self.run else "The"
            half = ", try --precision fp32" if "loss_scale" in row else ""
            raise StrettoError(
                f"{where} last {self._window.skipped_in_a_row} steps all had non-finite gradients, so training stopped."
                f" Earlier checkpoints are intact. Lower train.optimizer.lr{half}, or check the clips named above."
            )

    def _validate(self, metrics: MetricsLog | None, position: Position) -> float | None:
        if self.validation is None:
            return None
        figures = validate(self.stepper, self.validation, position)
        if metrics:
            row = figures | {"seconds": self._window.seconds}
            metrics.row(self.state.step, {f"validation_{name}": value for name, value in row.items()})
        self._window.restart()
        score = self.stepper.recipe.score(figures)
        log.info("Step %d: validation loss %.4f", self.state.step, score)
        return score if math.isfinite(score) else None

    def _summary(self) -> str:
        steps, clips, frames, seconds, talking = (
            sum(row.get(key, 0) for row in self._rows)
            for key in ("steps", "clips", "frames", "seconds", "communication_seconds")
        )
        epoch = clock(self.training.plan.real_frames * seconds / frames)
        speed = f"{clips / steps:.0f} clips a step, {frames / seconds:,.0f} frames/s, {epoch} an epoch"
        if self._ranks.world_size == 1:
            return f"{speed}."
        return (
            f"{self._ranks.world_size} devices together: {speed}.\n  Communicating and waiting take"
            f" {talking / seconds:.0%} of the time: a scaling efficiency near {1 - talking / seconds:.0%}."
        )

    def _status(self) -> str:
        seconds, frames = (sum(column) for column in zip(*self._recent, strict=True))
        left = self.budget.seconds_left(self.state, seconds / len(self._recent))
        total = f"/{self.budget.steps}" if self.budget.steps else ""
        loss = f"  loss {self._rows[-1]['loss']:.4f}" if self._rows and math.isfinite(self._rows[-1]["loss"]) else ""
        return f"step {self.state.step}{total}{loss}  {frames / seconds:,.0f} frames/s  {clock(left)} left"
