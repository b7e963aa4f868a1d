"""Cache files that grow by appending, and the lock that gives each one writer."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from stretto.events import Log
from stretto.files import remove_partials, write_text, writing
from stretto.sealed import seal, unseal

log = Log(__name__)


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Wait for any other process that writes to `folder`. The system frees the lock of one that dies."""
    lock = FileLock(folder / "lock")
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=1)
        except Timeout:
            log.info("Waiting for another process that is preparing the same data.")
            lock.acquire()
    try:
        remove_partials(folder)
        yield
    finally:
        lock.release()


class Journal(NamedTuple):
    values: dict[str, Any]  # the JSON objects on its intact lines, merged
    whole: bool  # if not, the file must be rewritten before it is appended to
    damaged: bool  # more than by a crash or a full disk, which only leave the last line unfinished


def read_journal(path: Path) -> Journal:
    values, damaged = dict[str, Any](), False
    try:
        *lines, unfinished = path.read_bytes().split(b"\n")
    except OSError:
        return Journal(values, False, False)
    for line in lines:
        try:
            values |= unseal(line)
        except ValueError:
            damaged = True
    return Journal(values, not (unfinished or damaged), damaged)


def write_journal(path: Path, values: dict[str, Any]) -> None:
    write_text(path, seal(values))


def append_journal(path: Path, values: dict[str, Any]) -> None:
    with writing(path), path.open("a", encoding="utf-8") as file:
        file.write(seal(values))
