"""Reading people's text files, and writing files that a crash cannot leave half-written."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import chardet
from rich import filesize

from stretto.errors import InputError
from stretto.events import Log

log = Log(__name__)

StrPath = str | os.PathLike[str]
PARTIAL_SUFFIX = ".partial"

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_SHEET_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1\x15")  # .xlsx and .ods, .xls, Parquet
_MAX_TEXT_BYTES = 200_000_000


def _is_western(data: bytes) -> bool:
    """Damaged UTF-8, and other scripts' code pages, would also decode as Windows-1252, but to nonsense."""
    high = len(data) - len(data.translate(None, bytes(range(128, 256))))
    in_runs = sum(len(run[0]) for run in re.finditer(rb"[\x80-\xff]{3,}", data))
    return data.decode("utf-8", "ignore").isascii() and 3 * in_runs <= high


def _encoding(data: bytes) -> str:
    if data.isascii() and 0 not in data:  # spares a dataset of many small files the detector's time
        return "ascii"
    found = chardet.detect(data, max_bytes=len(data), include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    if found not in ("utf-16", "utf-32") and data.count(0) > len(data) // 8:  # short UTF-16 can be read backwards
        return "utf-16-le" if data[1::2].count(0) > data[::2].count(0) else "utf-16-be"
    if found is None or found == "cp1252":  # None also for text that starts like a binary format, as 'ID3|Hi' does
        return "cp1252" if _is_western(data) else "utf-8"
    return found


def read_with_encoding(path: Path, max_bytes: int) -> tuple[str, str]:
    """As `read_text`, but it returns the encoding's name and gives no warning."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    if len(data) > max_bytes:
        limit = filesize.decimal(max_bytes, precision=0)
        raise InputError(f"{path}: is larger than the limit of {limit}. Check that it is the right file.")
    if data.startswith(_SHEET_MARKS):
        raise InputError(f"{path}: is a workbook or an archive, not plain text. Export it as CSV or text, in UTF-8.")
    try:
        text = data.decode(encoding := _encoding(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not text in a known encoding. Save the file as UTF-8.") from None
    if "\0" in text:
        raise InputError(f"{path}: holds binary data. Give a plain text file, saved as UTF-8.")
    # DOS ends a file with Ctrl-Z.
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a").lstrip("\ufeff"), encoding


def read_text(path: Path, max_bytes: int = _MAX_TEXT_BYTES) -> str:
    """The text of a UTF-8, UTF-16 or Windows-1252 file, with Unix line ends."""
    text, encoding = read_with_encoding(path, max_bytes)
    if encoding == "cp1252" and (word := re.search(r"\w{0,20}[^\x00-\x7f]\w{0,20}", text)):
        log.warning(
            "%s is not UTF-8; reading it as Windows-1252, as in %r. If that is wrong, save it as UTF-8.", path, word[0]
        )
    return text


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report a failure to write `path` as the user's to fix."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise InputError(
            f"{path}: cannot be written ({cause}). Check the path, its permissions and free space."
        ) from None


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path, scratch: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path, in `scratch` or beside `path`, that becomes `path` once it is safely on disk."""
    partial = (scratch or path.parent) / f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}"
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield partial
            _sync(partial, os.O_RDWR)
            partial.replace(path)
            if os.name == "posix":
                _sync(path.parent, os.O_RDONLY)
    finally:
        with suppress(OSError):
            partial.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def remove_partials(folder: Path) -> None:
    """Delete what killed writers left. The caller must be the folder's only writer."""
    for leftover in folder.glob(f".{'?' * 32}{PARTIAL_SUFFIX}"):
        with writing(leftover):
            leftover.unlink()
