"""Each audio file's content hash, remembered against its size and times, so that a warm start reads no audio."""

import os
import time
from collections.abc import Collection
from pathlib import Path

from stretto.data.cache.paths import read_index, write_index

# A file changed this recently could change again within one tick of a coarse file clock.
_SETTLED_NS = 2_000_000_000


def stamp(path: str) -> tuple[str, int]:
    """What changes whenever the file does, or "" if nothing can be relied on; and its size."""
    try:
        status = os.stat(path)  # noqa: PTH116 - a Path for each of 100,000 clips is slow
    except OSError:
        return "", 0
    settled = time.time_ns() - status.st_ctime_ns >= _SETTLED_NS
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}" if settled else "", status.st_size


class ContentHashes:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "hashes.json"
        self._known = {path: line for path, line in read_index(self._path).items() if isinstance(line, str)}
        self._changed = False

    def recall(self, path: str, stamp: str) -> str:
        """Or "" if the file is new or has changed."""
        then, _, key = self._known.get(path, "").rpartition(" ")
        return key if stamp and then == stamp else ""

    def remember(self, path: str, stamp: str, key: str) -> None:
        self._changed |= self._known.get(path) != f"{stamp} {key}"
        self._known[path] = f"{stamp} {key}"

    def forget_deleted(self, present: Collection[str]) -> None:
        """Files that are merely not in use, such as another speaker's, are kept."""
        for path in [path for path in self._known if path not in present and not Path(path).exists()]:
            del self._known[path]
            self._changed = True

    def all(self) -> set[str]:
        return {line.rpartition(" ")[2] for line in self._known.values()}

    def save(self) -> None:
        if self._changed:
            write_index(self._path, self._known)
