"""A voice's clips. Those in use are in metadata.csv, and those left out in a record beside it. No audio is deleted."""

import csv
import io
import math
import os
import re
import shutil
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from pathlib import Path

from stretto.audio.parts import read_source, source_of, split_source
from stretto.audio.settings import AudioSettings
from stretto.audio.waveform import Recording, UnusableAudioError, load_recording
from stretto.data.cache.locations import digest
from stretto.data.clips import Clip, Corpus, transcript_fault
from stretto.data.readers.corpus import read_corpus
from stretto.data.readers.locate import without_suffix
from stretto.data.settings import DataSettings
from stretto.display import excerpt
from stretto.errors import InputError
from stretto.events import quietly
from stretto.files import replacing
from stretto.workbench.folder import HEADER, LIST, ConflictError, VoiceFolder

# A spreadsheet cuts a line at commas or semicolons, and runs a cell that starts like this.
_FORMULA = re.compile(r"""(^|[,;])(?="*[=+\-@])""")
AUDIO = AudioSettings(loudness=0)


@dataclass(frozen=True)
class Entry:
    text: str  # "" until somebody types it
    used: bool = True


@dataclass(frozen=True)
class Listing:
    """A clip's key is its path from the voice's folder, followed by its part if it has one."""

    entries: dict[str, Entry] = field(default_factory=dict)
    unread: list[str] = field(default_factory=list)  # lines that give no clip, with the reason
    file: str = LIST

    @cached_property
    def used(self) -> dict[str, str]:
        return {key: entry.text for key, entry in self.entries.items() if entry.used}

    @cached_property
    def left_out(self) -> dict[str, str]:
        return {key: entry.text for key, entry in self.entries.items() if not entry.used}

    @cached_property
    def revision(self) -> str:
        return digest(repr(sorted(self.used.items())).encode())

    def as_csv(self) -> bytes:
        sources = {key: split_source(key) for key in self.used}
        has_parts = any(part for _, part in sources.values())
        lines = io.StringIO()
        lines.write(HEADER.replace("\n", "|offset|end\n") if has_parts else HEADER)
        writer = csv.writer(lines, delimiter="|", lineterminator="\n")
        for key, (path, part) in sources.items():
            times = [f"{time:.6f}" if time < math.inf else "" for time in part or (0, math.inf)] if has_parts else []
            writer.writerow([re.sub(r"^(?=[=+\-@#])", "./", path), _FORMULA.sub(r"\1 ", self.used[key]), *times])
        return lines.getvalue().encode()


def transcript(typed: str) -> str:
    """On one line, and as it will be read back."""
    text = "".join(c for c in " ".join(typed.split()) if unicodedata.category(c) not in ("Cc", "Cs") and c != "\ufeff")
    if fault := transcript_fault(text := " ".join(_FORMULA.sub(r"\1 ", text).split())):
        raise InputError(f"This clip cannot be saved, because {fault}. Type the words that were said.")
    return text


def decode(data: bytes, name: str) -> Recording:
    try:
        return load_recording(data, AUDIO)
    except UnusableAudioError as error:
        raise InputError(f"{name}: {error}. Check the microphone, and record it again.") from None


def keyed(voice: VoiceFolder, corpus: Corpus) -> dict[str, Clip]:
    homes: dict[str, str] = {}
    clips = {}
    for clip in corpus.clips:
        folder, name = os.path.split(clip.path)
        if folder not in homes:
            home = voice.require_inside(Path(folder), f"the clip {excerpt(clip.id)}").relative_to(voice.path)
            homes[folder] = "".join(f"{part}/" for part in home.parts)
        clips[homes[folder] + (source_of(Path(name), clip.part) if clip.part else name)] = clip
    return clips


def _names(voice: VoiceFolder) -> Iterator[str]:
    for _, folders, names in os.walk(voice.path):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (name for name in names if not name.startswith("."))


