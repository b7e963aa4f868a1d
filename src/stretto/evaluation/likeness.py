"""Likeness to a speaker, from 0 to 1, by the voice encoder of Resemblyzer (Resemble AI, Apache-2.0)."""

from collections.abc import Iterable
from importlib.resources import files

import soxr
import torch
from safetensors.torch import load
from torch import Tensor, nn
from torch.nn import functional as F

from stretto.audio.conditioning import trim
from stretto.audio.features import mel_filters
from stretto.audio.settings import AudioSettings
from stretto.audio.waveform import Samples

# What the encoder was trained on: 1.6 s windows of these mels' power, at this level.
_AUDIO = AudioSettings(sample_rate=16000, fft_size=400, window_length=400, hop_length=160, mel_bands=40)
_WINDOW_FRAMES, _WINDOW_STEP = 160, 77
_RMS, _SIZE = 10 ** (-30 / 20), 256
_TRIM_DB = 30


class VoiceEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        with torch.random.fork_rng(devices=[]):
            self.lstm, self.linear = nn.LSTM(_AUDIO.mel_bands, _SIZE, 3, batch_first=True), nn.Linear(_SIZE, _SIZE)
        self.load_state_dict(load((files("stretto.evaluation") / "voice_encoder/weights.safetensors").read_bytes()))

    @torch.inference_mode()
    def embed(self, samples: Samples, sample_rate: int) -> Tensor:
        """A unit vector."""
        rate, length = _AUDIO.sample_rate, _AUDIO.fft_size
        speech = torch.from_numpy(trim(soxr.resample(samples, sample_rate, rate), rate, _TRIM_DB))
        speech = speech * (_RMS / speech.square().mean().sqrt().clamp(min=1e-9))
        speech = F.pad(speech, (0, max(_WINDOW_FRAMES * _AUDIO.hop_length - len(speech), 0)))
        spectrum = torch.stft(speech, length, _AUDIO.hop_length, window=torch.hann_window(length), return_complex=True)
        mels = spectrum.abs().square().T @ mel_filters(_AUDIO)
        starts = sorted({*range(0, len(mels) - _WINDOW_FRAMES, _WINDOW_STEP), len(mels) - _WINDOW_FRAMES})
        _, (hidden, _) = self.lstm(torch.stack([mels[start : start + _WINDOW_FRAMES] for start in starts]))
        return centre(F.normalize(self.linear(hidden[-1]).relu(), dim=1))


def centre(embeddings: Iterable[Tensor]) -> Tensor:
    return F.normalize(torch.stack(list(embeddings)).mean(0), dim=0)
