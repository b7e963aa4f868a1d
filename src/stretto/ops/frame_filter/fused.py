"""With FFTs, and one more for the backward pass: each gradient is a product with a spectrum that is already known."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from stretto.ops.common.framing import overlap_add
from stretto.ops.common.matmul import linear
from stretto.ops.common.mixed_precision import own_backward


def spectra_fused(source: Tensor, window: Tensor, size: int) -> Tensor:
    """(..., frames, step) -> (..., frames, bins). Each window is written straight into its padding."""
    step, padded = source.shape[-1], source.new_zeros(*source.shape[:-1], size)
    torch.mul(source[..., :-1, :], window[:step], out=padded[..., 1:, step : 2 * step])
    torch.mul(source, window[step:], out=padded[..., 2 * step : 3 * step])
    return torch.fft.rfft(padded)


class _Filter(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        pulses: Tensor,
        noise: Tensor,
        pulse_filter: Tensor,
        noise_filter: Tensor,
        to_amplitude: Tensor,
        to_phase: Tensor,
        step: int,
    ) -> Tensor:
        filters, shape = torch.stack([pulse_filter, noise_filter]).flatten(1, 2), pulses.shape[1:]
        # A CPU's exp2 is several times faster than its exp.
        gains = linear(filters.flatten(0, 1), (to_amplitude / math.log(2)).T).exp2_().view(2, *shape)
        phase = linear(filters[0], to_phase.T).view(shape)
        turn = torch.complex(phase.cos(), phase.sin())
        pulse_response, noise_response = turn * gains[0], turn.mul_(gains[1])
        voiced = pulses * pulse_response
        ctx.save_for_backward(voiced[0], noise[0], noise_response, to_amplitude, to_phase)
        ctx.step, responses = step, torch.fft.irfft(torch.addcmul(voiced, noise, noise_response))
        return overlap_add(responses, step)[..., 2 * step : (2 + shape[1]) * step]

    @staticmethod
    @own_backward
    def backward(ctx: Any, d_samples: Tensor) -> tuple[Tensor | None, ...]:
        (voiced, noise, noise_response, to_amplitude, to_phase), step = ctx.saved_tensors, ctx.step
        size = 2 * (voiced.shape[-1] - 1)
        d_responses = F.pad(d_samples[0], (2 * step, size - 3 * step)).unfold(1, size, step)
        d_spectrum = torch.fft.rfft(d_responses.contiguous()).conj_physical_()
        voiced, breath = (d_spectrum * voiced).flatten(0, 1), d_spectrum.mul_(noise).mul_(noise_response).flatten(0, 1)
        # The inverse FFT's scale. All but two bins stand for their mirror images too.
        scale = F.pad(to_phase.new_full((size // 2 - 1,), 2 / size), (1, 1), value=1 / size)
        d_filters = linear(torch.cat([voiced.real, breath.real]), to_amplitude * scale).view(2, len(voiced), -1)
        d_filters[0].sub_(linear(voiced.imag + breath.imag, to_phase * scale))
        return None, None, *d_filters.unflatten(1, d_responses.shape[:2]).unbind(), None, None, None


def filter_fused(
    pulses: Tensor, noise: Tensor, filters: tuple[Tensor, Tensor], to_amplitude: Tensor, to_phase: Tensor, step: int
) -> Tensor:
    """Spectra (draws, rows, frames, bins) -> (draws, rows, samples). The draws share one response of each filter."""
    return _Filter.apply(pulses, noise, *filters, to_amplitude, to_phase, step)
