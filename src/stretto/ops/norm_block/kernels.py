"""Masked batch norm with its activation and dropout: tiles' shares of each sum, their total, and one pass to apply it.

    d_x = gain / deviation * (d - mean(d) - standard * mean(d * standard))       over the real positions

x is (positions, SIZE). `moments` is (4, SIZE): the mean, 1 / deviation, unbiased variance and count.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from stretto.ops.common.kernels import block, cdiv, launch, tanh
from stretto.ops.common.mixed_precision import exact_dtype, own_backward
from stretto.ops.norm_block.reference import Activation

_ROWS, _MOST_COLUMNS = 64, 64
_SHARES, _SHARE_COLUMNS = 128, 8


@triton.jit
def _tile(mask, positions, SIZE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """This program's columns, its elements' offsets, which of them exist, and which are real."""
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    live = (row < positions) & (column[None, :] < SIZE)
    return column, row * SIZE + column[None, :], live, live & tl.load(mask + row, row < positions, other=0)


@triton.jit
def _columns(vector, column, SIZE: tl.constexpr):
    return tl.load(vector + column, column < SIZE, other=1)[None, :]


@triton.jit(do_not_specialize=["positions"])
def norm_shares(x, mask, shares, positions, SIZE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """Each tile's count, sum, and sum of squares about its own mean."""
    column, place, live, real = _tile(mask, positions, SIZE, ROWS, COLUMNS)
    values = tl.where(real, tl.load(x + place, live).to(shares.dtype.element_ty), 0)
    count, total = tl.sum(real.to(values.dtype), 0), tl.sum(values, 0)
    centred = tl.where(real, values - (total / tl.maximum(count, 1))[None, :], 0)
    share = shares + tl.program_id(0).to(tl.int64) * (3 * SIZE) + column
    tl.store(share, count, column < SIZE)
    tl.store(share + SIZE, total, column < SIZE)
    tl.store(share + 2 * SIZE, tl.sum(centred * centred, 0), column < SIZE)


