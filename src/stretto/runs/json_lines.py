"""Files of one JSON object a line, each with a `step`, that grow as a run trains."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from stretto.files import replacing, writing


def _parsed(line: bytes) -> dict[str, Any] | None:
    """None for a line that a crash cut short or left as zeros."""
    try:
        record = json.loads(line)
    except ValueError:
        return None
    return record if line.endswith(b"\n") and isinstance(record, dict) and isinstance(record.get("step"), int) else None


class JsonLines:
    def __init__(self, path: Path) -> None:
        self.path, self._read_bytes = path, 0

    def rewind(self, step: int, redone: str | None = None) -> None:
        """Drop what was recorded after `step`, since it will be done again, and what at `step` has the key `redone`."""

        def stays(record: dict[str, Any] | None) -> bool:
            return record is not None and record["step"] + (redone in record) <= step

        if self.path.exists():
            with replacing(self.path) as partial, self.path.open("rb") as old, partial.open("wb") as new:
                new.writelines(line for line in old if stays(_parsed(line)))

    def append(self, record: Mapping[str, Any]) -> None:
        with writing(self.path), self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")

    def sync(self) -> None:
        with writing(self.path), self.path.open("ab") as file:
            os.fsync(file.fileno())

    def unread(self) -> Iterator[dict[str, Any]]:
        """The records that this object has not yet returned."""
        if self.path.exists():
            with self.path.open("rb") as file:
                file.seek(self._read_bytes)
                for line in file:
                    self._read_bytes += len(line)
                    if record := _parsed(line):
                        yield record
