"""Where a recording has sound and where it pauses, by its level against the noise around."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stretto.audio.waveform import Samples

Levels = NDArray[np.float32]  # in dB of full scale, one for each frame

RATE = 16000
FRAMES_PER_SECOND = 100
# A stop consonant is a shorter silence, and may be inside a word.
SHORTEST_PAUSE = 0.15
LONGEST_SOUND = 28.0  # that the recogniser can take at once

_HOP, _WINDOW = RATE // FRAMES_PER_SECOND, np.hanning(2 * RATE // FRAMES_PER_SECOND).astype(np.float32)
_LOWEST_BIN = 3  # 150 Hz. Hum and rumble lie under it.
_NOTHING_DB, _SILENT_DB = -110.0, -70.0
_SURROUNDING_SECONDS, _STEP_SECONDS = 15, 3
_GATED_SECONDS = 10
# A frame is sound if it is this far above the noise, and is at most this far under the speech around.
_ABOVE_NOISE_DB, _UNDER_SPEECH_DB = 7.0, 36.0
# Of the whole recording's speech, a frame this far under is never sound, and one this near always is.
_NEVER_DB, _ALWAYS_DB = 55.0, 14.0
_FAINT_DB = 18.0
_CLICK_SECONDS = 0.08
# Where the noise has risen, a long sound hides pauses. One lasts this long, and lies this far under the speech:
# for each length of sound in seconds, the least depth in dB.
_GAP_FRAMES, _GAP_DEPTHS = 25, ((14.0, 14.0), (5.0, 20.0))


class Sound(NamedTuple):
    start: float
    end: float
    faint: bool  # like a breath or a click


def measure(blocks: Iterable[Samples]) -> Levels:
    """The blocks are at `RATE`."""
    levels, rest = [np.zeros(0, np.float32)], np.zeros(0, np.float32)
    for block in blocks:
        # Zeros before a constant offset would make a click.
        rest = np.concatenate([rest if len(rest) else block[:1].repeat(_HOP // 2), block])
        if len(rest) >= len(_WINDOW):
            frames = np.lib.stride_tricks.sliding_window_view(rest, len(_WINDOW))[::_HOP]
            spectra = np.fft.rfft((frames - frames.mean(1, keepdims=True)) * _WINDOW)[:, _LOWEST_BIN:]
            power = 2 * np.square(np.abs(spectra), dtype=np.float64).sum(1) / (len(_WINDOW) * np.square(_WINDOW).sum())
            levels.append(10 * np.log10(power + 10 ** (_NOTHING_DB / 10)).astype(np.float32))
            rest = rest[len(frames) * _HOP :]
    return np.concatenate(levels)


def _speech_level(levels: Levels) -> float:
    """Neither long silences nor a few bangs move it."""
    top = np.sort(levels)[-min(len(levels) // 20 + 1, FRAMES_PER_SECOND // 2)]
    least = np.clip(np.percentile(levels, 10) + _ABOVE_NOISE_DB, top - 30, top)
    return float(np.percentile(levels[levels >= least], 90))


def _noise_and_speech(levels: Levels, nothing: float) -> tuple[float, float]:
    """Silence that an editor put in says nothing of the room, unless it is so frequent that it is the pauses."""
    if not len(live := levels[levels > nothing]):
        return _NOTHING_DB, _NOTHING_DB
    noise, loud = np.percentile(live, [5, 95])
    longest = np.diff(np.flatnonzero(levels <= nothing), prepend=-1, append=len(levels)).max()
    is_gated = len(live) < len(levels) and longest < _GATED_SECONDS * FRAMES_PER_SECOND
    return _NOTHING_DB if is_gated else noise, loud


def _thresholds(levels: Levels, speech: float) -> Levels:
    step, reach = _STEP_SECONDS * FRAMES_PER_SECOND, _SURROUNDING_SECONDS * FRAMES_PER_SECOND
    found = []
    for start in range(0, len(levels), step):
        around = levels[max(start - reach, 0) : start + step + reach]
        noise, loud = _noise_and_speech(around, speech - _NEVER_DB - 10)
        found.append(
            max(min(noise + _ABOVE_NOISE_DB, speech - _ALWAYS_DB), loud - _UNDER_SPEECH_DB, speech - _NEVER_DB)
        )
    return np.repeat(np.array(found, np.float32), step)[: len(levels)]


def _around_gaps(levels: Levels, start: int, end: int) -> Iterator[tuple[int, int]]:
    """A long sound is parted at its deepest gaps, whatever the noise is elsewhere."""
    waiting, edge = [(start, end)], FRAMES_PER_SECOND // 2
    while waiting:
        start, end = waiting.pop()
        own, seconds = levels[start:end], (end - start) / FRAMES_PER_SECOND
        if depth := next((depth for length, depth in _GAP_DEPTHS if seconds > length), 0):
            peaks = np.lib.stride_tricks.sliding_window_view(own[edge:-edge], _GAP_FRAMES).max(1)
            at, floor = edge + int(peaks.argmin()), peaks.min()
            loud = np.flatnonzero(own > floor + 2)
            if floor < np.percentile(own, 90) - depth and loud[0] < at < loud[-1]:
                waiting += [(start + int(loud[loud > at][0]), end), (start, start + int(loud[loud < at][-1]) + 1)]
                continue
        yield start, end


def _in_pieces(levels: Levels, start: int, end: int) -> Iterator[tuple[int, int]]:
    """A sound that is too long is broken where it is quietest. No pause lies between the pieces."""
    longest = round(LONGEST_SOUND * FRAMES_PER_SECOND)
    while end - start > longest:
        first, last = start + longest // 2, min(start + longest, end - FRAMES_PER_SECOND)
        cut = first + int(np.convolve(levels[first:last], np.ones(10), "valid").argmin()) + 5
        yield start, cut
        start = cut
    yield start, end


def find_sounds(levels: Levels) -> list[Sound]:
    """Empty for silence."""
    if not len(levels) or (speech := _speech_level(levels)) < _SILENT_DB:
        return []
    loud = np.flatnonzero(levels > _thresholds(levels, speech))
    gaps = np.flatnonzero(np.diff(loud) > SHORTEST_PAUSE * FRAMES_PER_SECOND)
    sounds = []
    for first, last in zip([*loud[:1], *loud[gaps + 1]], [*loud[gaps], *loud[-1:]], strict=True):
        parts = _around_gaps(levels, int(first), int(last) + 1)
        for start, end in (piece for part in parts for piece in _in_pieces(levels, *part)):
            faint = (levels[start:end] > speech - _FAINT_DB).sum() < _CLICK_SECONDS * FRAMES_PER_SECOND
            sounds.append(Sound(start / FRAMES_PER_SECOND, end / FRAMES_PER_SECOND, bool(faint)))
    return sounds
