"""A metadata file as a header and rows of equal width, whichever separator it uses."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from stretto.data import limits
from stretto.data.clips import SPLIT_IT
from stretto.data.readers.delimited import FESTVOX, SEPARATORS, SPACE, Line, split_lines, subsample
from stretto.data.readers.headers import names_an_id, text_rank
from stretto.data.readers.published import in_common_form
from stretto.data.readers.stray_separators import common_width, mend_commas, require_two_columns
from stretto.errors import InputError


class Row(NamedTuple):
    place: str  # such as "line 7"
    cells: list[str]
    width: int  # before it was padded
    fault: str = ""  # why its cells cannot be trusted


class Table(NamedTuple):
    header: list[str]  # empty if there is none
    rows: list[Row]


def text_lines(path: Path, text: str) -> list[str]:
    if text.count("\n") > 3 * limits.CLIPS:  # leaves room for blank lines
        raise InputError(f"{path}: has more lines than the limit of {limits.CLIPS:,} clips needs. Split the dataset.")
    if max(map(text.count, "|\t;,")) > limits.CELLS:
        raise InputError(f"{path}: has more cells than the limit of {limits.CELLS:,}. Remove unused rows and columns.")
    return text.replace("\n\ufeff", "\n").split("\n")  # joined files keep each one's byte order mark


def require_few_columns(path: Path, count: int) -> None:
    if count > limits.COLUMNS:
        raise InputError(f"{path}: has {count:,} columns, and the limit is {limits.COLUMNS}. Remove the unused ones.")


def _separator(lines: Sequence[str], names_audio: Callable[[str], bool]) -> str | None:
    """The one under which most lines name an audio file beside something else."""
    sample = subsample([line for line in lines if line.strip()])

    def score(separator: str) -> tuple[float, int]:
        """In a tie, shorter names win: a wrong split can leave a path at the end of a transcript."""
        names = [
            name
            for line in split_lines(sample, separator, names_audio)
            if len(line.cells) > 1
            and (name := next(filter(names_audio, line.cells[: 1 if separator == SPACE else limits.COLUMNS]), ""))
        ]
        return len(names) / (2 if separator == SPACE else 1), -sum(map(len, names))  # a space is also in 'id | text'

    scores = {separator: score(separator) for separator in SEPARATORS}
    best = max(scores, key=lambda separator: scores[separator])
    if scores[best][0]:
        return best
    return "|" if any(names_audio(line.strip()) for line in sample) else None  # names alone, for a vocoder


def _is_header(cells: Sequence[str]) -> bool:
    known = sum(names_an_id(cell) or text_rank(cell) is not None for cell in cells if len(cell) < 40)
    return len(cells) > 1 and known >= 1 + any(cell.endswith((".", "!", "?")) for cell in cells)


def _take_header(lines: list[Line], names_audio: Callable[[str], bool]) -> tuple[list[str], list[Line]]:
    """Above the first clip that is found stand titles, a header, and the rows of clips that are missing."""
    first, column = next(
        ((at, place) for at, line in enumerate(lines) for place, cell in enumerate(line.cells) if names_audio(cell)),
        (0, 0),
    )
    names = [line.cells[column] for line in subsample(lines[first:]) if column < len(line.cells)]
    names = [name for name in names if names_audio(name)]
    numbered, spaced = all(re.search(r"[\d.]", name) for name in names), any(" " in name for name in names)

    def could_be_a_clip(line: Line) -> bool:
        name = line.cells[column] if column < len(line.cells) else ""
        others = [cell for place, cell in enumerate(line.cells) if place != column]
        wordy = any(len(cell.split()) > 2 or cell.endswith((".", "!", "?")) for cell in others)
        if not name or (" " in name and not spaced):  # a title, unless it has a clip's columns and a sentence
            return wordy and len(line.cells) == len(lines[first].cells) and not _is_header(line.cells)
        if numbered and re.search(r"\d", name):
            return True
        # A header in another language is a few words, where the clips' names have numbers.
        return sum(map(bool, line.cells)) > 1 and not _is_header(line.cells) and (wordy or not numbered)

    above = lines[:first]
    at = max((at for at, line in enumerate(above) if _is_header(line.cells) and not could_be_a_clip(line)), default=-1)
    header = above[at].cells if at >= 0 else []
    rows = [line for line in above[at + 1 :] if could_be_a_clip(line)] + lines[first:]
    return header, [line for line in rows if line.cells != header]


def read_table(path: Path, text: str, names_audio: Callable[[str], bool]) -> Table | None:
    """None if no line names an audio file."""
    texts = text_lines(path, text)
    if max(map(len, texts)) > limits.LINE_CHARACTERS:
        number = next(number for number, line in enumerate(texts, 1) if len(line) > limits.LINE_CHARACTERS)
        raise InputError(
            f"{path}, line {number}: is longer than the limit of {limits.LINE_CHARACTERS:,} characters."
            f" Write one clip on each line, or {SPLIT_IT}."
        )
    texts = in_common_form(texts, names_audio)
    separator = _separator(texts, names_audio)
    if separator is None:
        return None
    header, lines = _take_header(split_lines(texts, separator, names_audio), names_audio)
    lines = [line for line in lines if not line.cells[0].startswith("#") or _is_row(line, names_audio)]
    if not lines:
        return None
    if separator in (",", ";"):
        lines = mend_commas(path, lines, header, separator, names_audio)
    if separator == SPACE:
        require_two_columns(path, lines)

    width = common_width([len(line.cells) for line in lines])
    if len(header) < min(len(line.cells) for line in lines):
        header = []  # it leaves a column out, and so may be out of step with the others
    width = len(header) or width
    require_few_columns(path, width)
    rows = []
    for line in lines:
        used = len(line.cells)
        while used > width and not line.cells[used - 1]:
            used -= 1
        fault = f"line {line.number} has {used} columns, not {width}" if used > width else ""
        if separator == FESTVOX and used < 2:
            fault = f'line {line.number} is not of the form ( id "text" )'
        cells = line.cells if len(line.cells) == width else (line.cells + [""] * width)[:width]
        rows.append(Row(f"line {line.number}", cells, used, fault))
    return Table(header, rows)


def _is_row(line: Line, names_audio: Callable[[str], bool]) -> bool:
    """Of a line that starts with '#': whether it is a clip's, and not a comment."""
    return any(map(names_audio, line.cells)) or (len(line.cells) > 1 and bool(re.fullmatch(r"#\S+", line.cells[0])))
