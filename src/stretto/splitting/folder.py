"""The folder that `split` writes. It replaces only what it wrote itself, and only while that is unchanged."""

import io
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from pydantic import BaseModel, ValidationError

from stretto.audio.waveform import Samples
from stretto.data.cache.journal import sole_writer
from stretto.data.cache.locations import cache_path, digest
from stretto.data.clips import SPLIT_RECORD
from stretto.errors import InputError
from stretto.files import write_text, writing

METADATA = "metadata.csv"
_STAGING = ".split-unfinished"
_CLIP = re.compile(r"wavs/\d{3,}_\d{5,}\.wav")


class _Record(BaseModel):
    recordings: list[str]
    written: dict[str, list[str]]  # each file's hashes: the old and the new, while it is being replaced


def clip_id(recording: int, clip: int, recordings: int) -> str:
    return f"{recording + 1:0{max(len(str(recordings)), 3)}}_{clip + 1:05}"


def _hash(path: Path) -> str:
    with writing(path):
        return digest(path.read_bytes()) if path.is_file() and not path.is_symlink() else ""


class DatasetFolder:
    def __init__(self, path: Path, recordings: Sequence[Path], text: Path | None) -> None:
        self.path, self._staging = path, path / _STAGING
        self._recordings = [str(recording.resolve()) for recording in recordings]
        self._inputs = {*self._recordings, *([str(text.resolve())] if text else [])}

    def _refusal(self, name: str, cause: str) -> InputError:
        return InputError(f"{self.path / name}: {cause}. Give --out another folder, or move this file away.")

    def _record(self) -> _Record:
        if not os.path.lexists(path := self.path / SPLIT_RECORD):
            return _Record(recordings=[], written={})
        try:
            return _Record.model_validate(json.loads(path.read_bytes()))
        except (OSError, ValueError, ValidationError, RecursionError):
            raise self._refusal(SPLIT_RECORD, "is not one that 'stretto split' wrote, and would be replaced") from None

    def check(self) -> dict[str, list[str]]:
        """Refuses a folder in which something would be lost. Returns the files of an earlier split."""
        with writing(self.path):
            home = next(path for path in (self.path / "wavs").absolute().joinpath("x").parents if os.path.lexists(path))
            if not home.is_dir() or not os.access(home, os.W_OK | os.X_OK):
                raise InputError(f"{home}: is not a folder that can be written to. Give --out another.")
            clips = [f"wavs/{path.name}" for path in self.path.glob("wavs/*.wav")]
        record = self._record()
        present = [name for name in (METADATA, *filter(_CLIP.fullmatch, clips)) if os.path.lexists(self.path / name)]
        for name in present:
            if name not in record.written or str((self.path / name).resolve()) in self._inputs:
                raise self._refusal(name, "is already there, and would be replaced")
            if _hash(self.path / name) not in record.written[name]:
                raise self._refusal(name, "has been edited since it was split, and would be replaced")
        names = {Path(recording).name for recording in self._recordings}
        if present and (lost := [path for path in record.recordings if Path(path).name not in names]):
            raise InputError(
                f"{self.path}: holds the clips of {lost[0]}, which would be removed. To add recordings, give them all"
                " in one command; those that were heard before take little time. Or give --out another folder."
            )
        return {name: record.written[name] for name in present}

    @contextmanager
    def staging(self) -> Iterator[None]:
        """Clips are made out of sight, so that the folder never holds a list beside another split's clips."""
        with sole_writer(cache_path("splits", str(self.path.resolve()))):
            shutil.rmtree(self._staging, ignore_errors=True)
            try:
                with writing(self.path):
                    (self._staging / "wavs").mkdir(parents=True)
                yield
            finally:
                shutil.rmtree(self._staging, ignore_errors=True)

    def add_clip(self, name: str, samples: Samples, rate: int) -> None:
        # A lossy decoder overshoots, and turning such a clip down is better than flattening its peaks.
        scaled = samples / max(float(np.abs(samples).max()), 1.0)
        with writing(self.path), (self._staging / "wavs" / f"{name}.wav").open("wb") as file:
            buffer = io.BytesIO()
            soundfile.write(buffer, scaled, rate, "PCM_16", format="WAV")
            file.write(buffer.getvalue())

    def publish(self, transcripts: Iterable[tuple[str, str]], report: dict[str, Any]) -> None:
        rows = list(transcripts)
        write_text(self._staging / METADATA, "".join(f"{name}|{text}\n" for name, text in rows))
        old = self.check()
        new = {name: [_hash(self._staging / name)] for name in (*(f"wavs/{name}.wav" for name, _ in rows), METADATA)}

        def record(written: dict[str, list[str]]) -> None:
            content = report | {"recordings": self._recordings, "written": written}
            write_text(self.path / SPLIT_RECORD, json.dumps(content, indent=1) + "\n")

        record({name: old.get(name, []) + new.get(name, []) for name in old | new})
        with writing(self.path):
            (self.path / "wavs").mkdir(exist_ok=True)
            for name in old:  # the list goes first, and comes last
                (self.path / name).unlink()
            for name in new:
                shutil.move(self._staging / name, self.path / name)
        record(new)
