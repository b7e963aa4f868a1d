"""The clips that a metadata file or a manifest lists."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from stretto.audio.parts import Span
from stretto.data import limits
from stretto.data.clips import SPLIT_IT, Clip, Corpus, Finding, require_few_clips, transcript_fault
from stretto.data.readers.columns import Columns
from stretto.data.readers.delimited import subsample
from stretto.data.readers.kaldi import ID_COLUMN, is_kaldi, read_kaldi
from stretto.data.readers.locate import AudioFinder, shared_folders, split_name, without_suffix
from stretto.data.readers.manifest import is_manifest, read_manifest
from stretto.data.readers.speakers import folder_speakers
from stretto.data.readers.table import Row, Table, read_table
from stretto.data.readers.times import Times
from stretto.data.settings import DataSettings
from stretto.data.split_record import SplitRecord, read_split_record
from stretto.display import excerpt, printable
from stretto.errors import InputError
from stretto.files import read_text


class Listing(NamedTuple):
    path: Path
    table: Table
    columns: Columns
    audio_column: int
    finder: AudioFinder


class NoAudioNamedError(InputError):
    """The file is no list of clips, or its clips are elsewhere."""


class _Entry(NamedTuple):
    row: Row
    id: str
    text: str
    files: list[Path]
    part: Span | None
    speaker: str = ""


def open_listing(path: Path, attempts: Sequence[tuple[AudioFinder, bool]], settings: DataSettings) -> Listing:
    """Read the file with the first finder, searching or not, that finds half of its clips; else with the best."""
    text = read_text(path, limits.METADATA_BYTES)
    if not text.strip():
        raise NoAudioNamedError(f"{path}: is empty. Write a line of 'id|text' for each clip.")
    manifest = read_manifest(path, text) if is_manifest(text) else None
    choice = settings.audio_column
    if is_kaldi(path):
        manifest, choice = read_kaldi(path), "path"
    best, best_share = None, 0.0
    for finder, search in attempts:
        if best and finder is not best.finder:  # a folder that has some of the clips is the dataset's own
            break
        find = partial(finder.find, search=search)
        table = manifest or read_table(path, text, partial(finder.has, search=search))
        if not table or not table.rows:
            continue
        require_few_clips(path, len(table.rows))
        columns = Columns(path, table)
        if (column := columns.audio(choice, find)) is None:
            continue
        sample = subsample(table.rows)
        share = sum(bool(find(row.cells[column])) for row in sample) / len(sample)
        if share > best_share:
            best, best_share = Listing(path, table, columns, column, finder), share
        if share >= 0.5:
            break
    if best is None:
        raise NoAudioNamedError(
            f"{path}: no line names an audio file in or below {attempts[0][0].root}; the first is"
            f" {excerpt(text.lstrip().partition(chr(10))[0], 60)}. Write each line as 'id|text', for a clip at"
            " wavs/id.wav, or name the clips' folder with --set data.audio_folder=DIR. If this is the whole text"
            f" that was read, {SPLIT_IT}."
        )
    return best


def _ids(names: Sequence[str]) -> list[str]:
    """File names without their extension, and with their folders only where those tell clips apart."""
    split = [(folder, without_suffix(base)) for folder, base in map(split_name, names)]
    homes: dict[str, str] = {}
    if all(homes.setdefault(stem, folder) == folder for folder, stem in split if folder):
        return [stem for _, stem in split]
    shared = shared_folders(f"{folder}/" for folder, _ in split if folder)
    return [f"{folder}/{stem}"[shared:] if folder else stem for folder, stem in split]


def _with_speakers(source: Listing, entries: list[_Entry], column: int | None) -> list[_Entry]:
    if column is None:
        names = folder_speakers(source.finder.root, [entry.files[0] if entry.files else None for entry in entries])
    else:
        names = [unicodedata.normalize("NFC", entry.row.cells[column]) for entry in entries]
    return [entry._replace(speaker=name) if name else entry for entry, name in zip(entries, names, strict=True)]


def _fault(entry: _Entry, needs_text: bool) -> str:
    row = entry.row
    if row.fault:
        return row.fault
    if not entry.files:
        return f"its audio file is missing ({row.place})"
    if len(entry.files) > 1:
        first, second = (file.relative_to(os.path.commonpath(entry.files)) for file in entry.files[:2])
        return f"it could be {first} or {second}; choose a folder with data.audio_folder ({row.place})"
    fault = transcript_fault(entry.text) if needs_text else ""
    return fault and f"{fault} ({row.place})"


def _entries(source: Listing, text_columns: Sequence[int], record: SplitRecord) -> list[_Entry]:
    table, entries = source.table, []
    names = [row.cells[source.audio_column] for row in table.rows]
    times, uses, keyed = Times(table, source.audio_column), Counter(names), table.header[:1] == [ID_COLUMN]
    for row, name, files in zip(table.rows, _ids(names), source.finder.find_all(names), strict=True):
        try:
            part = times.part(row.cells)
        except ValueError as error:
            part, row = None, row._replace(fault=row.fault or f"{error} ({row.place})")
        if keyed:
            name = row.cells[0]
        elif part and uses[row.cells[source.audio_column]] > 1:
            name = f"{name}@{part.start:.2f}"
        text = record.transcript(next((row.cells[c] for c in text_columns if row.cells[c]), ""))
        entries.append(_Entry(row, name or row.place, text, files, part))
    return entries


def _set_aside_strays(entries: list[_Entry], corpus: Corpus) -> list[_Entry]:
    """A line of bare words may be the end of the transcript above it, which an editor wrapped."""
    kept: list[_Entry] = []
    for entry in entries:
        row = entry.row
        if row.width == 1 and not entry.files and not row.fault and (" " in row.cells[0] or row.cells[0][-1] in ".!?"):
            corpus.skipped.append(Finding(row.place, f"it names no clip: {excerpt(row.cells[0])}", "list"))
            if kept:
                corpus.doubtful.append(Finding(kept[-1].id, f"its transcript may go on in {row.place}", "transcript"))
        else:
            kept.append(entry)
    return kept


def read_listed(source: Listing, settings: DataSettings, needs_text: bool) -> Corpus:
    path, table, columns = source.path, source.table, source.columns
    corpus = Corpus(path)
    try:
        texts = columns.texts(settings.text_column, source.audio_column)
    except InputError:
        if needs_text or settings.text_column:
            raise
        texts = []  # a vocoder does without
    if needs_text and len(table.rows[0].cells) > 2 and table.header[:1] != [ID_COLUMN]:
        corpus.notes.append(f"The transcripts are from {columns.label(texts[0])}.")
    record = read_split_record(path.parent)
    corpus.language = record.language
    if needs_text and record.model_made:
        maker = printable(record.recogniser)
        corpus.notes.append(f"The transcripts are model-made, by {maker}, unless you have corrected them.")

    entries = _set_aside_strays(_entries(source, texts, record), corpus)
    column = columns.speaker(settings.speaker, source.audio_column, texts)
    corpus.lists_speakers = column is not None

    usual_width = Counter(row.width for row in table.rows).most_common(1)[0][0]
    by_file: dict[tuple[str, Span | None], list[_Entry]] = defaultdict(list)
    for entry in _with_speakers(source, entries, column):
        if fault := _fault(entry, needs_text):
            corpus.skipped.append(Finding(entry.id, fault, "list", entry.speaker))
        else:
            by_file[str(entry.files[0]), entry.part].append(entry)
    for first, *others in by_file.values():
        if rival := next((other for other in others if needs_text and other.text != first.text), None):
            reason = f"{first.row.place} and {rival.row.place} give it different transcripts"
            corpus.skipped += [Finding(entry.id, reason, "list", entry.speaker) for entry in (first, *others)]
            continue
        corpus.clips.append(Clip(first.id, first.text, first.files[0], first.speaker, first.part, first.row.place))
        corpus.doubtful += [Finding(first.id, why) for why in record.doubts(first.id, first.text) if needs_text]
        repeats = f"repeats the clip of {first.row.place}"
        corpus.skipped += [Finding(e.id, f"{e.row.place} {repeats}", "copy", e.speaker) for e in others]
        if first.row.width != usual_width and len(texts) == 1 and not table.header and any(first.row.cells[2:]):
            reason = f"{first.row.place} has {first.row.width} columns where most have {usual_width}"
            corpus.doubtful.append(Finding(first.id, reason, "list"))
    return corpus
