"""The loss with its gradient formed at once, so that no spectrogram is kept.

With magnitudes m and m', and N of them, the gradient at each bin X that is above the floor is

    X * ((m - m') / (m * |m - m'| * divisor) + sign(m - m') / (m**2 * N))
"""

import math
from functools import cached_property, lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

from stretto.ops.common.matmul import linear
from stretto.ops.spectral_loss.reference import POWER_FLOOR, Resolution, convergence_divisor


class _Transform:
    """The windowed Fourier transform of frames (count, window length), and its adjoint.

    Frames are not centred in the FFT, as only magnitudes matter. Sizes with a large prime factor, such as MelGAN's
    683 and 171, have slow FFTs and short windows, so a CPU runs them as a matrix product. A GPU does not, as TF32
    would drown the quiet bins.
    """

    def __init__(self, size: int, length: int, dtype: torch.dtype, device: torch.device, on_cpu: bool) -> None:
        self.size, self._basis = size, None
        self.window = torch.hann_window(length, dtype=dtype, device=device)
        if on_cpu and math.gcd(size, 210**16) < size:
            bins = torch.arange(size // 2 + 1, device=device)
            angle = (bins[:, None] * torch.arange(length, device=device)).double() * (2 * math.pi / size)
            self._basis = torch.cat([angle.cos(), -angle.sin()]).to(dtype) * self.window

    def forward(self, frames: Tensor) -> Tensor:
        """The spectrum (count, bins), or its real parts beside its imaginary ones."""
        if self._basis is not None:
            return linear(frames.flatten(0, 1).contiguous(), self._basis)
        windowed = frames.new_zeros(*frames.shape[:2], self.size)
        torch.mul(frames, self.window, out=windowed[..., : len(self.window)])
        return torch.fft.rfft(windowed.flatten(0, 1))

    def scale_(self, spectrum: Tensor, factor: Tensor) -> Tensor:
        """`spectrum * factor`, as `adjoint` takes it; both are overwritten."""
        if self._basis is not None:
            return spectrum.unflatten(1, (2, -1)).mul_(factor[:, None]).flatten(1)
        return spectrum.mul_(factor.mul_(self._adjoint_scale))

    @cached_property
    def _adjoint_scale(self) -> Tensor:
        """The inverse FFT counts every bin twice but the two that have no mirror image."""
        bins = torch.arange(self.size // 2 + 1, device=self.window.device)
        return torch.where((bins == 0) | (2 * bins == self.size), 1.0, 0.5).to(self.window.dtype)

    def adjoint(self, spectrum: Tensor) -> Tensor:
        if self._basis is not None:
            return linear(spectrum, self._basis.T)
        return torch.fft.irfft(spectrum, self.size, norm="forward")[:, : len(self.window)] * self.window


_cached_transform = lru_cache(maxsize=32)(_Transform)


def _overlap_add(frames: Tensor, hop: int, samples: int) -> Tensor:
    rows, count, _ = frames.shape
    pieces = frames.split(hop, 2)
    total = frames.new_zeros(rows, count + len(pieces), hop)
    for shift, piece in enumerate(pieces):
        total[:, shift : shift + count, : piece.shape[2]] += piece
    return total.flatten(1)[:, :samples]


def _power(spectrum: Tensor) -> Tensor:
    real, imaginary = (spectrum.real, spectrum.imag) if spectrum.is_complex() else spectrum.chunk(2, 1)
    return (real * real).addcmul_(imaginary, imaginary).clamp_(min=POWER_FLOOR)


def _compare(transform: _Transform, fake: Tensor, real: Tensor, wants_gradient: bool) -> tuple[Tensor, Tensor | None]:
    """The loss of two sets of frames, and its gradient as a spectrum."""
    theirs, spectrum = _power(transform.forward(real)), transform.forward(fake)
    ours = _power(spectrum)
    divisor, inverse = convergence_divisor(ours, theirs), ours.rsqrt()
    log_ratio = (ours / theirs).log_()
    difference = (ours * inverse).sub_(theirs.mul_(theirs.rsqrt()))
    distance, d_spectrum = difference.square().sum().sqrt(), None
    if wants_gradient:
        factor = (log_ratio.sign() * inverse).div_(ours.numel())
        factor.addcmul_(difference, 1 / (distance * divisor).clamp(min=1e-30)).mul_(inverse)
        d_spectrum = transform.scale_(spectrum, factor.mul_(ours.sub_(POWER_FLOOR).sign_()))
    return distance / divisor + 0.5 * log_ratio.abs_().mean(), d_spectrum


class _FusedLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, fake: Tensor, real: Tensor, resolution: Resolution, kernels: bool) -> Tensor:
        (size, hop, length), on_cpu = resolution, fake.device.type == "cpu" and not kernels
        # A CUDA graph must own what it reads: a cache could free it, or be filled by a capture that never ran.
        transform = (_cached_transform if on_cpu else _Transform)(size, length, fake.dtype, fake.device, on_cpu)
        ours, theirs, wants_gradient = fake.unfold(1, length, hop), real.unfold(1, length, hop), ctx.needs_input_grad[0]
        if kernels:
            from stretto.ops.spectral_loss.kernels import compare_spectra, overlap_add

            loss, d_spectrum = compare_spectra(transform.forward(ours), transform.forward(theirs), size, wants_gradient)
        else:
            loss, d_spectrum = _compare(transform, ours, theirs, wants_gradient)
        if d_spectrum is not None and kernels:
            d_frames = torch.fft.irfft(d_spectrum, size, norm="forward").unflatten(0, (len(fake), -1))
            ctx.save_for_backward(overlap_add(d_frames, transform.window, hop, fake.shape[1]))
        elif d_spectrum is not None:
            d_frames = transform.adjoint(d_spectrum).unflatten(0, (len(fake), -1))
            ctx.save_for_backward(_overlap_add(d_frames, hop, fake.shape[1]))
        return loss

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_loss: Tensor) -> tuple[Tensor, None, None, None]:
        return ctx.saved_tensors[0] * d_loss, None, None, None


def loss_fused(fake: Tensor, real: Tensor, resolution: Resolution, kernels: bool = False) -> Tensor:
    size, _, length = resolution
    # `torch.stft` pads by half the FFT and centres the window in it; these are the samples that its windows cover.
    before = size // 2 - (size - length) // 2
    margins = (before, length - size % 2 - before)
    return _FusedLoss.apply(F.pad(fake, margins, "reflect"), F.pad(real, margins, "reflect"), resolution, kernels)
