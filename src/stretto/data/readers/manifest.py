"""A JSON or JSON Lines manifest as a table, with its keys for a header."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stretto.data.readers.headers import names_an_id
from stretto.data.readers.table import Row, Table, require_few_columns, text_lines
from stretto.errors import InputError

# Numbers stay as they were written, since an id may be one. Raw tabs in strings are let through.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)
_OPENING = re.compile(r"""^\s*(?:\[\s*)?[{\[]\s*["']""", re.MULTILINE)
_VALUE_START = re.compile(r"[^\s,]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_OPENING_WITHIN = 2000
_LEVELS = 3

Entry = tuple[str, dict[str, Any] | str]  # its place, and its fields or what is wrong with it


def is_manifest(text: str) -> bool:
    return bool(_OPENING.search(text[:_OPENING_WITHIN]))


def _entry(place: str, value: object) -> Entry:
    if isinstance(value, list):
        value = {f"item {number}": item for number, item in enumerate(value, 1)}
    return place, value if isinstance(value, dict) else f"{place} is not a JSON object"


def _of_document(document: Any) -> list[Entry]:
    """A list of clips, perhaps under a key; or ids that each lead to a transcript or to a clip's fields."""
    if isinstance(document, list):
        return [_entry(f"entry {number}", value) for number, value in enumerate(document, 1)]
    lists = [value for value in document.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if lists and not any(key.lower() in ("text", "sentence") for key in document):
        return _of_document([value for values in lists for value in values])
    if all(isinstance(value, dict) for value in document.values()):
        return [(f"entry {n}", {"key": key} | value) for n, (key, value) in enumerate(document.items(), 1)]
    if any(names_an_id(key) for key in document):
        return [("line 1", document)]
    return [(f"entry {n}", {"key": key, "text": value}) for n, (key, value) in enumerate(document.items(), 1)]


def _values(text: str) -> Iterator[tuple[Any, int]]:
    """JSON values that follow one another, each with the place where it ends."""
    end = 0
    while start := _VALUE_START.search(text, end):
        value, end = _DECODER.raw_decode(text, start.start())
        yield value, end


def _of_lines(lines: list[str]) -> Iterator[Entry]:
    started = False
    for number, line in enumerate(lines, 1):
        line, place = line.strip(), f"line {number}"
        started = started or line.startswith(("{", "["))
        if not started or line in ("[", "]") or line.startswith(("#", "//")):  # a title, or a comment
            continue
        try:  # files that were joined can leave two objects on a line
            yield from (_entry(place, value) for value, _ in _values(line))
        except (ValueError, RecursionError) as error:
            yield place, f"{place} is not valid JSON ({getattr(error, 'msg', 'nested too deeply')})"


def _entries(path: Path, text: str) -> list[Entry]:
    values, problem = _values(text), ""
    try:
        first, end = next(values)
        if isinstance(first, list | dict) and not _VALUE_START.search(text, end):
            return _of_document(first)
        if "\n" in text[:end].lstrip():  # indented objects, one after another
            return _of_document([first, *(value for value, _ in values)])
    except json.JSONDecodeError as error:
        problem = f"{path}, line {error.lineno}: is not valid JSON ({error.msg})"
    except RecursionError:
        problem = f"{path}: is nested too deeply"
    entries = list(_of_lines(text_lines(path, text)))
    if problem and 2 * sum(isinstance(fields, dict) for _, fields in entries) < len(entries):
        raise InputError(f'{problem}. Write each clip as a line like {{"audio_filepath": "a.wav", "text": "Hello."}}.')
    return entries


def _flat(fields: dict[str, Any], prefix: str = "", levels: int = _LEVELS) -> Iterator[tuple[str, str]]:
    """Hugging Face nests the file as `audio.path`. Lists, such as word timings, are left out."""
    for key, value in fields.items():
        if isinstance(value, str):
            yield prefix + key.strip(), " ".join(value.split()) if "\n" in value else value.strip()
        elif isinstance(value, dict) and levels:
            yield from _flat(value, f"{prefix}{key}.", levels - 1)


def read_manifest(path: Path, text: str) -> Table:
    header: list[str] = []
    columns: dict[str, int] = {}
    rows = []
    for place, fields in _entries(path, text):
        cells = [""] * len(header)
        for key, value in _flat(fields) if isinstance(fields, dict) else ():
            if (column := columns.setdefault(key.lower(), len(header))) == len(header):
                header.append(key)
                cells.append("")
                require_few_columns(path, len(header))
            cells[column] = value
        fault = fields if isinstance(fields, str) else ""
        if _SURROGATE.search("".join(cells)):
            fault = f"{place} holds half of a Unicode surrogate pair"
        rows.append(Row(place, cells, 0, fault))
    return Table(
        header, [Row(r.place, r.cells + [""] * (len(header) - len(r.cells)), len(header), r.fault) for r in rows]
    )
