"""The list of clips that a run was not trained on."""

import json
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from stretto.errors import InputError
from stretto.files import read_text, write_text


class HeldOutClip(BaseModel):
    id: str
    text: str  # "" if the dataset has no transcripts
    audio: str  # where the recording was when training last started
    speaker: str = ""  # if the run keeps speakers apart


class _HeldOutFile(BaseModel):
    model_config = ConfigDict(extra="forbid")  # so that a damaged key does not pass for one that is absent

    format_version: Literal[1] = 1
    clips: list[HeldOutClip]
    crc32: int | None = None


def _checksum(clips: Sequence[HeldOutClip]) -> int:
    """Not of the recordings' paths, which may be edited when a dataset moves."""
    return zlib.crc32(json.dumps([[clip.id, clip.text, clip.speaker] for clip in clips]).encode())


def write_held_out(path: Path, clips: Sequence[HeldOutClip]) -> None:
    # Python's json, because pydantic's refuses a file name whose bytes are not UTF-8.
    write_text(path, json.dumps(_HeldOutFile(clips=list(clips), crc32=_checksum(clips)).model_dump(), indent=1) + "\n")


def read_held_out(path: Path) -> list[HeldOutClip]:
    with suppress(ValueError, RecursionError):
        listed = _HeldOutFile.model_validate(json.loads(read_text(path)))
        if listed.crc32 in (None, _checksum(listed.clips)):
            return listed.clips
    raise InputError(f"{path}: is damaged, or from a newer Stretto. Training one more step rewrites it.")
