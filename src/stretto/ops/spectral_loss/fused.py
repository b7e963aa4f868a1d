"""The loss with its gradient formed at once, so that no spectrogram is kept.

With magnitudes m and m', and N of them, the gradient at each bin X that is above the floor is

    X * ((m - m') / (m * |m - m'| * divisor) + sign(m - m') / (m**2 * N))
"""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

from stretto.ops.common.framing import overlap_add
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
        if len(self.window) == self.size:
            return torch.fft.rfft((frames * self.window).flatten(0, 1))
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


def _power(spectrum: Tensor) -> Tensor:
    if not spectrum.is_complex():
        real, imaginary = spectrum.chunk(2, 1)
        return (real * real).addcmul_(imaginary, imaginary).clamp_(min=POWER_FLOOR)
    parts = torch.view_as_real(spectrum)
    return torch.add(*(parts * parts).unbind(2)).clamp_(min=POWER_FLOOR)  # one strided pass, as those are slow


def _compare(
    transform: _Transform, fake: Tensor, targets: Tensor, weights: Sequence[float], wants_gradient: bool
) -> tuple[list[Tensor], Tensor | None]:
    """The distance of some frames to each target's, and the gradient of their weighted sum as a spectrum."""
    spectrum = transform.forward(fake)
    ours = _power(spectrum)
    theirs, inverse = _power(transform.forward(targets.flatten(0, 1))).view(-1, *ours.shape), ours.rsqrt()
    divisors, log_ratios = convergence_divisor(ours, theirs), (ours / theirs).log_()
    differences = torch.sub(ours * inverse, theirs.mul_(theirs.rsqrt()), out=theirs)
    norms, d_spectrum = (differences * differences).sum((1, 2)).sqrt(), None
    if wants_gradient:
        factor, slopes = torch.zeros_like(ours), (norms * divisors).clamp(min=1e-30).reciprocal()
        for weight, signs, difference, slope in zip(weights, log_ratios.sign(), differences, slopes, strict=True):
            factor.addcmul_(signs, inverse, value=weight / ours.numel()).addcmul_(difference, slope, value=weight)
        d_spectrum = transform.scale_(spectrum, factor.mul_(inverse).mul_(ours.sub_(POWER_FLOOR).sign_()))
    return list((norms / divisors).add_(log_ratios.abs_().mean((1, 2)), alpha=0.5)), d_spectrum


def _margins(resolution: Resolution) -> tuple[int, int]:
    """`torch.stft` pads by half the FFT and centres the window in it; these are the samples that its windows cover."""
    size, _, length = resolution
    before = size // 2 - (size - length) // 2
    return before, length - size % 2 - before


class _FusedLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        fake: Tensor,
        targets: Tensor,
        weights: Sequence[float],
        resolutions: Sequence[Resolution],
        kernels: bool,
    ) -> tuple[Tensor, Tensor]:
        """The signals are padded for the widest resolution, at both ends."""
        margin, on_cpu = max(max(_margins(each)) for each in resolutions), fake.device.type == "cpu" and not kernels
        wants_gradient, distances = ctx.needs_input_grad[0], []
        d_fake = torch.zeros_like(fake)
        for size, hop, length in resolutions:
            # A CUDA graph must own what it reads: a cache could free it, or be filled by a capture that never ran.
            transform = (_cached_transform if on_cpu else _Transform)(size, length, fake.dtype, fake.device, on_cpu)
            before, after = _margins((size, hop, length))
            start, samples = margin - before, fake.shape[1] - 2 * margin + before + after
            ours, theirs = (each.narrow(-1, start, samples).unfold(-1, length, hop) for each in (fake, targets))
            compare = _compare_on_kernels if kernels else _compare
            found, d_spectrum = compare(transform, ours, theirs, weights, wants_gradient)
            distances += found
            if d_spectrum is not None and kernels:
                from stretto.ops.spectral_loss import kernels as triton_forms

                d_frames = torch.fft.irfft(d_spectrum, size, norm="forward").unflatten(0, (len(fake), -1))
                d_fake.narrow(1, start, samples).add_(
                    triton_forms.overlap_add(d_frames, transform.window, hop, samples)
                )
            elif d_spectrum is not None:
                d_frames = transform.adjoint(d_spectrum).unflatten(0, (len(fake), -1))
                d_fake.narrow(1, start, samples).add_(overlap_add(d_frames, hop)[:, :samples])
        ctx.save_for_backward(d_fake.div_(len(resolutions)))
        means = torch.stack(distances).view(len(resolutions), -1).mean(0)
        ctx.mark_non_differentiable(means)
        return torch.stack([weight * mean for weight, mean in zip(weights, means.unbind(), strict=True)]).sum(), means

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_loss: Tensor, _: Tensor) -> tuple[Tensor, None, None, None, None]:
        return ctx.saved_tensors[0] * d_loss, None, None, None, None


def _compare_on_kernels(
    transform: _Transform, fake: Tensor, targets: Tensor, weights: Sequence[float], wants_gradient: bool
) -> tuple[list[Tensor], Tensor | None]:
    from stretto.ops.spectral_loss.kernels import compare_spectra

    spectrum, distances, total = transform.forward(fake), [], None
    for target, weight in zip(targets, weights, strict=True):
        distance, d_spectrum = compare_spectra(spectrum, transform.forward(target), transform.size, wants_gradient)
        distances.append(distance)
        if d_spectrum is not None and total is not None:
            total.add_(d_spectrum, alpha=weight)
        elif d_spectrum is not None:
            total = d_spectrum if weight == 1 else d_spectrum.mul_(weight)
    return distances, total


def loss_fused(
    fake: Tensor, targets: Tensor, weights: Sequence[float], resolutions: Sequence[Resolution], kernels: bool = False
) -> tuple[Tensor, Tensor]:
    """The weighted sum of the distances to targets (count, rows, samples), and each distance, without a gradient."""
    margins = (max(max(_margins(each)) for each in resolutions),) * 2
    padded = F.pad(fake, margins, "reflect"), F.pad(targets, margins, "reflect")
    return _FusedLoss.apply(*padded, weights, resolutions, kernels)
