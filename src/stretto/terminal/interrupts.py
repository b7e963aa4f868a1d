"""Holding back the signals that would end the process, until the work is saved."""

import signal
import threading
from types import FrameType
from typing import Any, Self

from stretto.events import stop_token


def _present(*names: str) -> list[int]:
    return [getattr(signal, name) for name in names if hasattr(signal, name)]


_ALWAYS = _present("SIGINT", "SIGTERM")
# These are left alone if the caller ignores or handles them, as nohup does. Schedulers warn of a limit with the last.
_IF_FATAL = _present("SIGHUP", "SIGQUIT", "SIGBREAK", "SIGALRM", "SIGUSR1", "SIGUSR2", "SIGXCPU")
# A person repeats these to insist. The others come twice by themselves, as SIGHUP does when a terminal closes.
_INSISTENT = _present("SIGINT", "SIGTERM", "SIGQUIT", "SIGBREAK")


class DeferredInterrupts:
    """A signal sets the job's stop token, and is delivered on exit. A second Ctrl-C or SIGTERM is delivered at once."""

    def __init__(self) -> None:
        self.received: int | None = None
        self.stop = stop_token()
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # Python gives signals to no other
            fatal = [number for number in _IF_FATAL if signal.getsignal(number) is signal.SIG_DFL]
            self._handlers = {number: signal.signal(number, self._note) for number in (*_ALWAYS, *fatal)}
        return self

    def _note(self, number: int, _: FrameType | None) -> None:
        self.received = self.received or number
        self.stop.set()
        if number in _INSISTENT:
            self._restore([each for each in self._handlers if each in _INSISTENT])

    def _restore(self, numbers: list[int]) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL if self._handlers[number] is None else self._handlers[number])

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._restore(list(self._handlers))
        if self.received is not None and error_type is None:
            if signal.getsignal(self.received) is signal.SIG_IGN:
                # A shell's background jobs ignore SIGINT. This one stopped for it, and must not seem to be done.
                raise KeyboardInterrupt
            signal.raise_signal(self.received)
