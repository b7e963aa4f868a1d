"""A progress bar on a terminal, and occasional plain lines in a log file. Both go to standard error."""

import sys
import time
from typing import IO, Self, cast

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from stretto.display import Unfailing, printable

_SECONDS_BETWEEN_LINES = 10.0


def clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


class ProgressLine:
    def __init__(self, visible: bool) -> None:
        self._bar: Progress | None = None
        self._plain = visible and not Unfailing(sys.stderr).isatty()
        self._printed_at = -_SECONDS_BETWEEN_LINES
        self._unprinted = ""
        if visible and not self._plain:
            columns = BarColumn(bar_width=12), TextColumn("{task.description}", markup=False)
            self._bar = Progress(
                *columns, console=Console(file=cast("IO[str]", Unfailing(sys.stderr))), refresh_per_second=2
            )
            self._task = self._bar.add_task("", total=1.0)

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()
        elif self._unprinted:
            self._print()

    def update(self, fraction: float, text: str) -> None:
        text = printable(text)
        if self._bar:
            self._bar.update(self._task, completed=fraction, description=text)
        elif self._plain:
            self._unprinted = f"{fraction:4.0%} {text}"
            if time.monotonic() - self._printed_at >= _SECONDS_BETWEEN_LINES:
                self._print()

    def _print(self) -> None:
        Unfailing(sys.stderr).write(f"{self._unprinted}\n")
        self._printed_at, self._unprinted = time.monotonic(), ""
