"""Which recordings a run trains on, so that another person's are not taken for the same dataset."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from stretto.files import write_text
from stretto.sealed import seal, unseal

_DIGITS = 10  # of a recording's hash


def marks_of(keys: Iterable[str]) -> set[str]:
    return {key[:_DIGITS] for key in keys}


def write_clip_list(path: Path, keys: Iterable[str]) -> None:
    write_text(path, seal({"clips": sorted(marks_of(keys))}))


def read_clip_list(path: Path) -> set[str] | None:
    """None if it is absent or damaged."""
    with suppress(OSError, ValueError, KeyError):
        return set(unseal(path.read_bytes())["clips"])
    return None
