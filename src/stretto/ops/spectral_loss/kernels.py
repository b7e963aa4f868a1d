"""The STFT loss between two spectra, and its gradient, in a pass each. `fused.py` gives the formula."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from stretto.ops.common.kernels import cdiv, launch
from stretto.ops.spectral_loss import reference

_FLOOR = tl.constexpr(reference.POWER_FLOOR)
_BLOCK = 1024


@triton.jit
def _load_bins(spectrum, index, count):
    """The bins (BLOCK, 2), and their power."""
    bins = tl.load(spectrum + 2 * index[:, None] + tl.arange(0, 2)[None, :], index[:, None] < count, other=0)
    power = tl.sum(bins * bins, 1)
    floor = tl.full(power.shape, _FLOOR, power.dtype)
    return bins, tl.where(power < floor, floor, power), power > floor


@triton.jit(do_not_specialize=["count"])
def spectral_sums(fake, real, shares, count, BLOCK: tl.constexpr):
    """Each block's sums of both powers, of the magnitudes' squared difference, and of the log powers' distance."""
    index = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    ours, theirs = _load_bins(fake, index, count)[1], _load_bins(real, index, count)[1]
    difference, share = tl.sqrt(ours) - tl.sqrt(theirs), shares + 4 * tl.program_id(0)
    tl.store(share, tl.sum(tl.where(index < count, ours, 0), 0))
    tl.store(share + 1, tl.sum(tl.where(index < count, theirs, 0), 0))
    tl.store(share + 2, tl.sum(difference * difference, 0))
    tl.store(share + 3, tl.sum(tl.abs(tl.log(ours / theirs)), 0))


@triton.jit(do_not_specialize=["count"])
def spectral_gradient(fake, real, divisor, d_fake, count, FFT_SIZE: tl.constexpr, BLOCK: tl.constexpr):
    """Halved at the bins that the inverse FFT counts twice."""
    index = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    bins, ours, above_floor = _load_bins(fake, index, count)
    theirs, inverse = _load_bins(real, index, count)[1], 1 / tl.sqrt(ours)
    sign = (ours > theirs).to(ours.dtype) - (ours < theirs).to(ours.dtype)
    factor = (sign * inverse / count + (tl.sqrt(ours) - tl.sqrt(theirs)) / tl.load(divisor)) * inverse
    frequency = index % (FFT_SIZE // 2 + 1)
    factor = tl.where((frequency == 0) | (2 * frequency == FFT_SIZE), factor, factor / 2)
    place = 2 * index[:, None] + tl.arange(0, 2)[None, :]
    tl.store(d_fake + place, bins * tl.where(above_floor, factor, 0)[:, None], index[:, None] < count)


def compare_spectra(fake: Tensor, real: Tensor, size: int, wants_gradient: bool) -> tuple[Tensor, Tensor | None]:
    """The loss of complex spectra (frames, bins), and the spectrum whose inverse FFT is its gradient."""
    count, grid = fake.numel(), (cdiv(fake.numel(), _BLOCK),)
    fake, real = torch.view_as_real(fake.contiguous()), torch.view_as_real(real.contiguous())
    shares = fake.new_empty(*grid, 4)
    launch(spectral_sums, grid, fake, real, shares, count, BLOCK=_BLOCK)
    ours, theirs, squares, log_distance = shares.sum(0)
    distance, divisor = squares.sqrt(), reference.convergence_divisor(ours, theirs)
    loss = torch.add(distance / divisor, log_distance, alpha=0.5 / count)
    if not wants_gradient:
        return loss, None
    d_fake, both = torch.empty_like(fake), (distance * divisor).clamp(min=1e-30)
    launch(spectral_gradient, grid, fake, real, both, d_fake, count, FFT_SIZE=size, BLOCK=_BLOCK)
    return loss, torch.view_as_complex(d_fake)


@triton.jit(do_not_specialize=["count", "samples"])
def windowed_sum(
    frames,
    window,
    signal,
    count,
    samples,
    FFT_SIZE: tl.constexpr,
    HOP: tl.constexpr,
    LENGTH: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """A program for each block of samples and row, which gathers from the frames that cover them."""
    row, index = tl.program_id(1).to(tl.int64), tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.full([BLOCK], 0, signal.dtype.element_ty)
    for back in range((LENGTH + HOP - 1) // HOP):
        frame, tap = index // HOP - back, index % HOP + back * HOP
        covers = (frame >= 0) & (frame < count) & (tap < LENGTH)
        values = tl.load(frames + (row * count + frame) * FFT_SIZE + tap, covers, other=0)
        total += values * tl.load(window + tap, covers, other=0)
    tl.store(signal + row * samples + index, total, index < samples)


def overlap_add(frames: Tensor, window: Tensor, hop: int, samples: int) -> Tensor:
    """(rows, count, FFT size) -> (rows, samples), with each frame's start windowed."""
    (rows, count, size), signal = frames.shape, frames.new_empty(len(frames), samples)
    constants = {"FFT_SIZE": size, "HOP": hop, "LENGTH": len(window), "BLOCK": _BLOCK}
    launch(
        windowed_sum, (cdiv(samples, _BLOCK), rows), frames.contiguous(), window, signal, count, samples, **constants
    )
    return signal
