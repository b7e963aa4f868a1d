"""Noticing a rank that has died, failed or stalled, and naming it.

A collective call cannot do this: gloo names an address at best, and NCCL just waits. So each rank writes a heartbeat
to the store, from a thread of its own, and reads the others'.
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

from stretto.clock import running_time

_BEAT_SECONDS = 1.0
_SILENCE_SECONDS = 30.0
_SILENCE_AFTER_AN_ERROR = 3.0
_STORE_LOST = "The machine that started the job (rank 0's) has stopped answering."


class Heartbeat(NamedTuple):
    host: str
    beats: int = 0
    collectives: int = 0  # how many collective calls the rank has entered
    failure: str = ""


def diagnose(heartbeats: Sequence[Heartbeat], silent: Sequence[bool], stalled_seconds: float | None) -> str | None:
    """What is wrong, if anything. `stalled_seconds` is given once no rank has moved for too long."""
    names = [f"Rank {rank} on {heartbeat.host}" for rank, heartbeat in enumerate(heartbeats)]
    for name, heartbeat in zip(names, heartbeats, strict=True):
        if heartbeat.failure:
            return f"{name} failed: {heartbeat.failure}"
    for name, is_silent in zip(names, silent, strict=True):
        if is_silent:
            return f"{name} has died or lost its network. The same command resumes from the last checkpoint."
    if stalled_seconds is None:
        return None
    collectives = [heartbeat.collectives for heartbeat in heartbeats]
    limit = f"{stalled_seconds:.0f} s (train.stall_seconds)"
    if min(collectives) == max(collectives):
        return f"All ranks have waited for {limit}: a device or the link between them hangs. NCCL_DEBUG=INFO says more."
    slowest = names[collectives.index(min(collectives))]
    return f"{slowest} has kept the others waiting for {limit}. Check its disk and device."


class Watchdog:
    def __init__(self, store: Store, rank: int, world_size: int, abort: Callable[[str], None]) -> None:
        """`abort` is called from the thread, and must end the process: its main thread may never return."""
        self.collectives, self.stall_seconds = 0, math.inf
        self._store, self._abort = store, abort
        self._key, self._keys = f"heartbeat/{rank}", [f"heartbeat/{other}" for other in range(world_size)]
        self._heartbeat = Heartbeat(socket.gethostname())
        self._seen = [self._heartbeat] * world_size
        self._heard_at = [running_time()] * world_size
        self._moved_at = running_time()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._explained = False
        self._beat()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(_SILENCE_AFTER_AN_ERROR)

    def _beat(self) -> None:
        self._heartbeat = self._heartbeat._replace(beats=self._heartbeat.beats + 1, collectives=self.collectives)
        self._store.set(self._key, json.dumps(self._heartbeat))

    def _poll(self, silence: float) -> str | None:
        try:
            self._beat()
            heartbeats = [Heartbeat(*json.loads(value)) for value in self._store.multi_get(self._keys)]
        except RuntimeError:
            return _STORE_LOST
        now = running_time()  # a pause of the whole job is no rank's silence
        for rank, (heartbeat, seen) in enumerate(zip(heartbeats, self._seen, strict=True)):
            if heartbeat.beats != seen.beats:
                self._heard_at[rank] = now
            if heartbeat.collectives != seen.collectives:
                self._moved_at = now
        self._seen = heartbeats
        stalled = self.stall_seconds if now - self._moved_at > self.stall_seconds else None
        return diagnose(heartbeats, [now - heard > silence for heard in self._heard_at], stalled)

    def _watch(self) -> None:
        while not self._stopping.wait(_BEAT_SECONDS):
            # The pause lets the main thread end in good order, if it can.
            if (problem := self._poll(_SILENCE_SECONDS)) and not self._stopping.wait(2 * _BEAT_SECONDS):
                self._abort(problem)

    def explain(self, error: Exception) -> str:
        """Why a collective call failed."""
        self.stop()
        self._explained = True
        deadline = time.monotonic() + 2 * _SILENCE_AFTER_AN_ERROR
        while time.monotonic() < deadline:
            if problem := self._poll(_SILENCE_AFTER_AN_ERROR):
                return problem
            time.sleep(_BEAT_SECONDS / 4)
        return f"The ranks cannot reach each other: {error}"

    def report_failure(self, error: BaseException) -> None:
        """Tell the others why this rank is ending, unless that is because of one of them."""
        self.stop()
        if not self._explained:
            self._heartbeat = self._heartbeat._replace(failure=str(error) or type(error).__name__)
            with suppress(RuntimeError):  # then the store's loss tells them
                self._beat()
