"""People's text, made safe for a terminal or a log."""

import unicodedata
from collections.abc import Sequence

# Joiners shape the letters of Persian and Indic scripts, and move nothing else.
_JOINERS = "\u200c\u200d"


def printable(text: str) -> str:
    """With escapes for line breaks, terminal controls, direction overrides and bytes that are not text."""
    if text.isprintable():
        return text
    return "".join(
        c if c.isprintable() or c in _JOINERS or unicodedata.category(c) == "Zs" else ascii(c)[1:-1] for c in text
    )


def excerpt(text: str, length: int = 40) -> str:
    return f"'{printable(text[:length])}...'" if len(text) > length else f"'{printable(text)}'"


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def listing(lines: Sequence[str], shown: int = 10) -> str:
    """The first lines, each indented on a line of its own, and a count of the rest."""
    more = [f"and {len(lines) - shown:,} more"] if len(lines) > shown else []
    return "".join(f"\n  {printable(line)}" for line in [*lines[:shown], *more])
