"""Rows whose separator also occurs, unquoted, inside the transcript."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from stretto.data.readers.delimited import Line, subsample
from stretto.data.readers.headers import text_rank
from stretto.display import excerpt
from stretto.errors import InputError

_ROWS_FOR_A_PATTERN = 4


def common_width(widths: Sequence[int]) -> int:
    """A few rows with one cell more than the rest are a mistake; many are a column."""
    counts = Counter(widths)
    return max(width for width, count in counts.items() if 4 * count >= max(counts.values()))


def _rejoined(line: Line, separator: str, is_text: Callable[[int], bool]) -> Line:
    """With the separator before each cell for which `is_text` holds put back into the transcript."""
    cells, written = line.cells[:1], line.written[:1]
    for place in range(1, len(line.cells)):
        if is_text(place):
            written[-1] += separator + line.written[place]
            cells[-1] = written[-1].strip()
        else:
            cells.append(line.cells[place])
            written.append(line.written[place])
    return Line(line.number, cells, written)


def mend_commas(
    path: Path, lines: list[Line], header: Sequence[str], separator: str, names_audio: Callable[[str], bool]
) -> list[Line]:
    """People who type a CSV leave the transcript's own commas unquoted, but put a space after only those."""
    sample = subsample(lines)
    padded = 2 * sum(not line.cells[-1] for line in sample) >= len(sample)

    def by_spaces(line: Line, numbers: bool = False) -> Line:
        def is_text(place: int) -> bool:
            cell = line.written[place]
            if numbers and line.written[place - 1][-1:].isdigit() and re.match(r"\d{3}\b", cell):  # 1,000
                return place > 1
            closes = cell.startswith(('" ', "” ", "' ")) or cell in ('"', "”")
            ends = not cell and not padded and place == len(line.cells) - 1
            after_name = place == 1 and names_audio(line.cells[0])
            return (cell.startswith(" ") or closes or ends) and not after_name

        return _rejoined(line, separator, is_text)

    if 2 * sum(any(cell[:1] != " " for cell in line.written[1:] if cell) for line in sample) > len(sample):
        width = len(header) or common_width([len(by_spaces(line, numbers=True).cells) for line in sample])
        mended = [by_spaces(line) if len(line.cells) > width else line for line in lines]
        mended = [by_spaces(line, numbers=True) if len(line.cells) > width else line for line in mended]
    else:  # a space follows every separator, so only a last column can be told from the rest
        counts = Counter(len(line.cells) for line in sample if len(line.cells) > 1)
        width = len(header) or min((n for n, count in counts.items() if 10 * count >= len(sample)), default=2)
        if width > 2 and not (header and text_rank(header[-1]) is not None):
            return lines
        mended = [_rejoined(line, separator, lambda place: place >= width) for line in lines]

    joined = [old for old, new in zip(lines, mended, strict=True) if len(new.cells) < len(old.cells)]
    if not header and len(joined) >= max(0.8 * len(lines), _ROWS_FOR_A_PATTERN):
        for place in (width - 1, -1):
            values = [line.cells[place] for line in joined]
            if 2 * len(set(values)) <= len(values) and all(re.fullmatch(r"[\w -]{1,30}", value) for value in values):
                raise InputError(
                    f"{path}, line {joined[0].number}: {excerpt(values[0])} could be a column of its own, or part of"
                    " the transcript. Add a header row that names each column, or separate the columns with '|'."
                )
    return mended


def require_two_columns(path: Path, lines: Sequence[Line]) -> None:
    """Spaces cannot show a column between the id and the transcript."""
    starts = [line.cells[1].split()[0] for line in subsample(lines) if len(line.cells) > 1 and line.cells[1]]
    coded = all(re.search(r"[\d_]", word) for word in starts)
    if len(starts) >= _ROWS_FOR_A_PATTERN and (coded or len(set(starts)) <= min(len(starts) // 4, 3)):
        raise InputError(
            f"{path}, line {lines[0].number}: {excerpt(starts[0])} could be a column of its own, or part of the"
            " transcript. Separate the columns with '|'."
        )
