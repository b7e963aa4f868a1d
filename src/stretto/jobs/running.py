"""What every long call has in common."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from stretto.events import Listener, StoppedError, listening
from stretto.terminal.progress import ProgressLine


@contextmanager
def job(progress: bool, on_event: Listener | None, stop: threading.Event | None) -> Iterator[None]:
    """A stop leaves the block quietly, so what follows it returns the result of a stopped call."""
    with ProgressLine() if progress else nullcontext() as line, listening(line, on_event, stop=stop):  # noqa: SIM117
        with suppress(StoppedError):
            yield
