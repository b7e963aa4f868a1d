"""Bringing each sentence to one loudness, without its neighbours, so that streamed speech equals whole speech."""

import math
from collections.abc import Callable

import numpy as np

from stretto.audio.loudness import loudness
from stretto.audio.waveform import Samples
from stretto.errors import InputError

LUFS = -20.0
MAX_PEAK = 0.95
_MIN_VOLUME, _MAX_VOLUME = -60, 20
_MAX_GAIN_DB = 70  # what is quieter than that is not speech
# A word or two may be soft or loud by nature, so only a sentence this long shows how loud the voice is.
_TELLING_SECONDS = 2.0
_LIMITER_SECONDS = 0.01  # about a pitch period, so that the gain does not reshape one


def check_volume(volume: float) -> None:
    if not _MIN_VOLUME <= volume <= _MAX_VOLUME:
        raise InputError(
            f"volume = {volume:g} is not valid. Give the change in dB, from {_MIN_VOLUME} to {_MAX_VOLUME}: 0 is the"
            " usual loudness, and -10 about half as loud."
        )


def gain_db(samples: Samples, rate: int) -> float:
    """What brings these samples to the usual loudness. They are scaled first, so that the meter's gate passes them."""
    peak = float(np.abs(samples).max(initial=0))
    measured = loudness(samples / peak, rate) + 20 * math.log10(peak) if peak else -math.inf
    return min(LUFS - measured, _MAX_GAIN_DB) if math.isfinite(measured) else 0.0


def _limited(samples: Samples, rate: int) -> Samples:
    """Turns down only the moments that would clip. The gain moves in straight lines between the edges of blocks."""
    if np.abs(samples).max(initial=0) <= MAX_PEAK:
        return samples
    block = max(round(_LIMITER_SECONDS * rate), 1)
    peaks = np.maximum.reduceat(np.abs(samples), np.arange(0, len(samples), block))
    allowed = np.pad(MAX_PEAK / np.maximum(peaks, MAX_PEAK), 1, mode="edge")
    at_edges = np.minimum(allowed[:-1], allowed[1:])
    gains = np.interp(np.arange(len(samples)), block * np.arange(len(at_edges)), at_edges)
    return samples * gains.astype(np.float32)


def levelled(samples: Samples, rate: int, volume: float, usual_gain_db: Callable[[], float]) -> Samples:
    """The shorter a sentence, the more it takes the voice's usual gain in place of its own."""
    gain, trust = gain_db(samples, rate), len(samples) / rate / _TELLING_SECONDS
    if trust < 1:
        gain = trust * gain + (1 - trust) * usual_gain_db()
    return _limited(samples * 10 ** ((gain + volume) / 20), rate)
