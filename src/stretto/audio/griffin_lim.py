"""A waveform from a spectrogram, with no trained vocoder."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from stretto.audio.features import inverse_stft, mel_filters, stft
from stretto.audio.settings import AudioSettings

_MEL_INVERSION_ROUNDS = 30
PHASE_ROUNDS = 60
_MOMENTUM = 0.99


def magnitudes_from_log_mel(log_mel: Tensor, settings: AudioSettings) -> Tensor:
    """Non-negative magnitudes (frames, bins) whose mel filtering gives `log_mel`, by Richardson-Lucy updates."""
    filters, mel = mel_filters(settings).to(log_mel.device), log_mel.exp()
    spread = filters.T / filters.sum(1).clamp(min=1e-12)
    estimate = mel @ spread
    for _ in range(_MEL_INVERSION_ROUNDS):
        estimate *= (mel / (estimate @ filters).clamp(min=1e-12)) @ spread
    return estimate


def _undo_preemphasis(samples: Tensor, coefficient: float) -> Tensor:
    # y[n] = x[n] + c y[n-1] as a scan: each pass doubles the span that has been summed.
    span = 1
    while span < len(samples) and coefficient**span > 1e-8:
        samples = samples + coefficient**span * F.pad(samples[:-span], (span, 0))
        span *= 2
    return samples


def griffin_lim(
    magnitudes: Tensor, settings: AudioSettings, rounds: int = PHASE_ROUNDS, generator: torch.Generator | None = None
) -> Tensor:
    """(frames, bins) -> frames * hop samples, by Griffin-Lim with momentum. It starts from random phases."""
    frames = len(magnitudes)
    # Silence at the end gives even one frame enough samples for the transform's reflected edges.
    magnitudes = F.pad(magnitudes, (0, 0, 0, settings.fft_size // settings.hop_length + 1))
    spectrum = torch.polar(magnitudes, torch.empty_like(magnitudes).uniform_(generator=generator) * 2 * math.pi)
    before = torch.zeros_like(spectrum)
    for _ in range(rounds):
        consistent = stft(inverse_stft(spectrum, settings), settings)
        spectrum = magnitudes * torch.sgn(consistent + _MOMENTUM * (consistent - before))
        before = consistent
    return _undo_preemphasis(inverse_stft(spectrum, settings)[: frames * settings.hop_length], settings.preemphasis)
