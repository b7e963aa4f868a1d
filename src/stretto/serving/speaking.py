"""Speech for many clients at once. Each has a thread, which takes a turn on a core for each sentence."""

import asyncio
import os
import queue
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any, Self

import numpy as np
import torch

from stretto.audio.waveform import Samples
from stretto.errors import InputError
from stretto.events import Event, Log, Note, privately
from stretto.ranks.cores import usable_cores
from stretto.serving import limits
from stretto.serving.catalogue import Choice
from stretto.serving.encoding import Encoder
from stretto.serving.limits import RefusedError
from stretto.serving.turns import Turns
from stretto.voice.levelling import check_volume
from stretto.voice.voice import Speech

log = Log(__name__)

_THREAD = "stretto-speech"
# This much is sent before the rest of the first sentence is encoded. A page of Opus holds a second.
_HEAD_SECONDS = 1.2
_SECONDS_BETWEEN_WARNINGS = 60
# oneDNN keeps code for each length of sentence, 1,024 times over in each thread, which would come to gigabytes.
_SMALL_CACHES = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64", "LRU_CACHE_CAPACITY": "1"}


class _AbandonedError(Exception):
    """Unwinds the thread of a client that has left."""


class Utterance:
    """One request's audio, as an asynchronous iterator of bytes. It is made at most a sentence ahead of its reader."""

    def __init__(self, turns: Turns) -> None:
        self._turns, self._loop = turns, asyncio.get_running_loop()
        self._text: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._made: asyncio.Queue[bytes | RefusedError | None] = asyncio.Queue()
        self._taken, self._abandoned = threading.Semaphore(0), False
        self.due = time.monotonic()  # when a listener would have heard all that has been made
        self.warned = False

    def add_text(self, text: str) -> None:
        self._text.put(text)

    def end_text(self) -> None:
        self._text.put(None)

    def abandon(self) -> None:
        self._abandoned = True
        self._taken.release()
        self.end_text()

    def finish(self, refusal: RefusedError | None) -> None:
        self._made.put_nowait(refusal)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        made = await self._made.get()
        if made is None:
            raise StopAsyncIteration
        if isinstance(made, RefusedError):
            raise made
        self._taken.release()
        return made

    def in_time(self) -> asyncio.Timeout:
        """For sending. A client may read as slowly as it listens, but no more slowly."""
        return asyncio.timeout(max(self.due - time.monotonic(), 0) + limits.PATIENCE_SECONDS)

    # The rest runs in the utterance's own thread.

    def make(self, choice: Choice, text: str | None, encode: Encoder, controls: dict[str, Any]) -> None:
        voice = choice.served.voice
        try:
            self._take_turn()
            with privately(self._hear):
                spoken = voice.stream(self._arriving() if text is None else text, speaker=choice.speaker, **controls)
                with closing(encode(self._timed(spoken), voice.sample_rate)) as chunks:
                    for chunk in chunks:
                        with self._aside():
                            self._loop.call_soon_threadsafe(self._made.put_nowait, chunk)
                            self._taken.acquire()
        except _AbandonedError:
            pass
        finally:
            self._turns.give_up()

    def _take_turn(self) -> None:
        self._turns.take(self.due)
        if self._abandoned:
            raise _AbandonedError

    @contextmanager
    def _aside(self) -> Iterator[None]:
        """No core is held while the client is waited for."""
        self._turns.give_up()
        try:
            yield
        finally:
            self._take_turn()

    def _arriving(self) -> Iterator[str]:
        while True:
            with self._aside():
                pieces = [self._text.get()]
                pieces += [self._text.get() for _ in range(self._text.qsize())]
            yield "".join(filter(None, pieces))
            if None in pieces:
                return

    def _timed(self, spoken: Iterator[Speech]) -> Iterator[Samples]:
        for index, speech in enumerate(spoken):
            head = 0 if index else round(_HEAD_SECONDS * speech.sample_rate)
            for samples in np.split(speech.samples, [head] if 0 < head < len(speech.samples) else []):
                self.due = max(self.due, time.monotonic()) + len(samples) / speech.sample_rate
                yield samples

    def _hear(self, event: Event) -> None:
        self.warned |= isinstance(event, Note) and event.warning


def _refusal(error: BaseException, name: str) -> RefusedError:
    """Any error's own words may quote the text, so they are not logged."""
    if isinstance(error, InputError):
        log.warning("%s refused a text. Its client was told why.", name)
        return RefusedError(400, "cannot_be_spoken", str(error), "input")
    places = "".join(f"\n  {each.filename}:{each.lineno}" for each in traceback.extract_tb(error.__traceback__))
    log.error("%s failed with %s, at:%s", name, type(error).__name__, places)
    return RefusedError(500, "synthesis_failed", f"The speech could not be made ({type(error).__name__}).")


def _except_for_speech(show: Callable[..., None]) -> Callable[..., None]:
    def shown(message: Warning | str, *details: Any) -> None:
        private = threading.current_thread().name.startswith(_THREAD)
        show("(not shown, since it may quote spoken text)" if private else message, *details)

    return shown


class Speaking:
    """While it is entered, PyTorch computes with one thread: sentences side by side use the cores better."""

    def __init__(self, volume: float) -> None:
        check_volume(volume)
        self._volume, self._turns = volume, Turns(usable_cores())
        self._pool = ThreadPoolExecutor(limits.UTTERANCES, _THREAD)
        self._open: set[Utterance] = set()
        self._quiet_until: dict[str, float] = {}
        self.requests = 0

    def __enter__(self) -> Self:
        self._threads, self._show = torch.get_num_threads(), warnings.showwarning
        torch.set_num_threads(1)
        self._variables = {name: value for name, value in _SMALL_CACHES.items() if name not in os.environ}
        os.environ.update(self._variables)
        warnings.showwarning = _except_for_speech(self._show)
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()
        warnings.showwarning = self._show
        torch.set_num_threads(self._threads)
        for name in self._variables:
            os.environ.pop(name, None)

    async def finished(self) -> None:
        """Abandoned sentences run to their ends, and need the event loop until then."""
        await asyncio.to_thread(self._pool.shutdown)

    @contextmanager
    def utterance(
        self, choice: Choice, text: str | None, encode: Encoder, speed: float | None = None
    ) -> Iterator[Utterance]:
        """Without `text`, it waits for `add_text` and `end_text`. Leaving the block stops its work."""
        if len(self._open) >= limits.UTTERANCES:
            raise limits.busy()
        utterance, name = Utterance(self._turns), choice.served.name

        def ended(work: asyncio.Future[None]) -> None:
            self._open.discard(utterance)
            error = work.exception()
            if utterance.warned and not error and time.monotonic() >= self._quiet_until.get(name, 0):
                self._quiet_until[name] = time.monotonic() + _SECONDS_BETWEEN_WARNINGS
                log.warning("%s may have left out or misread part of a text. 'stretto speak' on it says why.", name)
            utterance.finish(_refusal(error, name) if error else None)

        controls = {"speed": speed, "volume": self._volume}
        loop = asyncio.get_running_loop()
        loop.run_in_executor(self._pool, utterance.make, choice, text, encode, controls).add_done_callback(ended)
        self._open.add(utterance)
        self.requests += 1
        try:
            yield utterance
        finally:
            utterance.abandon()
