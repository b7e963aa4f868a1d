"""A process that `launcher` starts. Its orders come on standard input, and its outcome goes into a file."""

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

from stretto.errors import StrettoError
from stretto.notes import show_notes
from stretto.ranks.group import ALONE, Ranks
from stretto.ranks.joining import joined
from stretto.ranks.place import Place


class Orders(NamedTuple):
    job: Callable[[Ranks], Any]
    place: Place
    log_level: int
    outcome: Path


def _end(orders: Orders, outcome: object) -> NoReturn:
    partial = orders.outcome.with_suffix(f".{threading.get_ident()}")
    partial.write_bytes(pickle.dumps(outcome))
    partial.replace(orders.outcome)
    sys.stderr.flush()
    os._exit(isinstance(outcome, Exception))  # an orderly exit could wait for ranks that are gone


def _end_with_the_launcher() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    os._exit(1)


def work() -> NoReturn:
    orders: Orders = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_the_launcher, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with show_notes(orders.log_level or logging.WARNING):
        try:
            if orders.place.world_size == 1:
                _end(orders, orders.job(ALONE))
            with joined(orders.place, lambda message: _end(orders, StrettoError(message))) as ranks:
                result = orders.job(ranks)
            _end(orders, result)
        except StrettoError as error:
            _end(orders, error)
        except Exception as error:
            traceback.print_exc()
            _end(orders, StrettoError(f"Rank {orders.place.rank} failed: {type(error).__name__}: {error}"))
