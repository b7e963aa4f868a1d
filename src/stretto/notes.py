"""Printing the log to standard error."""

import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rich.cells import cell_len
from rich.console import Console

from stretto.display import Unfailing, printable, printable_lines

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
    stream, text = Unfailing(sys.stderr), printable_lines(text)
    if stream.isatty():
        text = wrap(text, Console(file=sys.stderr).width, whole)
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
