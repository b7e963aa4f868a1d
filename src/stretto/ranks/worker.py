"""A process that `launcher` starts. Its task comes on standard input, and its outcome goes into a file."""

import logging
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from stretto.display import Unfailing
from stretto.errors import StrettoError
from stretto.notes import show_notes
from stretto.ranks.group import ALONE, Ranks
from stretto.ranks.joining import joined
from stretto.ranks.place import Place


class Task(NamedTuple):
    job: Callable[[Ranks], Any]
    place: Place
    log_level: int
    outcome: Path


def _end(task: Task, outcome: object) -> NoReturn:
    partial = task.outcome.with_suffix(f".{threading.get_ident()}")
    partial.write_bytes(pickle.dumps(outcome))
    partial.replace(task.outcome)
    Unfailing(sys.stderr).write("")  # flushes it
    os._exit(isinstance(outcome, Exception))  # an orderly exit could wait for ranks that are gone


def _end_with_the_launcher() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    os._exit(1)


def work() -> NoReturn:
    task: Task = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_the_launcher, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.platform != "win32":  # it writes to the terminal from the background
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    with show_notes(task.log_level or logging.WARNING):
        try:
            if task.place.world_size == 1:
                _end(task, task.job(ALONE))
            with joined(task.place, lambda message: _end(task, StrettoError(message))) as ranks:
                result = task.job(ranks)
            _end(task, result)
        except StrettoError as error:
            _end(task, error)
        except Exception as error:
            traceback.print_exc(file=Unfailing(sys.stderr))
            _end(task, StrettoError(f"Rank {task.place.rank} failed: {type(error).__name__}: {error}"))
