"""Whose each clip is, where folders say so, and the choice among several speakers."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from stretto.data.settings import ALL_SPEAKERS
from stretto.display import counted, excerpt, listing
from stretto.errors import InputError

_SPEAKERS_SHOWN = 20
# Folders that sort clips by their format or their use.
_NOBODY = re.compile(
    r"(?:wav(?:s|es?)?|flac|mp3|audios?|clips|recordings|data)(?:[\d_-].*)?"
    r"|(?:train|test|dev|val|valid|eval)(?:ing|ation)?(?:[\d_-].*)?|by_book",
    re.IGNORECASE,
)


class SeveralSpeakersError(InputError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path}: {cause}")
        self.cause = cause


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


def choose_speaker(path: Path, speakers: Counter[str], wanted: str, must_choose: bool) -> str:
    """The one whose clips to keep, or "" for all."""
    wanted = unicodedata.normalize("NFC", wanted)
    if wanted in speakers:
        return wanted
    if wanted == ALL_SPEAKERS or not (wanted or (must_choose and len(speakers) > 1)):
        return ""
    if not speakers:
        raise InputError(f"{path}: names no speakers, but data.speaker is {excerpt(wanted)}. Leave it unset.")
    lines = [f"'{name}' ({counted(count, 'clip')})" for name, count in speakers.most_common()]
    raise SeveralSpeakersError(
        path,
        f"has {f'no speaker {excerpt(wanted)}' if wanted else counted(len(speakers), 'speaker')}. Keep them apart with"
        f" --speakers, choose one with --set data.speaker=NAME, or, if these are all one voice,"
        f" data.speaker='{ALL_SPEAKERS}':" + listing(lines, _SPEAKERS_SHOWN),
    )


def folders_note(count: int) -> str:
    return (
        f"The clips of {count:,} folders are taken as one voice. If they are different speakers, keep them apart with"
        " --speakers, or choose one with --set data.speaker=NAME or data.audio_folder=DIR."
    )


def others_note(count: int) -> str:
    return f"Left out {counted(count, 'clip')} of other speakers."
