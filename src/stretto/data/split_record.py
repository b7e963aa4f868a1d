"""What `split` records beside its list. People share it, so it holds times, names and digests, and no text or path."""

import json
import re
import unicodedata
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

from pydantic import BaseModel, PrivateAttr, field_serializer

from stretto.data.cache.locations import digest
from stretto.data.clips import SPLIT_RECORD

# Where a spreadsheet would see a formula: in the transcript's own cell, or in one that it parts off at a comma.
_FORMULA = r"""(?=['"]*(?:[=+@]|-\w))"""
_UNGUARDED = re.compile(rf"""^(?=['"]*[-=+@])|(?<=[,;]){_FORMULA}""")
_GUARDED = re.compile(rf"""^'(?=['"]*[-=+@])|(?<=[,;])'{_FORMULA}""")


def guarded(text: str) -> str:
    """With an apostrophe before what a spreadsheet would run."""
    return _UNGUARDED.sub("'", text)


def text_digest(text: str) -> str:
    """Saving the list with another program may change spaces and quotes, and that is no edit."""
    return digest("".join(unicodedata.normalize("NFC", text).replace('"', "").split()).encode())


class Source(BaseModel):
    number: int  # with which its clips' ids begin
    name: str
    digest: str  # of the file; "" if version 1 recorded it
    model_made: bool


class Stretch(BaseModel):
    number: int
    recording: str
    start: float
    end: float


class WrittenClip(Stretch):
    id: str
    text_digest: str
    digests: list[str]  # that its file may have


class LeftOutStretch(Stretch):
    reason: str


class LeftOutLine(BaseModel):
    line: int
    reason: str


class Doubt(BaseModel):
    id: str
    reason: str

    @field_serializer("reason")
    def _without_quotations(self, reason: str) -> str:
        return "other words may be said in it than its transcript has" if "'" in reason else reason


class SplitRecord(BaseModel):
    format_version: Literal[2] = 2
    language: str = ""
    recogniser: str = ""
    model_made: bool = False  # some of the transcripts
    recordings: list[Source] = []
    clips: list[WrittenClip] = []
    doubtful: list[Doubt] = []
    left_out_audio: list[LeftOutStretch] = []
    left_out_text: list[LeftOutLine] = []  # these two are the last split's
    notes: list[str] = []
    _doubts: dict[tuple[str, str], list[str]] = PrivateAttr(default_factory=dict)

    def model_post_init(self, _: Any) -> None:
        texts = {clip.id: clip.text_digest for clip in self.clips}
        for doubt in self.doubtful:
            self._doubts.setdefault((doubt.id, texts.get(doubt.id, "")), []).append(doubt.reason)

    def transcript(self, cell: str) -> str:
        """The inverse of `guarded`, in a list that `split` wrote."""
        return _GUARDED.sub("", cell) if self.clips else cell

    def doubts(self, clip: str, text: str) -> list[str]:
        """They last until the user edits the transcript."""
        return self._doubts.get((clip, text_digest(text)), []) if self.doubtful else []


def _from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    """It held the whole report, and each recording's absolute path."""
    names = [PureWindowsPath(path).name for path in old["recordings"]]  # this kind of path takes either slash
    numbers = {clip["recording"]: int(clip["id"].partition("_")[0]) for clip in old["clips"]}

    def stretch(each: dict[str, Any]) -> dict[str, Any]:
        name = PureWindowsPath(each["recording"]).name
        number = numbers.get(each["recording"]) or (names.index(name) + 1 if name in names else 0)
        return each | {"recording": name, "number": number}

    def clip(each: dict[str, Any]) -> dict[str, Any]:
        digests = old["written"].get(f"wavs/{each['id']}.wav", [])
        return stretch(each) | {"text_digest": text_digest(each["text"]), "digests": digests}

    return old | {
        "recordings": [
            Source(number=n, name=name, digest="", model_made=old["model_made"]) for n, name in enumerate(names, 1)
        ],
        "clips": list(map(clip, old["clips"])),
        "left_out_audio": list(map(stretch, old["left_out_audio"])),
    }


def parse_split_record(folder: Path) -> SplitRecord | None:
    """None if there is none that `split` wrote."""
    try:
        found = json.loads((folder / SPLIT_RECORD).read_bytes())
        return SplitRecord.model_validate(found if "format_version" in found else _from_version_1(found))
    except (OSError, ValueError, TypeError, LookupError, AttributeError, RecursionError):
        return None


def read_split_record(folder: Path) -> SplitRecord:
    return parse_split_record(folder) or SplitRecord()
