"""A Kaldi data folder as one table: `text`, joined to `wav.scp`, `segments` and `utt2spk`."""

import os
from pathlib import Path

from stretto.data import limits
from stretto.data.readers.table import Row, Table, text_lines
from stretto.files import read_text

KALDI_FILES = ("text", "wav.scp")
ID_COLUMN = "Kaldi's key"
_HEADER = [ID_COLUMN, "path", "text", "speaker", "offset", "end"]


def is_kaldi(path: Path) -> bool:
    return path.name in KALDI_FILES and all(os.path.isfile(path.with_name(name)) for name in KALDI_FILES)  # noqa: PTH113


def _entries(path: Path) -> list[tuple[int, str, str]]:
    """Each line's number, key and value."""
    lines = text_lines(path, read_text(path, limits.METADATA_BYTES)) if path.exists() else []
    fields = [(number, line.split(None, 1)) for number, line in enumerate(lines, 1)]
    return [(number, parts[0], "".join(parts[1:]).strip()) for number, parts in fields if parts]


def read_kaldi(path: Path) -> Table:
    files, segments, speakers = (
        {key: value for _, key, value in _entries(path.with_name(name))} for name in ("wav.scp", "segments", "utt2spk")
    )
    if all(key == speaker for key, speaker in speakers.items()):  # Kaldi's way to say that they are unknown
        speakers = {}
    rows = []
    for number, key, text in _entries(path):
        place, segment = f"line {number}", segments.get(key, "").split()
        recording, start, end = segment[:3] if len(segment) >= 3 else (key, "", "")
        file, fault = files.get(recording, ""), ""
        if segments and len(segment) < 3:
            fault = f"segments has no recording, start and end for it ({place})"
        elif not file:
            fault = f"wav.scp has no file for it ({place})"
        elif file.endswith("|"):
            fault = f"wav.scp gives a command for it, which is never run; give the file's path instead ({place})"
        cells = [key, "" if fault else file, text, speakers.get(key, ""), start, "" if end == "-1" else end]
        rows.append(Row(place, cells, len(cells), fault))
    return Table(_HEADER, rows)
