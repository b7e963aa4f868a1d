"""Splitting the lines of a metadata file into cells."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple, TypeVar

Item = TypeVar("Item")

FESTVOX, SPACE = "()", " "
SEPARATORS = (FESTVOX, "|", "\t", ";", ",", SPACE)

_FESTVOX_ENTRY = re.compile(r'\(\s*([^\s"“]+)\s*["“](.*?)["”]\s*\)\s*(?=$|;|\(\s*[^\s"“]+\s*["“])')
_FESTVOX_START = re.compile(r'\s*\(\s*([^\s"“]+)')
_SPACED = re.compile(r"(\S+?)(?:\s*[:=]|\s+-)?\s+(.*)")
_QUOTED = re.compile(r' *"((?:[^"]|"")*+)" *| *"((?:[^"\\]|\\.)*+)" *')
_LINES_IN_A_CELL = 20
_SAMPLE_ROWS = 200
_LIKE_A_CLIP = re.compile(r"\S*[a-zA-Z_/]\S*\d\S*|\d+|\S+\.\w{3,4}")


class Line(NamedTuple):
    number: int
    cells: list[str]
    written: list[str]  # the same cells with their quotes and spaces


def subsample(items: Sequence[Item]) -> Sequence[Item]:
    """Evenly spaced items from the whole length."""
    return items[:: len(items) // _SAMPLE_ROWS + 1]


def _festvox(line: str) -> list[list[str]]:
    """A line that is malformed gives its id alone."""
    if line.startswith(";"):  # a comment
        return []
    if not (entries := _FESTVOX_ENTRY.findall(line.strip())):
        return [[start[1] if (start := _FESTVOX_START.match(line)) else line]]
    return [[name, re.sub(r'\\(["\\])', r"\1", text)] for name, text in entries]


def _is_one_cell(cell: str, separator: str, names_audio: Callable[[str], bool]) -> bool:
    """Whether it is wholly quoted, and not a lone quote on one row that meets another further down."""
    if not _QUOTED.fullmatch(cell):
        return False
    if "\n" not in cell or separator not in ",;":
        return "\n" not in cell or separator not in cell
    starts = [line.partition(separator)[0].strip() for line in cell.split("\n")[1:] if separator in line]
    pieces = [piece.strip() for piece in re.split(f"[\n{separator}]", cell)]
    return not (any(map(_LIKE_A_CLIP.fullmatch, starts)) or any(map(names_audio, pieces)))


def _first_row(lines: Sequence[str], separator: str, names_audio: Callable[[str], bool]) -> list[str]:
    """Its cells as written. A separator or a line break is text only inside a wholly quoted cell."""
    readings = []
    for escape in (None, "\\"):  # quotes inside a cell are doubled, or escaped
        reader = csv.reader(lines, delimiter=separator, escapechar=escape, skipinitialspace=True)
        with suppress(csv.Error):
            # csv finds where cells end. It drops their quotes and spaces, which may yet prove to be text.
            spans = [cell.count(separator) + 1 for cell in next(reader)]
            pieces = iter("\n".join(lines[: reader.line_num]).split(separator))
            cells = [separator.join(islice(pieces, span)) for span in spans]
            if all(_is_one_cell(cell, separator, names_audio) for cell in cells if separator in cell or "\n" in cell):
                readings.append(cells)
    # The wrong convention ends a quoted cell early.
    return max(readings, key=lambda cells: len("".join(cells)), default=lines[0].split(separator))


def _rows(lines: Sequence[str], separator: str, names_audio: Callable[[str], bool]) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number and cells. Rows are parsed one by one, so that a lone quote cannot merge the rest."""
    start = 0
    while start < len(lines):
        if '"' in lines[start]:
            cells = _first_row(lines[start : start + _LINES_IN_A_CELL], separator, names_audio)
        else:
            cells = lines[start].split(separator)
        yield start + 1, cells
        start += 1 + "".join(cells).count("\n")


def _unquoted(cell: str) -> str | None:
    if not (match := _QUOTED.fullmatch(cell)):
        return None
    text = match[1].replace('""', '"') if match[1] is not None else re.sub(r'\\(["\\])', r"\1", match[2])
    return re.sub(r"\s*\n\s*", " ", text)


def _needed_quotes(cell: str, separator: str) -> bool:
    return any(mark in cell.strip()[1:-1] for mark in ('"', "\n", separator))


def _quotes_are_syntax(rows: Sequence[list[str]], separator: str, names_audio: Callable[[str], bool]) -> bool:
    """Between pipes and tabs, quotes are text as in LJSpeech, unless a spreadsheet seems to have written the file."""
    if separator in ",;":
        return True
    cells = [cell for row in rows for cell in row if '"' in cell]
    if any(_unquoted(cell) is None for cell in cells):
        return False
    filled = [row for row in rows if len(row) > 1]
    return (
        any(_needed_quotes(cell, separator) for cell in cells)
        or any(names_audio(cell.strip()[1:-1]) for cell in cells[:_SAMPLE_ROWS])
        or (separator == "\t" and all("," in cell or ";" in cell for cell in cells))  # as Excel quotes
        or (len(filled) > 2 and 10 * sum('"' in "".join(row) for row in filled) >= 9 * len(filled))
    )


def _out_of_spreadsheet(lines: Sequence[str]) -> Sequence[str]:
    """Undo what a spreadsheet does to 'id|text': it cuts lines at commas, pads them alike, and quotes the pieces."""
    for separator in ",;":
        if not any(line.endswith(separator) or (line.startswith('"') and "|" in line) for line in lines):
            continue
        rows = [cells for line in lines for _, cells in _rows([line], separator, bool)]
        filled = [row for row in rows if row != [""]]
        whole = any("|" in (_unquoted(row[0]) or "") for row in filled)
        padded = len(filled) > 2 and sum(not row[-1] for row in filled) > 1
        if len({len(row) for row in filled}) == 1 and (whole or padded):
            return [separator.join(_unquoted(cell) or cell for cell in row).rstrip(separator) for row in rows]
    return lines


def split_lines(lines: Sequence[str], separator: str, names_audio: Callable[[str], bool]) -> list[Line]:
    """The rows that are not blank."""
    if separator == FESTVOX:
        rows = [(number, cells) for number, line in enumerate(lines, 1) for cells in _festvox(line)]
    elif separator == SPACE:
        matches = [(line, _SPACED.fullmatch(line.strip())) for line in lines]
        rows = [(number, list(match.groups()) if match else [line]) for number, (line, match) in enumerate(matches, 1)]
    else:
        rows = list(_rows(_out_of_spreadsheet(lines) if separator == "|" else lines, separator, names_audio))
    quoting = separator != FESTVOX and _quotes_are_syntax([cells for _, cells in rows], separator, names_audio)

    def read(cell: str) -> str:
        text = None if separator == FESTVOX else _unquoted(cell)
        if text is not None and (quoting or _needed_quotes(cell, separator) or names_audio(text)):
            return text.strip()
        return cell.strip()

    split = [Line(number, [read(c) if '"' in c else c.strip() for c in cells], cells) for number, cells in rows]
    return [line for line in split if any(line.cells)]
