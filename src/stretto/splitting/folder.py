"""The folder that `split` writes. It replaces only what it wrote itself, and only while that is unchanged."""

import io
import json
import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np
import soundfile
from pydantic import BaseModel

from stretto.data.cache.journal import sole_writer
from stretto.data.cache.locations import cache_path, digest
from stretto.data.clips import SPLIT_RECORD
from stretto.errors import InputError
from stretto.events import counting
from stretto.files import write_text, writing
from stretto.overwriting import require_replaceable
from stretto.splitting.recording import LongRecording
from stretto.splitting.report import SplitReport

METADATA = "metadata.csv"
_STAGING = ".split-unfinished"
_CLIP = re.compile(r"wavs/\d{3,}_\d{5,}\.wav")


class _Record(BaseModel):
    recordings: list[str]
    written: dict[str, list[str]]  # each file's hashes: the old and the new, while it is being replaced


def _hash(path: Path) -> str:
    with writing(path):
        return digest(path.read_bytes()) if path.is_file() and not path.is_symlink() else ""


class DatasetFolder:
    def __init__(self, path: Path, recordings: Sequence[Path]) -> None:
        self.path, self._staging = path, path / _STAGING
        self._recordings = [str(recording.resolve()) for recording in recordings]

    def check(self) -> dict[str, list[str]]:
        """Refuses a folder in which something would be lost. Returns the files of an earlier split."""
        with writing(self.path):
            home = next(path for path in (self.path / "wavs").absolute().joinpath("x").parents if os.path.lexists(path))
            if not home.is_dir() or not os.access(home, os.W_OK | os.X_OK):
                raise InputError(f"{home}: is not a folder that can be written to. Give --out another.")
            clips = filter(_CLIP.fullmatch, [f"wavs/{path.name}" for path in self.path.glob("wavs/*.wav")])
        record, ours = _Record(recordings=[], written={}), {}
        with suppress(OSError, ValueError):
            record = _Record.model_validate_json((self.path / SPLIT_RECORD).read_bytes())
        for name in (names := [METADATA, *clips]):
            path = self.path / name
            if _hash(path) in record.written.get(name, []) and str(path.resolve()) not in self._recordings:
                ours[name] = record.written[name]
        require_replaceable([self.path / SPLIT_RECORD], lambda _: bool(record.written))
        require_replaceable(self.path / name for name in names if name not in ours)
        given = {Path(recording).name for recording in self._recordings}
        if ours and (lost := [path for path in record.recordings if Path(path).name not in given]):
            raise InputError(
                f"{self.path}: holds the clips of {lost[0]}, which would be removed. To add recordings, give them all"
                " in one command; those that were heard before take little time. Or give --out another folder."
            )
        return ours

    def write(self, report: SplitReport, recordings: Sequence[LongRecording]) -> None:
        """Clips are made out of sight, so that the folder never holds a list beside another split's clips."""
        spans = [[(c.start, c.end) for c in report.clips if c.recording == each.path] for each in recordings]
        sounds = (
            (samples, each.rate)
            for each, own in zip(recordings, spans, strict=True)
            for samples in each.excerpts(own, each.rate)
        )
        names = [f"wavs/{clip.id}.wav" for clip in report.clips]
        with sole_writer(cache_path("splits", str(self.path.resolve()))), writing(self.path):
            try:
                (self._staging / "wavs").mkdir(parents=True, exist_ok=True)
                for name, (samples, rate) in zip(counting("writing clip", names, len(names)), sounds, strict=True):
                    # A lossy decoder overshoots, and turning such a clip down is better than flattening its peaks.
                    scaled = samples / max(float(np.abs(samples).max()), 1.0)
                    soundfile.write(buffer := io.BytesIO(), scaled, rate, "PCM_16", format="WAV")
                    (self._staging / name).write_bytes(buffer.getvalue())
                write_text(self._staging / METADATA, "".join(f"{clip.id}|{clip.text}\n" for clip in report.clips))
                self._publish({name: [_hash(self._staging / name)] for name in (*names, METADATA)}, report)
            finally:
                shutil.rmtree(self._staging, ignore_errors=True)

    def _publish(self, new: dict[str, list[str]], report: SplitReport) -> None:
        def record(written: dict[str, list[str]]) -> None:
            content = asdict(report) | {"recordings": self._recordings, "written": written}
            write_text(self.path / SPLIT_RECORD, json.dumps(content, indent=1, default=str) + "\n")

        old = self.check()
        record({name: old.get(name, []) + new.get(name, []) for name in old | new})
        (self.path / "wavs").mkdir(exist_ok=True)
        for name in old:  # the list goes first, and comes last
            (self.path / name).unlink()
        for name in new:
            shutil.move(self._staging / name, self.path / name)
        record(new)
