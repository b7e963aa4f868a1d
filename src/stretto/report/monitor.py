"""What rank 0 does for the user as a run goes: warnings, previews, samples and the report."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from stretto.display import listing
from stretto.events import Log, Reported, emit
from stretto.report.alarms import TO_FIND_THE_CAUSE, Alarms
from stretto.report.context import RunContext
from stretto.report.gallery import Gallery
from stretto.report.history import History
from stretto.report.page import Page
from stretto.report.warning_log import WarningCollector, WarningLog
from stretto.runs.folder import RunFolder
from stretto.runs.json_lines import JsonLines
from stretto.training.loop import Moment
from stretto.training.metrics import MetricsLog

log = Log(__name__)

_SHARE_FOR_SAMPLES = 0.003  # of the time


class Monitor:
    def __init__(self, run: RunFolder, context: RunContext, collector: WarningCollector, steps_done: int) -> None:
        self._context, self._run = context, run
        self._alarms = Alarms(context.settings, context.doctor_command)
        self._rows, self._history = (
            JsonLines(run.metrics),
            History(context.stepper.recipe.milestone, context.stepper.recipe.score),
        )
        self._warning_log = WarningLog(JsonLines(run.warnings), collector, steps_done)
        self._gallery = Gallery(run, context)
        self._page = Page(run, context, self._history, self._warning_log, self._gallery)
        self._said: set[str] = set()
        self._refreshed = False
        self._started, self._sampling_seconds = time.perf_counter(), 0.0
        with self._optional("Removing previews and samples of later steps"):
            self._gallery.rewind(steps_done)

    def _warn(self, public: str, private: str = "") -> None:
        self._warning_log.public[public + private] = public
        log.warning("%s%s", public, private)

    def _once(self, kind: str, public: str, private: str = "") -> None:
        if kind not in self._said:
            self._said.add(kind)
            self._warn(public, private)

    @contextmanager
    def _optional(self, task: str) -> Iterator[None]:
        """Nothing here is worth the end of a run."""
        try:
            yield
        except Exception as error:
            self._once(task, f"{task} failed, and training goes on. {type(error).__name__}", f": {error}")

    def begin(self, moment: Moment) -> None:
        if not self._run.report.exists():
            with self._optional("Writing the report"):
                self._page.write(moment)

    def see(self, row: Mapping[str, float]) -> None:
        for warning in self._alarms.see(row):
            public, opening, command = warning.partition(TO_FIND_THE_CAUSE)
            self._warn(public, opening + command)
        with self._optional("Recording warnings"):
            self._warning_log.write(int(row["step"]))

    def refresh(self, metrics: MetricsLog, moment: Moment) -> None:
        with self._optional("Reading the metrics"):
            for row in self._rows.unread():
                self._history.add(row)
            self._judge_milestone(moment)
        self._add_media(metrics, moment)
        with self._optional("Writing the report"):
            self._warning_log.write(moment.step)
            self._page.write(moment)
            if not self._refreshed:
                log.info("Charts and samples: %s", self._run.report)
        self._refreshed = True
        emit(Reported(moment.step, str(self._run.report)))

    def _judge_milestone(self, moment: Moment) -> None:
        recipe, figures, reached_at = self._context.stepper.recipe, self._history.measures, self._history.reached_at
        if not (figures and (goal := recipe.milestone)):
            return
        if reached_at == moment.step:
            log.info("%s has %s: %s.", goal.subject, goal.verb, ", ".join(f"{k} {v:.2f}" for k, v in figures.items()))
        elif reached_at is None and (
            remedies := recipe.overdue(figures, moment.step, moment.fraction, recipe.phase(moment.position))
        ):
            low = ", ".join(goal.lacking(figures))
            self._once(
                "overdue",
                f"{goal.subject} has not {goal.verb} by step {moment.step:,} ({low}). Try:{listing(remedies)}",
            )

    def _add_media(self, metrics: MetricsLog, moment: Moment) -> None:
        finished = moment.fraction >= 1
        if not self._refreshed:
            with self._optional("Copying the recordings"):
                self._gallery.add_recordings(metrics, moment.step)
        with self._optional("Drawing the previews"):
            self._gallery.add_pictures(metrics, moment.step, moment.position, finished)
        now = time.perf_counter()
        if finished or self._sampling_seconds <= _SHARE_FOR_SAMPLES * (now - self._started):
            with self._optional("Making a sample"):
                self._gallery.add_samples(metrics, moment.step, finished)
            self._sampling_seconds += time.perf_counter() - now
