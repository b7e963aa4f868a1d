"""What a job tells whoever started it, and the token that stops it.

Events are plain data, so that they can cross to another process. The listeners and the token belong to the calling
thread, so two jobs in two threads do not hear or stop each other.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

Item = TypeVar("Item")


@dataclass(frozen=True)
class Note:
    text: str
    warning: bool = False


@dataclass(frozen=True)
class Progress:
    """Of work other than training's steps. Each task of a job runs from 0 to 1."""

    text: str
    fraction: float
    seconds_left: float | None = None


@dataclass(frozen=True)
class Stepped:
    step: int
    steps: int | None  # None under a limit in minutes
    fraction: float
    seconds_left: float
    frames_per_second: float
    loss: float | None  # of the last row of metrics


@dataclass(frozen=True)
class Validated:
    step: int
    loss: float


@dataclass(frozen=True)
class Saved:
    step: int
    checkpoint: str


@dataclass(frozen=True)
class Reported:
    """The run's report and samples have been brought up to date."""

    step: int
    report: str


@dataclass(frozen=True)
class Listening:
    """A server is ready for requests."""

    url: str
    wyoming: str | None = None  # as in tcp://127.0.0.1:10200


Event = Note | Progress | Stepped | Validated | Saved | Reported | Listening
Listener = Callable[[Event], object]


class StoppedError(Exception):
    """Unwinds a job whose token is set, from a point at which its work is saved."""


@dataclass(frozen=True)
class _Job:
    listeners: tuple[Listener, ...] = ()
    stop: threading.Event | None = None
    quiet: bool = False
    logged: bool = True
    lock: threading.RLock = field(default_factory=threading.RLock)


_JOB = ContextVar("job", default=_Job())  # noqa: B039 (it is frozen)


@contextmanager
def _changed(**changes: Any) -> Iterator[None]:
    before = _JOB.set(replace(_JOB.get(), **changes))
    try:
        yield
    finally:
        _JOB.reset(before)


@contextmanager
def listening(*listeners: Listener | None, stop: threading.Event | None = None) -> Iterator[None]:
    """A job inside another keeps the outer one's listeners, and its token unless it is given one."""
    job = _JOB.get()
    lock, token = job.lock if job.stop else threading.RLock(), stop or job.stop or threading.Event()
    with _changed(listeners=(*job.listeners, *filter(None, listeners)), stop=token, lock=lock):
        yield


@contextmanager
def quietly(quiet: bool = True) -> Iterator[None]:
    """Drop the events and notes of work that repeats another rank's, or is only a trial."""
    with _changed(quiet=quiet):
        yield


@contextmanager
def privately(listener: Listener) -> Iterator[None]:
    """Keep notes out of the log and from every other listener, since they may quote someone's text."""
    with _changed(listeners=(listener,), logged=False, lock=threading.RLock()):
        yield


def in_this_job() -> Callable[[], object]:
    """An initialiser that makes a pool's threads part of the calling thread's job."""
    job = _JOB.get()
    return lambda: _JOB.set(job)


def stop_token() -> threading.Event:
    return _JOB.get().stop or threading.Event()


def emit(event: Event) -> None:
    job = _JOB.get()
    with job.lock:
        for listener in () if job.quiet else job.listeners:
            listener(event)


def progress(text: str, fraction: float, seconds_left: float | None = None) -> None:
    """Raises StoppedError if the job is to stop, so call it where the work so far is safe."""
    emit(Progress(text, fraction, seconds_left))
    if stop_token().is_set():
        raise StoppedError


def counting(task: str, items: Iterable[Item], total: int) -> Iterator[Item]:
    """Report `progress` after each item has been dealt with."""
    started = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        progress(f"{task} {done}/{total}", done / total, (time.monotonic() - started) * (total / done - 1))


class Log(logging.LoggerAdapter[logging.Logger]):
    """A logger whose lines are also `Note` events, whatever its level."""

    def __init__(self, name: str) -> None:
        super().__init__(logging.getLogger(name))

    def log(self, level: int, msg: object, *args: object, **_: Any) -> None:
        emit(Note(str(msg) % args if args else str(msg), level >= logging.WARNING))
        if (job := _JOB.get()).logged and not job.quiet:
            self.logger.log(level, msg, *args, stacklevel=2)
