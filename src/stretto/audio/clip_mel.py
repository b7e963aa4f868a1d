"""A recording's log-mel spectrogram for the cache. `features.log_mel` is its reference."""

import numpy as np
import torch
from numpy.typing import NDArray

from stretto.audio.features import mel_filters, stft
from stretto.audio.settings import AudioSettings


def clip_mel(samples: NDArray[np.float32], settings: AudioSettings) -> NDArray[np.float32]:
    """(samples,) -> (frames, mel bands). NumPy takes complex magnitudes several times faster than PyTorch."""
    if settings.preemphasis:
        samples = samples - settings.preemphasis * np.pad(samples[:-1], (1, 0))
    magnitudes = torch.from_numpy(np.abs(stft(torch.from_numpy(samples), settings).numpy()))
    return (magnitudes @ mel_filters(settings)).clamp(settings.floor, settings.ceiling or None).log().numpy()