@triton.jit(do_not_specialize=["tiles"])
def norm_moments(
    shares, moments, tiles, SIZE: tl.constexpr, EPSILON: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    """Merges the shares as Chan et al. do, which a large mean cannot upset."""
    column = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    counts = tl.full([ROWS, COLUMNS], 0, moments.dtype.element_ty)
    sums, squares, start = counts, counts, 0
    while start < tiles:
        tile = start + tl.arange(0, ROWS)[:, None].to(tl.int64)
        share, live = shares + tile * (3 * SIZE) + column[None, :], (tile < tiles) & (column[None, :] < SIZE)
        more, more_sum = tl.load(share, live, other=0), tl.load(share + SIZE, live, other=0)
        gap = more_sum / tl.maximum(more, 1) - sums / tl.maximum(counts, 1)
        squares += tl.load(share + 2 * SIZE, live, other=0) + gap * gap * counts * more / tl.maximum(counts + more, 1)
        counts, sums, start = counts + more, sums + more_sum, start + ROWS
    count = tl.sum(counts, 0)
    mean = tl.sum(sums, 0) / count
    gap = sums / tl.maximum(counts, 1) - mean[None, :]
    spread = tl.sum(squares + gap * gap * counts, 0)
    tl.store(moments + column, mean, column < SIZE)
    tl.store(moments + SIZE + column, 1 / tl.sqrt(spread / count + EPSILON), column < SIZE)
    tl.store(moments + 2 * SIZE + column, spread / tl.maximum(count - 1, 1), column < SIZE)
    tl.store(moments + 3 * SIZE + column, count, column < SIZE)


@triton.jit(do_not_specialize=["positions"])
def norm_apply(
    x,
    mask,
    keep,
    moments,
    gain,
    bias,
    d_output,
    d_sums,
    result,
    positions,
    STAGE: tl.constexpr,
    ACTIVATION: tl.constexpr,
    SCALE: tl.constexpr,
    SIZE: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """By STAGE, the result is the output, each tile's share of `d_sums` (the bias's and gain's gradients), or d_x."""
    column, place, live, real = _tile(mask, positions, SIZE, ROWS, COLUMNS)
    inverse, weight = _columns(moments + SIZE, column, SIZE), _columns(gain, column, SIZE)
    standard = (tl.load(x + place, live).to(inverse.dtype) - _columns(moments, column, SIZE)) * inverse
    y = standard * weight + _columns(bias, column, SIZE)
    passes = real
    if keep is not None:
        passes &= tl.load(keep + place, live, other=0)
    if ACTIVATION == "tanh":
        y = tanh(y)
    elif ACTIVATION == "relu":
        passes &= ~(y <= 0)  # NaN passes
    if STAGE == "output":
        tl.store(result + place, tl.where(passes, y * SCALE, 0), live)
    else:
        d = tl.load(d_output + place, live).to(y.dtype) * SCALE
        if ACTIVATION == "tanh":
            d *= 1 - y * y
        d = tl.where(passes, d, 0)
        if STAGE == "d_shares":
            share = result + tl.program_id(0).to(tl.int64) * (2 * SIZE) + column
            tl.store(share, tl.sum(d, 0), column < SIZE)
            tl.store(share + SIZE, tl.sum(tl.where(real, d * standard, 0), 0), column < SIZE)
        else:
            d_bias, d_gain = _columns(d_sums, column, SIZE), _columns(d_sums + SIZE, column, SIZE)
            d -= (d_bias + standard * d_gain) / tl.load(moments + 3 * SIZE)
            tl.store(result + place, tl.where(real, d * (weight * inverse), 0), live)


def _over_tiles(kernel: Any, x: Tensor, *tensors: Tensor | None, **constants: Any) -> None:
    (positions, size), columns = x.shape, block(x.shape[1], 1, _MOST_COLUMNS)
    grid = cdiv(positions, _ROWS), cdiv(size, columns)
    launch(kernel, grid, x, *tensors, positions, SIZE=size, ROWS=_ROWS, COLUMNS=columns, num_warps=8, **constants)


class KernelNormBlock(torch.autograd.Function):
    """Returns the output, and the batch's mean and unbiased variance."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        epsilon: float,
        gain: Tensor,
        bias: Tensor,
        activation: Activation,
        mask: Tensor,
        keep: Tensor | None,
        rate: float,
    ) -> tuple[Tensor, Tensor, Tensor]:
        x, mask, tiles, size = x.contiguous(), mask.contiguous(), cdiv(len(x), _ROWS), x.shape[1]
        shares, moments, output = gain.new_empty(tiles, 3, size), gain.new_empty(4, size), torch.empty_like(x)
        _over_tiles(norm_shares, x, mask, shares)
        constants = {"SIZE": size, "EPSILON": epsilon, "ROWS": _SHARES, "COLUMNS": _SHARE_COLUMNS}
        launch(norm_moments, (cdiv(size, _SHARE_COLUMNS),), shares, moments, tiles, **constants)
        ctx.constants = {"ACTIVATION": activation, "SCALE": 1 / (1 - rate)}
        _over_tiles(norm_apply, x, mask, keep, moments, gain, bias, None, None, output, STAGE="output", **ctx.constants)
        ctx.save_for_backward(x, mask, keep, moments, gain, bias)
        mean, _, variance, _ = moments
        ctx.mark_non_differentiable(mean, variance)
        ctx.set_materialize_grads(False)
        return output, mean, variance

    @staticmethod
    @own_backward
    def backward(ctx: Any, d_output: Tensor, *_: None) -> tuple[Tensor | None, ...]:
        x, *rest = ctx.saved_tensors
        d_output, d_x = d_output.contiguous(), torch.empty_like(x)
        shares = x.new_empty(cdiv(len(x), _ROWS), 2, x.shape[1], dtype=exact_dtype(x))
        _over_tiles(norm_apply, x, *rest, d_output, None, shares, STAGE="d_shares", **ctx.constants)
        d_bias, d_gain = d_sums = shares.sum(0)
        _over_tiles(norm_apply, x, *rest, d_output, d_sums, d_x, STAGE="d_x", **ctx.constants)
        return d_x, None, d_gain, d_bias, None, None, None, None