def _read(voice: VoiceFolder) -> Listing:
    own = voice.path / LIST
    if own.is_file() and own.stat().st_size < 100 and own.read_bytes().split() in ([], HEADER.encode().split()):
        return Listing()
    if not own.exists() and not any(without_suffix(name) != name for name in _names(voice)):
        return Listing()
    bare = all(without_suffix(name) != name for name in _names(voice))  # recordings, and no transcripts yet
    corpus = read_corpus(voice.path, DataSettings(), needs_text=not bare)
    clips = keyed(voice, corpus)
    entries, unread = {key: Entry(clip.text, not bare) for key, clip in clips.items()}, corpus.skipped
    if unread:  # some may only lack a transcript, which can be typed here
        with suppress(InputError):
            more = keyed(voice, read_corpus(voice.path, DataSettings(), needs_text=False))
            waiting = {key: clip for key, clip in more.items() if key not in clips}
            entries |= {key: Entry("", used=False) for key in waiting}
            ids = {clip.id for clip in waiting.values()}
            unread = [each for each in unread if each.id not in ids]
    is_own = corpus.metadata.parent == voice.path and corpus.metadata.name.lower() == LIST
    return Listing(entries, [f"{each.id}: {each.reason}" for each in unread], corpus.metadata.name if is_own else LIST)


class Clips:
    """Every change starts from what is on the disk, so other tabs, processes and editors lose nothing to it."""

    def __init__(self, voice: VoiceFolder) -> None:
        self.voice, self._lock = voice, threading.RLock()
        self._stamp: object = None
        self._listing = Listing()

    def _now(self) -> object:
        return self.voice.survey(), self.voice.read("left-out")

    def listing(self) -> Listing:
        with self._lock, quietly():
            if (stamp := self._now()) != self._stamp:
                found = _read(self.voice)
                left_out = {key: Entry(text, used=False) for key, text in self.voice.read("left-out").items()}
                kept = {key: entry for key, entry in found.entries.items() if entry.used or key not in left_out}
                self._listing, self._stamp = replace(found, entries=left_out | kept), stamp
            return self._listing

    def _keep_original(self, before: Listing) -> None:
        """The user's own list may have columns, comments or lines that the studio's lacks."""
        if (path := self.voice.path / before.file).exists() and path.read_bytes() != before.as_csv():
            names = (path.with_name(f"{path.name}.original{f'-{n}' if n > 1 else ''}") for n in count(1))
            with replacing(next(name for name in names if not os.path.lexists(name))) as partial:
                shutil.copyfile(path, partial)

    @contextmanager
    def changing(self) -> Iterator[dict[str, Entry]]:
        """The changes are on the disk when the block ends."""
        with self._lock, self.voice.locked():
            before = self.listing()
            yield (entries := dict(before.entries))
            after = Listing(entries, file=before.file)
            self._keep_original(before)
            # A clip that moves is first written to its new place, so a kill cannot leave it in neither.
            self.voice.write("left-out", both := before.left_out | after.left_out)
            with replacing(self.voice.path / after.file) as partial:
                partial.write_bytes(after.as_csv())
            if both != after.left_out:
                self.voice.write("left-out", after.left_out)
            self._listing, self._stamp = after, self._now()

    def add_take(self, wav: bytes, text: str) -> str:
        """Sending a take again, as after a lost answer, adds it once."""
        if wav[:4] + wav[8:12] != b"RIFFWAVE":
            raise InputError("The take is not a WAV file. Drop other files in, instead.")
        decode(wav, "The take")
        ending = f"-{digest(wav + (text := transcript(text)).encode())[:8]}.wav"
        with self.changing() as entries:
            key = next((key for key in entries if key.endswith(ending)), f"wavs/{len(entries) + 1:05}{ending}")
            with replacing(self.voice.path / key) as partial:
                partial.write_bytes(wav)
            entries.setdefault(key, Entry(text))
        return key

    def edit(self, key: str, was: str, text: str | None = None, used: bool | None = None) -> Entry:
        """`was` is the transcript that the person saw, and a new one replaces no other."""
        with self.changing() as entries:
            if (entry := entries.get(key)) is None:
                raise ConflictError("This clip is no longer listed. Reload the page.")
            if text is not None:
                if entry.text not in (was, text := transcript(text)):
                    raise ConflictError(f"Not saved, because it was changed elsewhere. It now reads: {entry.text}")
                entry = Entry(text, entry.used or not entry.text)
            if used is not None:
                entry = Entry(transcript(entry.text) if used else entry.text, used)
            entries[key] = entry
        return entry

    def recording(self, key: str) -> Recording:
        if key not in self._listing.entries and key not in self.listing().entries:  # a page asks for many at once
            raise InputError(f"{excerpt(key)}: is no clip of this voice. Reload the page.")
        name, part = split_source(key)
        path = self.voice.require_inside(self.voice.path / name, f"the clip {excerpt(key)}")
        try:
            return decode(read_source(source_of(path, part)), name)
        except UnusableAudioError as error:
            raise InputError(f"{name}: {error}.") from None
