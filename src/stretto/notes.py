"""Printing the log to standard error."""

import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rich.cells import cell_len
from rich.console import Console

_INDENT = "  "
# Something quoted, as commands are; or an option with its value.
_UNBROKEN = r"(?<!\w)'[^']*'(?!\w)|--[a-z-]+ [^\s-]"


def wrap(text: str, width: int, whole: Iterable[str] = ()) -> str:
    """Break lines between words, but never within a command or any of `whole`, which a user may want to copy."""
    word = re.compile("(?:" + "|".join([*map(re.escape, filter(None, whole)), _UNBROKEN, r"\S"]) + ")+")
    lines = []
    for line in text.split("\n"):
        if cell_len(line) <= width or line.lstrip().startswith("stretto "):
            lines.append(line)
            continue
        margin = line[: len(line) - len(line.lstrip())]
        first, *others = word.findall(line) or [""]
        lines.append(margin + first)
        for other in others:
            if cell_len(f"{lines[-1]} {other}") <= width:
                lines[-1] += f" {other}"
            else:
                lines.append(margin + _INDENT + other)
    return "\n".join(lines)


def print_note(text: str, whole: Iterable[str] = ()) -> None:
    """Wrapped on a terminal. A log file gets whole lines, which can be searched."""
    # sys.stderr is looked up each time, because a live progress bar swaps it to keep lines above itself.
    if sys.stderr.isatty():
        text = wrap(text, Console(file=sys.stderr).width, whole)
    print(text, file=sys.stderr, flush=True)


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        paths = [str(value) for value in record.args or () if isinstance(value, os.PathLike)]
        print_note(prefix + record.getMessage(), paths)


@contextmanager
def show_notes(level: int) -> Iterator[None]:
    logger, handler = logging.getLogger("stretto"), _StderrHandler()
    logger.setLevel(level)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
