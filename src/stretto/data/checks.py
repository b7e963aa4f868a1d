"""Which clips to skip, which to doubt, and what was done to the rest."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from stretto.audio.quality import Quality
from stretto.data.clips import Corpus, Example, Finding
from stretto.data.flaws import QUIET_DB
from stretto.data.settings import DataSettings
from stretto.display import counted, listing, printable
from stretto.errors import InputError

# People say about 15 characters a second in alphabetic scripts, and about 4 in Chinese.
_MAX_CHARACTERS_PER_SECOND = 50.0
_MIN_CHARACTERS_PER_SECOND = 1.0
_PAUSES_SECONDS = 2.0
_LONG_SECONDS = 30.0
_UNSPLIT_SECONDS = 60.0
_NAMES_IN_A_REFUSAL = 30
_CLIPPED_SHARE = 0.001
_NOT_LOST = ("filter", "copy", "clipped", "narrow", "noise", "echo", "cut")

Facts = Mapping[str, Any]


def _filtered(example: Example, settings: DataSettings, has_text: bool) -> str:
    for unit, size in {"seconds": example.seconds, "characters": len(example.text)}.items():
        low, high = getattr(settings, f"min_{unit}"), getattr(settings, f"max_{unit}") or math.inf
        if not low <= size <= high and (has_text or unit == "seconds"):
            return f"it has {round(size, 2):g} {unit}, {'under data.min' if size < low else 'over data.max'}_{unit}"
    return ""


def _mismatch(example: Example, frames_needed: int) -> str:
    characters, seconds = len(example.text), example.seconds
    if not any(map(str.isalnum, example.spelling)):
        return "its transcript has nothing to pronounce"
    fewest, most = _MIN_CHARACTERS_PER_SECOND * (seconds - _PAUSES_SECONDS), _MAX_CHARACTERS_PER_SECOND * seconds
    if not fewest <= characters <= most:
        return f"a transcript of {characters} characters cannot match {seconds:.1f} s of audio"
    if example.frames < frames_needed:
        return f"its text needs {frames_needed} frames and it has {example.frames}; a lower audio.hop_length gives more"
    return ""


def unusable(example: Example, settings: DataSettings, frames_needed: int | None, misread: str) -> Finding | None:
    """`frames_needed` is None for a model that reads no text."""
    if reason := _filtered(example, settings, frames_needed is not None):
        return Finding(example.id, reason, "filter")
    if misread:
        return Finding(example.id, misread, "transcript")
    reason = "" if frames_needed is None else _mismatch(example, frames_needed)
    return Finding(example.id, reason, "words") if reason else None


def require_enough(corpus: Corpus, kept: int) -> None:
    """Clips that the user's own filters skip, that repeat another, or that give way to better ones, are not lost."""
    total, lost = kept + len(corpus.skipped), sum(finding.kind not in _NOT_LOST for finding in corpus.skipped)
    if not kept or 2 * lost > total:
        remedy = "Mend these or remove their lines" if lost else "Loosen the filters"
        names = listing(list(map(str, corpus.skipped)), _NAMES_IN_A_REFUSAL)
        raise InputError(f"{corpus.metadata}: only {kept:,} of {total:,} clips are usable. {remedy}:{names}")


def require_both_parts(corpus: Corpus, examples: Sequence[Example]) -> None:
    held_out = sum(example.held_out for example in examples)
    if held_out == len(examples) or (not held_out and any(clip.held_out for clip in corpus.clips)):
        raise InputError(
            f"{corpus.metadata}: data.validation_list names {'all' if held_out else 'none'} of its usable clips. Give a"
            " list of a few of them, or leave it unset."
        )


def unsplit(examples: Sequence[Example], settings: DataSettings, has_text: bool) -> str:
    """Why a voice cannot learn from these, if they are whole recordings: aligning one would exhaust the memory."""
    long = [example for example in examples if example.seconds > _UNSPLIT_SECONDS]
    if not has_text or settings.max_seconds or 2 * len(long) < len(examples):
        return ""
    return (
        f"{printable(long[0].id)} lasts {long[0].seconds:.0f} s, and a voice learns from clips of a sentence or so. Cut"
        " long recordings into clips with: stretto split RECORDING... --text FILE --out DATASET"
    )


def doubts(examples: Sequence[Example], quality: Quality) -> Iterator[Finding]:
    """About clips that are kept. A clip may have several."""
    for example, (clipped, peak) in zip(examples, quality[["clipped", "peak"]].tolist(), strict=True):
        if clipped >= _CLIPPED_SHARE:
            yield Finding(example.id, f"clipped: {clipped:.1%} of its samples are on flat tops", "clipped")
        if peak < QUIET_DB:
            yield Finding(example.id, f"very quiet: its peak is {peak:.0f} dB", "quiet")
        if example.seconds > _LONG_SECONDS:
            remedy = "cut it with 'stretto split', or set data.max_seconds"
            yield Finding(example.id, f"long: {example.seconds:.0f} s costs much memory; {remedy}", "long")


def audio_notes(facts: Sequence[Facts], sample_rate: int) -> list[str]:
    notes = [
        f"Resampled {counted(count, 'clip')} from {rate} to {sample_rate} Hz (audio.sample_rate)."
        for rate, count in sorted(Counter(fact["rate"] for fact in facts).items())
        if rate != sample_rate
    ]
    if downmixed := sum(fact["channels"] > 1 for fact in facts):
        notes.append(f"Downmixed {counted(downmixed, 'clip')} to mono.")
    return notes
