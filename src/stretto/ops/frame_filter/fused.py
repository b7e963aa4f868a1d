"""With FFTs, and one more for the backward pass: each gradient is a product with a spectrum that is already known."""

from typing import Any

import torch
from torch import Tensor

from stretto.ops.common.mixed_precision import own_backward


class _Filter(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, pulses: Tensor, noise: Tensor, pulse_gain: Tensor, noise_gain: Tensor, phase: Tensor
    ) -> Tensor:
        size, turn = 2 * (phase.shape[-1] - 1), torch.complex(phase.cos(), phase.sin())
        voiced = torch.fft.rfft(pulses, size).mul_(turn * pulse_gain.exp())
        breath = torch.fft.rfft(noise, size).mul_(turn.mul_(noise_gain.exp()))
        ctx.save_for_backward(voiced, breath)
        return torch.fft.irfft(voiced + breath, size)

    @staticmethod
    @own_backward
    def backward(ctx: Any, d_responses: Tensor) -> tuple[Tensor | None, ...]:
        d_spectrum = torch.fft.rfft(d_responses, norm="forward")
        d_spectrum[..., 1:-1] *= 2  # these bins stand for their mirror images too
        d_spectrum = d_spectrum.conj_physical_()
        voiced, breath = (d_spectrum * spectrum for spectrum in ctx.saved_tensors)
        return None, None, voiced.real, breath.real, -(voiced.imag + breath.imag)


def filter_fused(pulses: Tensor, noise: Tensor, pulse_gain: Tensor, noise_gain: Tensor, phase: Tensor) -> Tensor:
    """The sources get no gradient."""
    return _Filter.apply(pulses, noise, pulse_gain, noise_gain, phase)
