"""How much of its cores other programs take while the doctor measures."""

import os
import time
from pathlib import Path

from stretto.ranks.cores import allowed_cores

_STAT = Path("/proc/stat")
_BUSY_COLUMNS = (1, 2, 3, 6, 7, 8)  # user, nice, system, both kinds of interrupt, and what the host stole


def _busy_seconds() -> float:
    """Of the cores that this process may use, in any program."""
    names = {f"cpu{core}" for core in allowed_cores()}
    rows = [row for row in map(str.split, _STAT.read_text().splitlines()) if row[0] in names]
    return sum(int(row[column]) for row in rows for column in _BUSY_COLUMNS) / os.sysconf("SC_CLK_TCK")


class LoadMeter:
    """Counts from when it is made. Only Linux tells it of other programs."""

    def __init__(self) -> None:
        self._started, self._own = time.perf_counter(), sum(os.times()[:4])
        self._busy = _busy_seconds() if _STAT.exists() else None

    def own_seconds(self) -> float:
        """Of this process and the workers that it has waited for."""
        return sum(os.times()[:4]) - self._own

    def contested_cores(self, our_seconds: float, threads: int) -> float | None:
        """The cores' worth that others took, beyond those that `threads` leave free."""
        if self._busy is None:
            return None
        others = (_busy_seconds() - self._busy - our_seconds) / (time.perf_counter() - self._started)
        return max(others - max(len(allowed_cores()) - threads, 0), 0)
