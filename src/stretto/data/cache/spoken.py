"""Telling the numbered files that `speak` wrote from recordings of the same names, without a mark on either."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from stretto.data.cache.locations import cache_path, digest
from stretto.errors import InputError


def _receipt(path: Path) -> Path:
    return cache_path("spoken", digest(path.read_bytes()))


def note_spoken(path: Path) -> None:
    with suppress(OSError):  # without its receipt, the file is only kept where it could have been replaced
        receipt = _receipt(path)
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.touch()


def require_spoken_or_absent(paths: Iterable[Path]) -> None:
    for path in paths:
        if os.path.lexists(path) and not (path.is_file() and _receipt(path).exists()):
            raise InputError(
                f"{path}: would be overwritten, and is not known to come from 'speak'. Give -o another folder, or move"
                " or delete the numbered files."
            )
