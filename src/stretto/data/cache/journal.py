"""Cache files that grow by appending, and the lock that gives each one writer."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from stretto.files import remove_partials, write_text, writing

log = logging.getLogger(__name__)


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


def read_journal(path: Path) -> tuple[dict[str, Any], bool]:
    """The JSON objects on its lines, merged, and whether every line could be read.

    A crash or a full disk leaves the last line unfinished. The file must then be rewritten before it is appended to.
    """
    values: dict[str, Any] = {}
    try:
        *lines, unfinished = path.read_bytes().split(b"\n")
    except OSError:
        return values, False
    whole = not unfinished
    for line in lines:
        try:
            values |= json.loads(line)
        except (ValueError, TypeError):
            whole = False
    return values, whole


def write_journal(path: Path, values: dict[str, Any]) -> None:
    write_text(path, json.dumps(values, separators=(",", ":")) + "\n")


def append_journal(path: Path, values: dict[str, Any]) -> None:
    with writing(path), path.open("a", encoding="utf-8") as file:
        file.write(json.dumps(values, separators=(",", ":")) + "\n")
