"""A job's progress: a bar on a terminal, and occasional plain lines in a log file. Both go to standard error."""

import sys
import time
from typing import IO, Self, cast

from rich import progress
from rich.console import Console

from stretto.display import Unfailing, clock, printable
from stretto.events import Event, Progress, Stepped

_SECONDS_BETWEEN_LINES = 10.0


def _text(event: Progress | Stepped) -> str:
    left = "" if event.seconds_left is None else f"  {clock(event.seconds_left)} left"
    if isinstance(event, Progress):
        return printable(event.text) + left
    total, loss = f"/{event.steps}" if event.steps else "", "" if event.loss is None else f"  loss {event.loss:.4f}"
    return f"step {event.step}{total}{loss}  {event.frames_per_second:,.0f} frames/s{left}"


class ProgressLine:
    def __init__(self) -> None:
        self._stream, self._printed_at, self._unprinted = Unfailing(sys.stderr), -_SECONDS_BETWEEN_LINES, ""
        columns = progress.BarColumn(bar_width=12), progress.TextColumn("{task.description}", markup=False)
        console = Console(file=cast("IO[str]", self._stream))
        self._bar = progress.Progress(*columns, console=console, refresh_per_second=2)
        self._task = self._bar.add_task("", total=1.0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
        self._stream.write(self._unprinted)

    def __call__(self, event: Event) -> None:
        if not isinstance(event, Progress | Stepped):
            return
        if self._stream.isatty():
            self._bar.update(self._task, completed=event.fraction, description=_text(event))
            self._bar.start()
            return
        self._unprinted = f"{event.fraction:4.0%} {_text(event)}\n"
        if time.monotonic() - self._printed_at >= _SECONDS_BETWEEN_LINES:
            self._stream.write(self._unprinted)
            self._printed_at, self._unprinted = time.monotonic(), ""
