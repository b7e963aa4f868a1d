"""Telling the files that Stretto wrote from others of the same names, without a mark on either."""

from contextlib import suppress
from pathlib import Path

from stretto.data.cache.locations import cache_path, digest


def _receipt(path: Path) -> Path:
    return cache_path("spoken", digest(path.read_bytes()))


def give_receipt(path: Path) -> None:
    with suppress(OSError):  # without its receipt, the file is only kept where it could have been replaced
        receipt = _receipt(path)
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.touch()


def has_receipt(path: Path) -> bool:
    return path.is_file() and _receipt(path).exists()
