"""What is done to a clip before its features are taken: centring, trimming, then levelling."""

import numpy as np
from numpy.typing import NDArray

from stretto.audio.loudness import loudness
from stretto.audio.settings import AudioSettings

Samples = NDArray[np.float32]

_BLOCK_SECONDS = 0.02
_MARGIN_BLOCKS = 2
_TIGHT_EDGE_SECONDS = 0.01
# Of the peak. A smaller offset stays under any usual trimming threshold.
_HARMLESS_OFFSET = 1e-3
_HIGHEST_PEAK = 0.99
_ROW = 256


def _windowed_mean(samples: Samples) -> float:
    """Under a Hann window. Its cosine is taken apart into the rows' and the columns', which is far cheaper."""
    rows = np.zeros((len(samples) // _ROW + 1, _ROW))
    rows.ravel()[: len(samples)] = samples
    turn = 2j * np.pi / (len(samples) - 1)
    within = np.exp(turn * np.arange(_ROW))
    total, real, imaginary = np.stack([np.ones(_ROW), within.real, within.imag]) @ rows.T
    cosine = ((real + 1j * imaginary) * np.exp(turn * _ROW * np.arange(len(rows)))).real
    return float((total - cosine).sum() / (len(samples) - 1))


def without_offset(samples: Samples) -> Samples:
    """Take away the constant that some sound cards add. The window keeps a low note from passing for one."""
    offset = np.float32(_windowed_mean(samples))
    return samples - offset if abs(offset) > _HARMLESS_OFFSET * np.abs(samples).max() else samples


def _loud(power: NDArray[np.floating], decibels: float) -> NDArray[np.intp]:
    return np.flatnonzero(power >= power.max() * 10 ** (-decibels / 10))


def trim(samples: Samples, rate: int, decibels: float) -> Samples:
    """Cut quiet ends, leaving a margin so that soft first and last sounds survive."""
    block = round(rate * _BLOCK_SECONDS)
    loud = _loud(np.square(np.pad(samples, (0, -len(samples) % block))).reshape(-1, block).mean(1), decibels)
    return samples[max(loud[0] - _MARGIN_BLOCKS, 0) * block : (loud[-1] + 1 + _MARGIN_BLOCKS) * block]


def _trim_tightly(samples: Samples, settings: AudioSettings) -> Samples:
    """Drop 10 ms from each end, then keep from the first loud frame to the last."""
    edge, window, hop = int(settings.sample_rate * _TIGHT_EDGE_SECONDS), settings.window_length, settings.hop_length
    samples = samples[edge:-edge]
    energy = np.square(np.pad(samples, (window // 2 + 1, window // 2)), dtype=np.float64).cumsum()
    loud = _loud((energy[window:] - energy[:-window])[::hop], settings.trim_db)
    return samples[loud[0] * hop : (loud[-1] + 1) * hop]


def _levelled(samples: Samples, settings: AudioSettings) -> Samples:
    """It is measured at its highest, where the meter's fixed gate takes nothing from a quiet recording."""
    highest: Samples = samples * np.float32(_HIGHEST_PEAK / np.abs(samples).max())
    return highest * np.float32(10 ** (min(settings.loudness - loudness(highest, settings.sample_rate), 0) / 20))


def condition(samples: Samples, settings: AudioSettings) -> Samples:
    """`samples` are at the settings' rate, and not silent."""
    if settings.trim_db and settings.trim_margin:
        samples = trim(samples, settings.sample_rate, settings.trim_db)
    elif settings.trim_db:
        samples = _trim_tightly(samples, settings)
    if not samples.any():
        return samples
    if settings.rms_db:
        return samples * np.float32(10 ** (settings.rms_db / 20) / np.sqrt(np.square(samples, dtype=np.float64).mean()))
    if settings.peak:
        return samples * (settings.peak / np.abs(samples).max())
    return _levelled(samples, settings) if settings.loudness else samples
