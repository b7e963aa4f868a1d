"""Printing the log to standard error."""

import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console

from stretto.display import Unfailing, printable, printable_lines
from stretto.terminal.wrapping import wrap


def print_note(text: str, whole: Sequence[str] = ()) -> None:
    """Wrapped on a terminal. A log file gets whole lines, which can be searched."""
    # sys.stderr is looked up each time, because a live progress bar swaps it to keep lines above itself.
    stream, text = Unfailing(sys.stderr), printable_lines(text)
    if stream.isatty():
        width = Console(file=sys.stderr).width
        margins = ((line, line[: len(line) - len(line.lstrip())]) for line in text.split("\n"))
        text = "\n".join(wrap(line.lstrip(), margin, f"{margin}  ", width, whole) for line, margin in margins)
    stream.write(f"{text}\n")


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        paths = [str(value) for value in record.args or () if isinstance(value, os.PathLike)]
        text = record.getMessage()
        for path in paths:  # a line break in a name is not one of the note's
            text = text.replace(path, printable(path))
        print_note(prefix + text, paths)


@contextmanager
def show_notes(level: int) -> Iterator[None]:
    logger, handler = logging.getLogger("stretto"), _StderrHandler()
    logger.setLevel(level)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
