"""A pseudo-quadrature mirror filter bank: a waveform as sub-bands at a lower rate, and back."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stretto.ops.common.mixed_precision import in_fp32, tf32

_TAPS_PER_BAND, _KAISER_BETA = 16, 9.0


def _prototype(bands: int) -> Tensor:
    """A low-pass filter that is at half power at the band edge, where neighbouring bands must add up to one."""
    length = _TAPS_PER_BAND * bands - 1
    time = torch.arange(length, dtype=torch.float64) - length // 2
    window = torch.kaiser_window(length, periodic=False, beta=_KAISER_BETA, dtype=torch.float64)
    low, high = 0.0, 1 / bands
    for _ in range(40):
        cutoff = (low + high) / 2
        taps = cutoff * torch.sinc(cutoff * time) * window
        too_narrow = (taps * torch.cos(math.pi / (2 * bands) * time)).sum() < math.sqrt(0.5)
        low, high = (cutoff, high) if too_narrow else (low, cutoff)
    return taps


class Pqmf(nn.Module):
    """The filters are saved with the weights, since a generator is only right with the ones it was trained through."""

    analysis: Tensor
    synthesis: Tensor

    def __init__(self, bands: int) -> None:
        super().__init__()
        prototype, band = _prototype(bands), torch.arange(bands)[:, None]
        angle = (2 * band + 1) * math.pi / (2 * bands) * (torch.arange(len(prototype)) - len(prototype) // 2)
        shift = (1 - 2 * (band % 2)) * math.pi / 4
        self.register_buffer("analysis", (2 * prototype * torch.cos(angle + shift)).float())
        self.register_buffer("synthesis", (2 * prototype * torch.cos(angle - shift)).float())

    @in_fp32
    @tf32(False)
    def split(self, samples: Tensor) -> Tensor:
        """(batch, samples) -> (batch, bands, samples / bands)."""
        bands, taps = self.analysis.shape
        return F.conv1d(samples[:, None], self.analysis[:, None], stride=bands, padding=taps // 2)

    @in_fp32
    @tf32(False)
    def join(self, sub_bands: Tensor) -> Tensor:
        bands, taps = self.synthesis.shape
        weight = bands * self.synthesis.flip(1)[:, None]
        return F.conv_transpose1d(sub_bands, weight, stride=bands, padding=taps // 2, output_padding=bands - 1)[:, 0]
