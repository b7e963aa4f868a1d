"""A dataset's transcripts in the symbols that a model reads. Phonemes are cached."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from stretto.data.cache.journal import append_journal, read_journal, sole_writer, write_journal
from stretto.data.cache.locations import digest
from stretto.events import Log, progress
from stretto.text.espeak import espeak_version
from stretto.text.fit import Misfit, find_misfit
from stretto.text.normalise import normalise_transcripts
from stretto.text.phonemes import Sounds, phonemise
from stretto.text.settings import TextSettings
from stretto.text.symbols import decomposed_for

log = Log(__name__)

_TEXTS_PER_COMMIT = 2000


@dataclass(frozen=True)
class Spelt:
    settings: TextSettings
    symbols: list[str]  # for each text
    misfits: list[Misfit | None]
    dropped: Counter[str]


def _cached_sounds(texts: Sequence[str], folder: Path, settings: TextSettings) -> list[Sounds]:
    identity = f"{settings.phonemes} {settings.reading} {espeak_version()}"
    path = folder / f"phonemes-{digest(identity.encode())[:12]}.jsonl"
    known = read_journal(path).values
    if not all(text in known for text in texts):
        with sole_writer(folder):
            known, whole, damaged = read_journal(path)
            if damaged:
                log.warning("%s is damaged; some transcripts will be phonemised again.", path)
            missing = [text for text in dict.fromkeys(texts) if text not in known]
            if not whole:
                write_journal(path, known)
            for start in range(0, len(missing), _TEXTS_PER_COMMIT):
                group = missing[start : start + _TEXTS_PER_COMMIT]
                said = dict(zip(group, phonemise(group, settings), strict=True))
                append_journal(path, said)
                known |= said
                done = start + len(group)
                progress(f"phonemising transcript {done}/{len(missing)}", done / len(missing))
    return [Sounds(*known[text]) for text in texts]


def spell(texts: Sequence[str], folder: Path, settings: TextSettings) -> Spelt:
    """`folder` is the dataset's, in the cache."""
    dropped = Counter[str]()
    symbols = normalise_transcripts(texts, settings, dropped)
    misfits: list[Misfit | None] = [None] * len(texts)
    if settings.phonemes:
        sounds = _cached_sounds(symbols, folder, settings)
        misfits = [find_misfit(text, said, settings) for text, said in zip(symbols, sounds, strict=True)]
        symbols = [said.symbols for said in sounds]
    if settings.reading == "coqui":
        symbols = [decomposed_for(settings.symbols, spelling) for spelling in symbols]
    return Spelt(settings, symbols, misfits, dropped)
