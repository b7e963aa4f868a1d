"""Which clips to skip, which to doubt, and what was done to the rest."""

import math
import re
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from stretto.data.clips import Example, Finding
from stretto.data.settings import DataSettings
from stretto.display import counted, printable

# People say about 15 characters a second in alphabetic scripts, and about 4 in Chinese.
_MAX_CHARACTERS_PER_SECOND = 50.0
_MIN_CHARACTERS_PER_SECOND = 1.0
_PAUSES_SECONDS = 2.0
# A clip's pace is odd if it is this many times the dataset's, or as far under, and that makes a second's difference.
_ODD_PACE = 2.0
_CLIPS_FOR_A_PACE = 5
_LONG_SECONDS = 30.0
_UNSPLIT_SECONDS = 60.0
_CLIPPED_SHARE = 0.001
_QUIET_PEAK = 0.01
# The replacement character, and what UTF-8 looks like after it was read as Windows-1252.
_GARBLED = re.compile("\ufffd|Ã[\x80-\xbf]|â€|Ð[\xb0-\xbf]")

Facts = Mapping[str, Any]


def filtered(example: Example, settings: DataSettings, has_text: bool) -> str | None:
    seconds, characters = example.seconds, len(example.text)
    if seconds < settings.min_seconds:
        return f"{seconds:.2f} s is shorter than data.min_seconds"
    if 0 < settings.max_seconds < seconds:
        return f"{seconds:.2f} s is longer than data.max_seconds"
    if has_text and characters < settings.min_characters:
        return f"{characters} characters are fewer than data.min_characters"
    if has_text and 0 < settings.max_characters < characters:
        return f"{characters} characters are more than data.max_characters"
    return None


def mismatch(example: Example, frames_needed: int) -> str | None:
    characters, seconds = len(example.text), example.seconds
    if not any(map(str.isalnum, example.spelling)):
        return "its transcript has nothing to pronounce"
    fewest, most = _MIN_CHARACTERS_PER_SECOND * (seconds - _PAUSES_SECONDS), _MAX_CHARACTERS_PER_SECOND * seconds
    if not fewest <= characters <= most:
        return f"a transcript of {characters} characters cannot match {seconds:.1f} s of audio"
    if example.frames < frames_needed:
        return f"its text needs {frames_needed} frames and it has {example.frames}; a lower audio.hop_length gives more"
    return None


def unsplit(examples: Sequence[Example], settings: DataSettings, has_text: bool) -> str:
    """Why a voice cannot learn from these, if they are whole recordings: aligning one would exhaust the memory."""
    long = [example for example in examples if example.seconds > _UNSPLIT_SECONDS]
    if not has_text or settings.max_seconds or 2 * len(long) < len(examples):
        return ""
    return (
        f"{printable(long[0].id)} lasts {long[0].seconds:.0f} s, and a voice learns from clips of a sentence or so. Cut"
        " long recordings into clips with: stretto split RECORDING... --text FILE --out DATASET"
    )


def _doubts(example: Example, facts: Facts, pace: float) -> Iterator[str]:
    if facts["clipped"] >= _CLIPPED_SHARE:
        yield f"clipped: {facts['clipped']:.1%} of its samples are at full scale"
    if facts["peak"] < _QUIET_PEAK:
        yield f"very quiet: its peak is {20 * math.log10(facts['peak']):.0f} dB"
    if example.seconds > _LONG_SECONDS:
        yield f"long: {example.seconds:.0f} s costs much memory; cut it with 'stretto split', or set data.max_seconds"
    if pace:
        expected = len(example.spelling) / pace
        if not 1 / _ODD_PACE < expected / example.seconds < _ODD_PACE and abs(expected - example.seconds) > 1:
            yield f"its text may not match: {expected:.1f} s of words in {example.seconds:.1f} s"
    if example.spelling and not example.text.isascii() and (garbled := _GARBLED.search(example.text)):
        yield f"its transcript has '{garbled[0]}', the trace of a wrong encoding"


def doubts(examples: Sequence[Example], facts: Sequence[Facts]) -> list[Finding]:
    """About clips that are kept. A clip may have several."""
    paces = [len(example.spelling) / example.seconds for example in examples]
    pace = statistics.median(paces) if len(paces) >= _CLIPS_FOR_A_PACE else 0.0
    found, first_with = [], dict[str, Example]()
    for example, fact in zip(examples, facts, strict=True):
        found += [Finding(example.id, reason) for reason in _doubts(example, fact, pace)]
        if (twin := first_with.setdefault(example.key, example)) is not example:
            under = ", under another transcript" if twin.spelling != example.spelling else ""
            found.append(Finding(example.id, f"its audio is a copy of {twin.id}'s{under}"))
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
