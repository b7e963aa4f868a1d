"""Lists of clips, as commands print them."""

import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from stretto.display import printable

if TYPE_CHECKING:
    from stretto.data.clips import Finding

_WIDTH = 80


def wrapped(first: str, text: str, indent: int) -> str:
    """Names and paths are never broken, so that they can be searched for and copied."""
    return textwrap.fill(
        printable(text),
        _WIDTH,
        initial_indent=first,
        subsequent_indent=" " * indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def findings(title: str, found: Sequence["Finding"]) -> Iterator[str]:
    if found:
        yield f"\n{title}"
    for finding in found:
        yield wrapped(f"  {printable(finding.id)}: ", finding.reason, 6)


def show(lines: Iterable[str]) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print("\n".join(lines).lstrip("\n").encode(encoding, "backslashreplace").decode(encoding))
