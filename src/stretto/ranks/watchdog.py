"""Noticing a rank that has died, failed or stalled, and naming it.

A collective call cannot do this: gloo names an address at best, and NCCL just waits. So each rank keeps a pulse in the
store, from a thread of its own, and reads the others'.
"""

import json
import math
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from torch.distributed import Store

_BEAT_SECONDS = 1.0
_SILENCE_SECONDS = 30.0
_SILENCE_AFTER_AN_ERROR = 3.0
_STORE_LOST = "The machine that started the job (rank 0's) has stopped answering."


class Pulse(NamedTuple):
    host: str
    beats: int = 0
    meetings: int = 0  # collective calls entered
    failure: str = ""


def diagnose(pulses: Sequence[Pulse], silent: Sequence[bool], stalled_seconds: float | None) -> str | None:
    """What is wrong, if anything. `stalled_seconds` is given once no rank has moved for too long."""
    names = [f"Rank {rank} on {pulse.host}" for rank, pulse in enumerate(pulses)]
    for name, pulse in zip(names, pulses, strict=True):
        if pulse.failure:
            return f"{name} failed: {pulse.failure}"
    for name, is_silent in zip(names, silent, strict=True):
        if is_silent:
            return f"{name} has died or lost its network. The same command resumes from the last checkpoint."
    if stalled_seconds is None:
        return None
    meetings = [pulse.meetings for pulse in pulses]
    limit = f"{stalled_seconds:.0f} s (train.stall_seconds)"
    if min(meetings) == max(meetings):
        return f"All ranks have waited for {limit}: a device or the link between them hangs. NCCL_DEBUG=INFO says more."
    return f"{names[meetings.index(min(meetings))]} has kept the others waiting for {limit}. Check its disk and device."


class Watchdog:
    def __init__(self, store: Store, rank: int, count: int, give_up: Callable[[str], None]) -> None:
        """`give_up` is called from the thread, and must end the process: its main thread may never return."""
        self.meetings, self.patience = 0, math.inf
        self._store, self._give_up = store, give_up
        self._key, self._keys = f"pulse/{rank}", [f"pulse/{other}" for other in range(count)]
        self._pulse = Pulse(socket.gethostname())
        self._seen = [self._pulse] * count
        self._heard_at = [time.monotonic()] * count
        self._moved_at = time.monotonic()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._blamed = False
        self._beat()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(_SILENCE_AFTER_AN_ERROR)

    def _beat(self) -> None:
        self._pulse = self._pulse._replace(beats=self._pulse.beats + 1, meetings=self.meetings)
        self._store.set(self._key, json.dumps(self._pulse))

    def _examine(self, silence: float) -> str | None:
        try:
            self._beat()
            pulses = [Pulse(*json.loads(value)) for value in self._store.multi_get(self._keys)]
        except RuntimeError:
            return _STORE_LOST
        now = time.monotonic()
        for rank, (pulse, seen) in enumerate(zip(pulses, self._seen, strict=True)):
            if pulse.beats != seen.beats:
                self._heard_at[rank] = now
            if pulse.meetings != seen.meetings:
                self._moved_at = now
        self._seen = pulses
        stalled = self.patience if now - self._moved_at > self.patience else None
        return diagnose(pulses, [now - heard > silence for heard in self._heard_at], stalled)

    def _watch(self) -> None:
        while not self._stopping.wait(_BEAT_SECONDS):
            # The pause lets the main thread end in good order, if it can.
            if (verdict := self._examine(_SILENCE_SECONDS)) and not self._stopping.wait(2 * _BEAT_SECONDS):
                self._give_up(verdict)

    def blame(self, error: Exception) -> str:
        """Why a collective call failed."""
        self.stop()
        self._blamed = True
        deadline = time.monotonic() + 2 * _SILENCE_AFTER_AN_ERROR
        while time.monotonic() < deadline:
            if verdict := self._examine(_SILENCE_AFTER_AN_ERROR):
                return verdict
            time.sleep(_BEAT_SECONDS / 4)
        return f"The ranks cannot reach each other: {error}"

    def report_failure(self, error: BaseException) -> None:
        """Tell the others why this rank is ending, unless that is because of one of them."""
        self.stop()
        if not self._blamed:
            self._pulse = self._pulse._replace(failure=str(error) or type(error).__name__)
            with suppress(RuntimeError):  # then the store's loss tells them
                self._beat()
