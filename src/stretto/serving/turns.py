"""Sharing the cores among listeners."""

import heapq
import itertools
import threading


class Turns:
    """At most `cores` threads have a turn. Of those that wait, the one whose work is due first goes next."""

    def __init__(self, cores: int) -> None:
        self._free = cores
        self._waiting: list[tuple[float, int, threading.Event]] = []
        self._arrivals = itertools.count()
        self._lock = threading.Lock()

    def take(self, due: float) -> None:
        with self._lock:
            if self._free:
                self._free -= 1
                return
            heapq.heappush(self._waiting, (due, next(self._arrivals), given := threading.Event()))
        given.wait()

    def give_up(self) -> None:
        with self._lock:
            if self._waiting:
                heapq.heappop(self._waiting)[-1].set()
            else:
                self._free += 1
