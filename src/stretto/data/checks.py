"""Which clips to skip, which to doubt, and what was done to the rest."""

import math
import re
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from stretto.data.clips import Corpus, Example, Finding, Kind
from stretto.data.settings import DataSettings
from stretto.display import counted, listing, printable
from stretto.errors import InputError

# People say about 15 characters a second in alphabetic scripts, and about 4 in Chinese.
_MAX_CHARACTERS_PER_SECOND = 50.0
_MIN_CHARACTERS_PER_SECOND = 1.0
_PAUSES_SECONDS = 2.0
# A clip's pace is odd if it is this many times the dataset's, or as far under, and that makes a second's difference.
_ODD_PACE = 2.0
_CLIPS_FOR_A_PACE = 5
_LONG_SECONDS = 30.0
_UNSPLIT_SECONDS = 60.0
_NAMES_IN_A_REFUSAL = 30
_CLIPPED_SHARE = 0.001
_QUIET_PEAK = 0.01
# The replacement character, and what UTF-8 looks like after it was read as Windows-1252.
_GARBLED = re.compile("\ufffd|Ã[\x80-\xbf]|â€|Ð[\xb0-\xbf]")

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
    """Clips that the user's own filters skip, or that only repeat another, are not lost."""
    total, lost = kept + len(corpus.skipped), sum(finding.kind not in ("filter", "copy") for finding in corpus.skipped)
    if not kept or 2 * lost > total:
        remedy = "Mend these or remove their lines" if lost else "Loosen the filters"
        names = listing(list(map(str, corpus.skipped)), _NAMES_IN_A_REFUSAL)
        raise InputError(f"{corpus.metadata}: only {kept:,} of {total:,} clips are usable. {remedy}:{names}")


def unsplit(examples: Sequence[Example], settings: DataSettings, has_text: bool) -> str:
    """Why a voice cannot learn from these, if they are whole recordings: aligning one would exhaust the memory."""
    long = [example for example in examples if example.seconds > _UNSPLIT_SECONDS]
    if not has_text or settings.max_seconds or 2 * len(long) < len(examples):
        return ""
    return (
        f"{printable(long[0].id)} lasts {long[0].seconds:.0f} s, and a voice learns from clips of a sentence or so. Cut"
        " long recordings into clips with: stretto split RECORDING... --text FILE --out DATASET"
    )


def _doubts(example: Example, facts: Facts, pace: float) -> Iterator[tuple[Kind, str]]:
    if facts["clipped"] >= _CLIPPED_SHARE:
        yield "clipped", f"clipped: {facts['clipped']:.1%} of its samples are at full scale"
    if facts["peak"] < _QUIET_PEAK:
        yield "quiet", f"very quiet: its peak is {20 * math.log10(facts['peak']):.0f} dB"
    if example.seconds > _LONG_SECONDS:
        yield "long", f"{example.seconds:.0f} s cost much memory; cut it with 'stretto split', or set data.max_seconds"
    if pace:
        expected = len(example.spelling) / pace
        if not 1 / _ODD_PACE < expected / example.seconds < _ODD_PACE and abs(expected - example.seconds) > 1:
            yield "words", f"its text may not match: {expected:.1f} s of words in {example.seconds:.1f} s"
    if example.spelling and not example.text.isascii() and (garbled := _GARBLED.search(example.text)):
        yield "transcript", f"its transcript has '{garbled[0]}', the trace of a wrong encoding"


def doubts(examples: Sequence[Example], facts: Sequence[Facts]) -> list[Finding]:
    """About clips that are kept. A clip may have several."""
    paces = [len(example.spelling) / example.seconds for example in examples]
    pace = statistics.median(paces) if len(paces) >= _CLIPS_FOR_A_PACE else 0.0
    found, first_with = [], dict[str, Example]()
    for example, fact in zip(examples, facts, strict=True):
        found += [Finding(example.id, reason, kind) for kind, reason in _doubts(example, fact, pace)]
        if (twin := first_with.setdefault(example.key, example)) is not example:
            under = ", under another transcript" if twin.spelling != example.spelling else ""
            found.append(Finding(example.id, f"its audio is a copy of {twin.id}'s{under}", "copy"))
    return found


def audio_notes(facts: Sequence[Facts], sample_rate: int) -> list[str]:
    notes = [
        f"Resampled {counted(count, 'clip')} from {rate} to {sample_rate} Hz (audio.sample_rate)."
        for rate, count in sorted(Counter(fact["rate"] for fact in facts).items())
        if rate != sample_rate
    ]
    if downmixed := sum(fact["channels"] > 1 for fact in facts):
        notes.append(f"Downmixed {counted(downmixed, 'clip')} to mono.")
    return notes
