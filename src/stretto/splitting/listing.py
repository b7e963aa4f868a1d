"""A dataset's metadata.csv, in which every line that is not replaced stays as the user left it."""

import csv
import io
import re
from collections import Counter
from pathlib import Path

from stretto.data.split_record import guarded
from stretto.errors import InputError
from stretto.files import read_text

_ID = r"\d{3,}_\d{5,}"
_ROW = re.compile(rf'\s*"?(?:wavs[/\\])?({_ID})(?:\.wav)?"? *([|,;\t])')


class Listing:
    def __init__(self, path: Path) -> None:
        self.exists = path.exists()
        text = read_text(path) if self.exists else ""
        self._lines: list[str | None] = [*text.rstrip("\n").split("\n")] if text.strip() else []
        rows = {at: row for at, line in enumerate(self._lines) if (row := _ROW.match(line or ""))}
        if not rows and re.search(_ID, text):
            raise InputError(
                f"{path}: its lines no longer begin with the clips' ids, so none can be added. Save it as 'id|text'"
                " again, or give --out another folder."
            )
        self._places = {row[1]: at for at, row in rows.items()}
        # A spreadsheet may have saved it with a separator of its own.
        self._separator = next(iter(Counter(row[2] for row in rows.values()).most_common(1)), "|")[0]

    def __contains__(self, clip: str) -> bool:
        return clip in self._places

    def cell(self, clip: str) -> str:
        """All that follows the id, so that a column which was added counts as an edit."""
        line = self._lines[self._places[clip]] or ""
        return _ROW.sub("", line, count=1).removesuffix('"' if line.startswith('"') else "")

    def put(self, clip: str, text: str) -> None:
        if self._separator == "|":
            line = f"{clip}|{guarded(text)}"
        else:
            csv.writer(row := io.StringIO(), delimiter=self._separator).writerow([clip, guarded(text)])
            line = row.getvalue().rstrip("\r\n")
        if clip not in self:
            self._places[clip] = len(self._lines)
            self._lines.append(None)
        self._lines[self._places[clip]] = line

    def remove(self, clip: str) -> None:
        if clip in self:
            self._lines[self._places.pop(clip)] = None

    def text(self) -> str:
        return "".join(f"{line}\n" for line in self._lines if line is not None)
