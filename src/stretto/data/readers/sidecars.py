"""Recordings that no file lists, each with its transcript in a text file of the same name."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from stretto.data import limits
from stretto.data.clips import SPLIT_IT, Clip, Corpus, Finding, require_few_clips, transcript_fault
from stretto.data.readers.locate import MICROPHONES, Folder, fold, shared_folders, without_suffix
from stretto.data.readers.speakers import folder_speakers
from stretto.display import counted
from stretto.errors import InputError
from stretto.files import CodePageError, TooLargeError, read_text

# In order of preference. LibriTTS has the first and the third.
_ENDINGS = (".normalized.txt", ".txt", ".original.txt", ".lab", ".trn")
_TIMED = re.compile(r"\s*(0[.\d]*\s+\d[.\d]*\s+\S|\[?[\d:.,]+\s*-->)|(\s*\d[.\d]*\s+\d[.\d]*\s+\S.*\n){2}")
_TIMIT = re.compile(r"0 \d{4,} (\S+ .+)")  # the first and the last sample, then the sentence


class Recording(NamedTuple):
    id: str
    path: Path
    transcripts: list[Path]  # one, unless it is missing or could be several


def transcript_stem(name: str) -> tuple[str, int] | None:
    """The folded stem of the clip that a file could transcribe, and its rank among that clip's files."""
    folded = fold(name)
    ending = max((ending for ending in _ENDINGS if folded.endswith(ending)), key=len, default=None)
    return None if ending is None else (without_suffix(folded.removesuffix(ending)), _ENDINGS.index(ending))


def _nearest(folder: Path, transcripts: Sequence[Path], siblings: bool) -> list[Path]:
    """Where a name recurs, the folders must agree too: `wav/ann` with `txt/ann`, or `ann/wav` with `ann/txt`."""
    return [path for path in transcripts if path.parent.name == folder.name] or [
        path for path in transcripts if siblings and path.parent.parent == folder.parent
    ]


def pair_up(root: Path, audio: Sequence[Folder], everywhere: Sequence[Folder]) -> list[Recording]:
    """A transcript is beside its clip, or else in a folder that holds no audio, as `txt/` is to `wav/`."""
    texts: dict[Path, dict[str, str]] = defaultdict(dict)
    apart: dict[str, list[Path]] = defaultdict(list)
    for folder in everywhere:
        ranked = [(rank, name) for name in folder.others if (rank := transcript_stem(name))]
        for (stem, _), name in sorted(ranked, reverse=True):
            texts[folder.path][stem] = name
        for stem, name in texts[folder.path].items() if not folder.audio else ():
            apart[stem].append(folder.path / name)
    namesakes = Counter(stem for folder in everywhere for stem in folder.audio)
    require_few_clips(root, sum(len(folder.audio) for folder in audio))

    recordings = []
    for folder in audio:
        prefix = "".join(f"{part}/" for part in folder.path.relative_to(root).parts)
        for stem, names in sorted(folder.audio.items()):
            if stem not in apart and stem not in texts[folder.path] and stem.endswith(MICROPHONES):
                second, stem = stem.endswith(MICROPHONES[1]), stem.rpartition("_")[0]
                if second and stem + MICROPHONES[0] in folder.audio and (stem in apart or stem in texts[folder.path]):
                    continue
            found = apart.get(stem, [])
            if stem in texts[folder.path]:
                found = [folder.path / texts[folder.path][stem]]
            elif len(found) > 1 or namesakes[stem] > 1:
                found = _nearest(folder.path, found, siblings=namesakes[stem] <= len(found))
            for spelling in sorted({without_suffix(name) for name in names}):  # one clip, in however many formats
                recordings.append(Recording(prefix + spelling, folder.path / str(folder.file_for(spelling)), found))
    return recordings


def _transcript(recording: Recording, foreign: list[CodePageError]) -> tuple[str, str]:
    """The text, and what is wrong with it."""
    if len(recording.transcripts) != 1:
        choices = " or ".join(map(str, recording.transcripts[:2]))
        return "", f"its transcript could be {choices}" if choices else "it has no .txt or .lab file"
    try:
        text = read_text(recording.transcripts[0], limits.LINE_CHARACTERS)
    except CodePageError as error:
        foreign.append(error)
        return "", str(error)
    except InputError as error:
        return "", f"{error} If it is a whole text, {SPLIT_IT}." if isinstance(error, TooLargeError) else str(error)
    if recording.transcripts[0].suffix.lower() == ".trn":  # THCHS-30's further lines are pinyin and phones
        text = text.strip().partition("\n")[0]
    if sentence := _TIMIT.fullmatch(text.strip()):
        text = sentence[1]
    if _TIMED.match(text + "\n"):
        return "", f"{recording.transcripts[0].name} holds timed labels, not a plain transcript"
    text = re.sub(r"\s*\n\s*", " ", text.strip())
    return text, transcript_fault(text)


def read_sidecars(root: Path, recordings: Sequence[Recording], needs_text: bool) -> Corpus:
    corpus = Corpus(root, notes=["The transcripts are from a text file for each clip."] if needs_text else [])
    shared = shared_folders(recording.id for recording in recordings)
    speakers = folder_speakers(root.resolve(), [recording.path for recording in recordings])
    foreign: list[CodePageError] = []
    for recording, speaker in zip(recordings, speakers, strict=True):
        text, fault = _transcript(recording, foreign)
        if fault and needs_text:
            corpus.skipped.append(Finding(recording.id[shared:], fault, "transcript", speaker))
        else:
            corpus.clips.append(Clip(recording.id[shared:], "" if fault else text, recording.path, speaker))
    # Short texts in another code page can pass for Windows-1252, so the majority decides.
    if needs_text and len(foreign) > max(sum(not clip.text.isascii() for clip in corpus.clips), 1):
        raise InputError(f"{foreign[0]} The same goes for {counted(len(foreign) - 1, 'other transcript')}.")
    return corpus
