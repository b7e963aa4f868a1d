"""The list of clips that a run was not trained on."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from stretto.errors import InputError
from stretto.files import read_text, write_text


class HeldOutClip(BaseModel):
    id: str
    text: str  # "" if the dataset has no transcripts
    audio: str  # where the recording was when training last started
    speaker: str = ""  # if the run keeps speakers apart


class _HeldOutFile(BaseModel):
    format_version: Literal[1] = 1
    clips: list[HeldOutClip]


def write_held_out(path: Path, clips: Sequence[HeldOutClip]) -> None:
    # Python's json, because pydantic's refuses a file name whose bytes are not UTF-8.
    write_text(path, json.dumps(_HeldOutFile(clips=list(clips)).model_dump(), indent=1) + "\n")


def read_held_out(path: Path) -> list[HeldOutClip]:
    try:
        return _HeldOutFile.model_validate(json.loads(read_text(path))).clips
    except (ValueError, RecursionError):
        raise InputError(f"{path}: is damaged, or from a newer Stretto. Training one more step rewrites it.") from None
