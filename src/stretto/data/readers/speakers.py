"""Whose each clip is, where folders say so, and the choice among several speakers."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from stretto.data.clips import Clip, Corpus, Finding
from stretto.data.settings import ALL_SPEAKERS, DataSettings
from stretto.display import counted, excerpt, listing
from stretto.errors import InputError

_SPEAKERS_SHOWN = 20
# Folders that sort clips by their format or their use.
_NOBODY = re.compile(
    r"(?:wav(?:s|es?)?|flac|mp3|audios?|clips|recordings|data)(?:[\d_-].*)?"
    r"|(?:train|test|dev|val|valid|eval)(?:ing|ation)?(?:[\d_-].*)?|by_book",
    re.IGNORECASE,
)


def speaker_named(folder: str) -> str:
    return "" if _NOBODY.fullmatch(folder) else unicodedata.normalize("NFC", folder)


def folder_speakers(root: Path, files: Sequence[Path | None]) -> list[str]:
    """The first folder in which the clips' paths differ: `ann` for `wav/ann/book1/1.wav`, beside `wav/bob/`."""
    homes = [file and os.path.dirname(file) for file in files]  # noqa: PTH120 - a Path for each clip is slow
    folders = {home: Path(home) for home in set(homes) if home}
    if not folders:
        return [""] * len(files)
    shared = Path(os.path.commonpath(list(folders)))
    top = root if shared.is_relative_to(root) else shared
    names = {home: [n for n in map(speaker_named, path.relative_to(top).parts) if n] for home, path in folders.items()}
    levels = range(min(map(len, names.values())))
    level = next((at for at in levels if len({parts[at] for parts in names.values()}) > 1), 0)
    return [names[home][level] if home and names[home] else "" for home in homes]


def speakers_question(found: str, clips: Sequence[Clip]) -> str:
    speakers = Counter(clip.speaker for clip in clips if clip.speaker)
    lines = [f"'{name}' ({counted(count, 'clip')})" for name, count in speakers.most_common()]
    return (
        f"has {found}. Keep them apart with --speakers, choose one with --set data.speaker=NAME, or, if these are all"
        f" one voice, data.speaker='{ALL_SPEAKERS}':" + listing(lines, _SPEAKERS_SHOWN)
    )


def _of_one(corpus: Corpus, wanted: str) -> None:
    """Where a column names the speakers, the clips for which it is empty are reported."""
    stay, before = {wanted, ""} if corpus.lists_speakers else {wanted}, len(corpus.clips) + len(corpus.skipped)
    corpus.clips = [clip for clip in corpus.clips if clip.speaker in stay]
    corpus.skipped = [finding for finding in corpus.skipped if finding.speaker in stay]
    if others := before - len(corpus.clips) - len(corpus.skipped):
        corpus.notes.append(f"Left out {counted(others, 'clip')} of other speakers.")


def choose_speakers(corpus: Corpus, settings: DataSettings, needs_text: bool, name: str) -> Corpus:
    """Where speakers are kept apart, a dataset that names nobody is one speaker's, who gets `name`."""
    speakers = Counter(clip.speaker for clip in corpus.clips if clip.speaker)
    wanted = unicodedata.normalize("NFC", settings.speaker)
    several = len(speakers) > 1 and needs_text and not wanted and not settings.speakers  # a vocoder may learn from many
    if wanted in speakers:
        _of_one(corpus, wanted)
    elif wanted not in ("", ALL_SPEAKERS) or (several and corpus.lists_speakers):
        if not speakers:
            raise InputError(
                f"{corpus.metadata}: names no speakers, but data.speaker is {excerpt(wanted)}. Leave it unset."
            )
        found = f"no speaker {excerpt(wanted)}" if wanted else counted(len(speakers), "speaker")
        raise InputError(f"{corpus.metadata}: {speakers_question(found, corpus.clips)}")
    elif several:
        corpus.notes.append(
            f"The clips of {len(speakers):,} folders are taken as one voice. If they are different speakers, keep them"
            " apart with --speakers, or choose one with --set data.speaker=NAME or data.audio_folder=DIR."
        )
    if settings.speakers and not speakers:
        corpus.clips = [replace(clip, speaker=name) for clip in corpus.clips]
    if settings.speakers or wanted in speakers:
        corpus.skipped += [Finding(c.id, "it has no speaker's name", "list") for c in corpus.clips if not c.speaker]
        corpus.clips = [clip for clip in corpus.clips if clip.speaker]
    return corpus
