"""Reading a dataset's clips and transcripts, in whichever layout it has."""

import os
from collections.abc import Sequence
from pathlib import Path

from stretto.data.clips import Corpus
from stretto.data.readers.listed import Listing, NoAudioNamedError, open_listing, read_listed
from stretto.data.readers.locate import AudioFinder, Folder, Tree, fold, without_suffix
from stretto.data.readers.sidecars import pair_up, read_sidecars, transcript_stem
from stretto.data.settings import DataSettings
from stretto.display import counted, listing, printable
from stretto.errors import InputError

# In order of preference. Common Voice has `validated.tsv` among several lists.
_USUAL_NAMES = (
    *(f"metadata.{suffix}" for suffix in ("csv", "tsv", "jsonl", "json", "txt")),
    *("etc/txt.done.data", "txt.done.data", "validated.tsv", "manifest.jsonl", "manifest.json"),
)
_LIST_SUFFIXES = (".csv", ".tsv", ".psv", ".txt", ".json", ".jsonl", ".ndjson", ".list", ".lst", ".data")
_SHEET_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers", ".parquet", ".arrow")
_LISTS_TRIED = 30


class _Reader:
    def __init__(self, dataset: Path, settings: DataSettings, needs_text: bool) -> None:
        self._dataset, self._settings, self._needs_text = dataset, settings, needs_text
        self._tree = Tree()
        self._finders: dict[Path, AudioFinder] = {}
        self._top = (dataset if dataset.is_dir() else dataset.parent).resolve()
        self._audio_folder = (self._top / Path(settings.audio_folder).expanduser()).resolve()
        if not os.path.isdir(self._audio_folder):  # noqa: PTH112 - Path.is_dir raises on a name that is too long
            raise InputError(f"{self._audio_folder}: is not a folder. Correct data.audio_folder, or leave it unset.")
        if not os.access(self._top, os.R_OK | os.X_OK):
            raise InputError(f"{self._top}: cannot be listed (Permission denied). Check its permissions.")

    def open(self, path: Path) -> Listing:
        """Clips are looked for from the file's folder, and then from the one above, as for `filelists/train.txt`."""
        folder = path.parent.resolve()
        if self._settings.audio_folder:
            roots = [(self._audio_folder, False), (self._audio_folder, True)]
        elif folder.name == "etc":
            roots = [(folder.parent, False), (folder.parent, True)]
        else:
            roots = [(folder, False), (folder, True), (folder.parent, False)]
            if folder != self._top:
                roots.append((self._top, True))
        for root, _ in roots:
            if root not in self._finders:
                self._finders[root] = AudioFinder(root, self._tree)
        return open_listing(path, [(self._finders[root], search) for root, search in roots], self._settings)

    def _usual_file(self) -> Path | None:
        top = self._tree.folder(self._top)
        files = {fold(name): name for name in top.others}
        if etc := self._tree.descend(top, ["etc"]):
            files |= {f"etc/{fold(name)}": f"{etc.path.name}/{name}" for name in etc.others}
        return next((self._dataset / files[name] for name in _USUAL_NAMES if name in files), None)

    def _lists(self, folders: Sequence[Folder]) -> tuple[list[Listing], list[InputError]]:
        """The files that name clips, whatever they are called, and the faults of those that might."""
        stems = {stem for folder in folders for stem in folder.audio}
        paths = [
            self._dataset / folder.path.relative_to(self._top) / name
            for folder in sorted(folders, key=lambda folder: len(folder.path.parts))
            for name in sorted(folder.others)
            if fold(name).endswith(_LIST_SUFFIXES) or name == "text"
            if (transcript_stem(name) or (fold(name).rpartition(".")[0],))[0] not in stems
        ]
        lists, faults = [], []
        for path in paths[:_LISTS_TRIED]:
            try:
                found = self.open(path)
                if self._needs_text and not any(sum(map(bool, row.cells)) > 1 for row in found.table.rows):
                    continue
                rows = found.table.rows
                if 2 * sum(found.finder.has(row.cells[found.audio_column], True) for row in rows) >= len(rows):
                    lists.append(found)  # a README that mentions a clip is no list
            except NoAudioNamedError:
                continue
            except InputError as error:
                faults.append(error)
        return lists, faults

    def read_folder(self) -> Corpus:
        dataset, settings, needs_text = self._dataset, self._settings, self._needs_text
        if usual := self._usual_file():
            return read_listed(self.open(usual), settings, needs_text)
        folders = list(self._tree.walk(self._top))
        audio = list(self._tree.walk(self._audio_folder))
        recordings = pair_up(self._audio_folder, audio, list(dict.fromkeys([*folders, *audio])))
        transcribed = sum(bool(recording.transcripts) for recording in recordings)
        lists, faults = self._lists(folders)
        if len(lists) == 1 and 2 * transcribed <= len(recordings):
            return read_listed(lists[0], settings, needs_text)
        if recordings and (2 * transcribed > len(recordings) or not needs_text or (transcribed and not lists)):
            if settings.speaker:
                raise InputError(
                    f"{dataset}: no metadata names speakers, but data.speaker is set. Choose the speaker's folder with"
                    " data.audio_folder instead."
                )
            corpus = read_sidecars(dataset, recordings, needs_text)
            corpus.notes += [
                f"{printable(str(found.path))} also lists clips; give its path to use it instead." for found in lists
            ]
            return corpus
        if lists:
            raise InputError(
                f"{dataset}: several files list clips. Give the path of one, or join them into metadata.csv:"
                + listing([f"{found.path} ({counted(len(found.table.rows), 'row')})" for found in lists])
            )
        if faults and recordings:
            raise faults[0]
        if not needs_text:
            raise InputError(f"{dataset}: holds no audio files. Give a folder of WAV, FLAC, Ogg or MP3 recordings.")
        sheet = next((name for folder in folders for name in folder.others if fold(name).endswith(_SHEET_SUFFIXES)), "")
        raise InputError(
            f"{dataset}: holds no metadata.csv, nor other transcripts for its {counted(len(recordings), 'audio file')}."
            + (f" Export {printable(sheet)} as CSV in UTF-8." if sheet else "")
            + " Add a metadata.csv with lines of 'id|text' or a .txt beside each clip, or give your metadata's path."
        )


def read_corpus(dataset: Path, settings: DataSettings, *, needs_text: bool = True) -> Corpus:
    """Without `needs_text`, a clip needs no transcript, and a folder of recordings alone will do."""
    if not os.path.exists(dataset):  # noqa: PTH110 - Path.exists raises where a parent cannot be entered
        raise InputError(f"{dataset}: no such folder or file. Give a dataset's folder, or its metadata file.")
    reader = _Reader(dataset, settings, needs_text)
    if dataset.is_dir():
        return reader.read_folder()
    if without_suffix(dataset.name) != dataset.name:
        raise InputError(f"{dataset}: is one recording. Give the dataset's folder, or its metadata file.")
    return read_listed(reader.open(dataset), settings, needs_text)
