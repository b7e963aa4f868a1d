"""Tracks: the pitch, voicing and spectral envelope that a source-filter model makes a waveform from.

They are (..., frames, subframes, channels), since pitch and plosives change faster than a mel's frames.
"""

import torch
from torch import Tensor

from stretto.audio.envelope import BANDS, spectral_envelope
from stretto.audio.pitch import track_pitch
from stretto.audio.settings import AudioSettings

PITCH, VOICING, ENVELOPE = 0, 1, slice(2, None)  # the natural log of the pitch in Hz; 0 or 1; log amplitudes
CHANNELS = 2 + BANDS


def subframes(audio: AudioSettings) -> int:
    return 1 if audio.hop_length % 2 else 2


def analyse(samples: Tensor, audio: AudioSettings) -> Tensor:
    """One clip's tracks, with as many frames as its mels. A frame's first subframe is centred where its mel is."""
    frames, step = len(samples) // audio.hop_length + 1, audio.hop_length // subframes(audio)
    hz, voiced = track_pitch(samples, audio.sample_rate, step, frames * subframes(audio))
    envelope = spectral_envelope(samples, hz, audio.sample_rate, step)
    return torch.cat([hz.log()[:, None], voiced[:, None], envelope], 1).view(frames, -1, CHANNELS)
