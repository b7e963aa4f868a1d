"""A clock that stands still while the process does: under Ctrl-Z, a scheduler's suspension, or sleep.

No signal announces all of these. So a thread reads the clock often, and a long gap between two readings in which the
process used no CPU was a pause.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_TICK_SECONDS = 0.1
_SHORTEST_PAUSE = 1.0


class _Clock:
    def __init__(self) -> None:
        self._lock, self._watchers, self._paused = threading.Lock(), 0, 0.0
        self._wall = self._cpu = 0.0  # at the last reading

    def now(self) -> float:
        """Seconds from an arbitrary start. Pauses are left out only inside `noticing_pauses`."""
        if not self._watchers:
            return time.perf_counter() - self._paused
        with self._lock:
            wall, cpu = time.perf_counter(), time.process_time()
            if (idle := wall - self._wall - (cpu - self._cpu)) > _SHORTEST_PAUSE:
                self._paused += idle
            self._wall, self._cpu = wall, cpu
            return wall - self._paused

    @contextmanager
    def watched(self) -> Iterator[None]:
        done = threading.Event()

        def tick() -> None:
            while not done.wait(_TICK_SECONDS):
                self.now()

        with self._lock:
            self._watchers += 1
            self._wall, self._cpu = time.perf_counter(), time.process_time()
        thread = threading.Thread(target=tick, daemon=True)
        thread.start()
        try:
            yield
        finally:
            with self._lock:
                self._watchers -= 1
            done.set()
            thread.join()


_CLOCK = _Clock()
running_time, noticing_pauses = _CLOCK.now, _CLOCK.watched
