"""Pauses after which the reader may have started again. Whisper writes a repeat only once if it hears both takes."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray

from stretto.audio.features import log_mel
from stretto.audio.settings import AudioSettings
from stretto.audio.waveform import Samples
from stretto.recognition.whisper import Piece
from stretto.splitting.sounds import RATE, Sound

_AUDIO = AudioSettings(sample_rate=RATE, fft_size=512, window_length=512, hop_length=320, mel_bands=40)
_FRAMES_PER_SECOND = RATE // _AUDIO.hop_length
_CEPSTRA = np.cos(np.pi * np.outer(np.arange(_AUDIO.mel_bands) + 0.5, np.arange(1, 13)) / _AUDIO.mel_bands)
# In frames: the shortest and longest repeat, and how much of a broken last word may be unlike the retake.
_SHORTEST, _LONGEST, _SLACK = 15, 200, 5
_SECONDS_PER_LETTER = 0.08
# Two takes of the same words lie near 0.23, and other speech near 0.6.
_REPEAT_DISTANCE = 0.38
_WORDLESS_SECONDS = 0.5


def _cepstra(samples: Samples) -> NDArray[np.float64]:
    """(frames, coefficients), of the shape of the spectrum and not of its level."""
    return log_mel(torch.tensor(samples), _AUDIO).numpy() @ _CEPSTRA


def _repeat_distance(before: NDArray[np.float64], after: NDArray[np.float64]) -> float:
    """How unlike an end of `before` is to a start of `after`, from 0 to 2, by dynamic time warping of their frames."""
    distances = 1 - after[:_LONGEST] @ before[-_LONGEST:].T
    best, (older, old) = 2.0, np.zeros((2, distances.shape[1] + 2))
    older[:] = np.inf
    for count, row in enumerate(distances, 1):
        # One take may be up to twice as fast as the other.
        stretched = older[1:-1] + distances[count - 2]
        older, old = old, np.append([np.inf] * 2, row + np.minimum(np.minimum(old[1:-1], old[:-2]), stretched))
        if count >= _SHORTEST:
            best = min(best, old[-_SLACK:].min() / count)
    return best


def _repeat_distances(samples: Samples, spans: Sequence[tuple[float, float]]) -> list[float]:
    """For the pause before each span but the first."""
    frames = _cepstra(samples)
    own = [frames[round(start * _FRAMES_PER_SECOND) : round(end * _FRAMES_PER_SECOND) + 1] for start, end in spans]
    speech = np.concatenate(own)
    speech = (speech - speech.mean(0)) / (speech.std(0) + 1e-3)
    speech /= np.linalg.norm(speech, axis=1, keepdims=True) + 1e-6
    return [_repeat_distance(speech[:at], speech[at:]) for at in np.cumsum(list(map(len, own)))[:-1]]


def wordless_stretch(pieces: Sequence[Piece], start: float, end: float) -> tuple[float, float]:
    """The most seconds between two tokens of a sound that their letters do not account for, and when that is."""
    inside = [piece for piece in pieces if start <= piece.seconds <= end and any(map(str.isalnum, piece.text))]
    found = [(0.0, start)]
    for first, second in pairwise([Piece("", start, 1), *inside, Piece("", end, 1)] if inside else []):
        letters = (first.text + second.text).strip()
        if all(ord(c) < 0x900 and not c.isnumeric() for c in letters):  # a digit or a syllable's sign takes longer
            spare = second.seconds - first.seconds - len(letters) * _SECONDS_PER_LETTER / 2
            found.append((spare, (first.seconds + second.seconds) / 2))
    return max(found)


def find_restarts(samples: Samples, sounds: Sequence[Sound], start: float, pieces: Sequence[Piece]) -> list[int]:
    """The sounds that begin as the speech before them ended, or that hold more speech than was written down.

    The samples begin at `start` seconds.
    """
    loud = [at for at, sound in enumerate(sounds) if not sound.faint]
    if len(loud) < 2:
        return []
    spans = [(sounds[at].start - start, sounds[at].end - start) for at in loud]
    found = {at for at, distance in enumerate(_repeat_distances(samples, spans), 1) if distance < _REPEAT_DISTANCE}
    for at, (first, last) in enumerate(spans):
        spare, when = wordless_stretch(pieces, first, last)
        if spare > _WORDLESS_SECONDS and not found & {at, at + 1}:
            found.add(at if when - first < max(last - when, 1.5) else at + 1)
    return [loud[at] for at in sorted(found) if 0 < at < len(loud) and spans[at][0] > spans[at - 1][1]]
