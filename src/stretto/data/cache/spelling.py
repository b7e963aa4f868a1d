"""A dataset's transcripts in the symbols that a model reads. Phonemes are cached."""

from collections.abc import Sequence
from pathlib import Path

from stretto.data.cache.journal import append_journal, read_journal, sole_writer, write_journal
from stretto.data.cache.locations import digest
from stretto.progress import ProgressLine
from stretto.text.normalise import normalise
from stretto.text.phonemes import espeak_version, phonemise
from stretto.text.settings import TextSettings

_TEXTS_PER_COMMIT = 2000


def spell(texts: Sequence[str], folder: Path, settings: TextSettings, progress: bool) -> list[str]:
    """`folder` is the dataset's, in the cache."""
    normalised = [normalise(text, settings) for text in texts]
    if not settings.phonemes:
        return normalised
    path = folder / f"phonemes-{digest(f'{settings.phonemes} {espeak_version()}'.encode())[:12]}.jsonl"
    known, _ = read_journal(path)
    if not all(text in known for text in normalised):
        with sole_writer(folder), ProgressLine(progress) as line:
            known, whole = read_journal(path)
            missing = [text for text in dict.fromkeys(normalised) if text not in known]
            if not whole:
                write_journal(path, known)
            for start in range(0, len(missing), _TEXTS_PER_COMMIT):
                group = missing[start : start + _TEXTS_PER_COMMIT]
                spelt = dict(zip(group, phonemise(group, settings.phonemes), strict=True))
                append_journal(path, spelt)
                known |= spelt
                done = start + len(group)
                line.update(done / len(missing), f"phonemising transcript {done}/{len(missing)}")
    return [known[text] for text in normalised]
