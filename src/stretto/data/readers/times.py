"""The columns of a table that make its rows parts of longer files."""

import math
import re
from collections.abc import Sequence

from stretto.audio.parts import Span
from stretto.data.readers.headers import words
from stretto.data.readers.table import Table
from stretto.display import excerpt

_UNITS = {"time", "s", "sec", "secs", "seconds"}
_TIME = re.compile(r"(?:(?:(\d{1,3}):)?(\d{1,3}):)?(\d{1,9}(?:[.,]\d*)?(?:e-\d+)?|\.\d+)")


def _seconds(cell: str) -> float:
    if not (found := _TIME.fullmatch(cell)):
        raise ValueError(f"{excerpt(cell)} is not a time in seconds")
    return 3600 * int(found[1] or 0) + 60 * int(found[2] or 0) + float(found[3].replace(",", "."))


class Times:
    def __init__(self, table: Table, audio_column: int) -> None:
        def column(*names: str) -> int | None:
            return next(
                (at for at, name in enumerate(table.header) if words(name) - _UNITS in [{n} for n in names]), None
            )

        self._start, self._end, self._length = column("offset"), column("end", "stop"), column("duration")
        # Clips that are already cut often keep the `start` that they had in the whole recording.
        if self._start is None and (start := column("start", "begin")) is not None:
            names = {row.cells[audio_column] for row in table.rows}
            if len({(row.cells[audio_column], row.cells[start]) for row in table.rows}) > len(names):
                self._start = start

    def part(self, cells: Sequence[str]) -> Span | None:
        """Raises ValueError with the reason."""
        if self._start is None:
            return None
        start, end, length = ("" if at is None else cells[at] for at in (self._start, self._end, self._length))
        first = _seconds(start or "0")
        last = _seconds(end) if end else first + (_seconds(length or "0") or math.inf)
        if last <= first:
            raise ValueError(f"it ends at {last:g} s, which is not after its start")
        return Span(first, last) if first or last < math.inf else None
