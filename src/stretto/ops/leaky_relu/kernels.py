"""A convolution's bias, the leaky ReLU and the next convolution's reflection, in one pass each way.

x is (batch, length, SIZE), and the output has MARGIN more positions at each end. Only the output is kept.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from stretto.ops.common.kernels import block, cdiv, kernel_dtype, launch
from stretto.ops.common.mixed_precision import exact_dtype, own_backward

_TILE = 2048


@triton.jit
def _tile(rows, length, SIZE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """Its rows' clips and positions, its columns, and what exists."""
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    return row // length, row % length, column, (row < rows) & (column < SIZE)


@triton.jit(do_not_specialize=["rows", "length"])
def leaky_forward(
    x,
    bias,
    output,
    rows,
    length,
    SIZE: tl.constexpr,
    MARGIN: tl.constexpr,
    SLOPE: tl.constexpr,
    EXACT: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    clip, position, column, live = _tile(rows, length + 2 * MARGIN, SIZE, ROWS, COLUMNS)
    source = length - 1 - tl.abs(length - 1 - tl.abs(position - MARGIN))
    value = tl.load(x + (clip * length + source) * SIZE + column, live).to(EXACT)
    if bias is not None:
        value += tl.load(bias + column, column < SIZE)
    place = (clip * (length + 2 * MARGIN) + position) * SIZE + column
    tl.store(output + place, tl.where(value > 0, value, value * SLOPE), live)


@triton.jit(do_not_specialize=["rows", "length"])
def leaky_backward(
    d_output,
    output,
    d_x,
    shares,
    rows,
    length,
    SIZE: tl.constexpr,
    MARGIN: tl.constexpr,
    SLOPE: tl.constexpr,
    EXACT: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """`shares` (tiles, SIZE) are of the bias's gradient."""
    clip, position, column, live = _tile(rows, length, SIZE, ROWS, COLUMNS)
    origin, to_end = (clip * (length + 2 * MARGIN) + MARGIN) * SIZE + column, length - 1 - position
    d = tl.load(d_output + origin + position * SIZE, live, other=0).to(EXACT)
    if MARGIN:
        before, after = live & (position > 0) & (position <= MARGIN), live & (to_end > 0) & (to_end <= MARGIN)
        d += tl.load(d_output + origin - position * SIZE, before, other=0).to(EXACT)
        d += tl.load(d_output + origin + (length - 1 + to_end) * SIZE, after, other=0).to(EXACT)
    d = tl.where(tl.load(output + origin + position * SIZE, live, other=0).to(EXACT) > 0, d, d * SLOPE)
    tl.store(d_x + (clip * length + position) * SIZE + column, d, live)
    if shares is not None:
        tl.store(shares + tl.program_id(0).to(tl.int64) * SIZE + column, tl.sum(d, 0)[None, :], column < SIZE)


def _tiling(sequence: Tensor) -> tuple[tuple[int, int], dict[str, Any]]:
    (batch, length, size), columns = sequence.shape, block(sequence.shape[2], 16, 64)
    constants = {"SIZE": size, "EXACT": kernel_dtype(sequence), "ROWS": _TILE // columns, "COLUMNS": columns}
    return (cdiv(batch * length, _TILE // columns), cdiv(size, columns)), constants


class KernelLeaky(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, bias: Tensor | None, margin: int, slope: float) -> Tensor:
        output, ctx.form = x.new_empty(len(x), x.shape[1] + 2 * margin, x.shape[2]), {"MARGIN": margin, "SLOPE": slope}
        (grid, constants), counts = _tiling(output), (output.shape[:2].numel(), x.shape[1])
        launch(leaky_forward, grid, x.contiguous(), bias, output, *counts, **constants, **ctx.form)
        ctx.shape = x.shape
        ctx.save_for_backward(output)
        return output

    @staticmethod
    @own_backward
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor, Tensor | None, None, None]:
        (output,), (batch, length, size) = ctx.saved_tensors, ctx.shape
        grid, constants = _tiling(d_x := output.new_empty(ctx.shape))
        shares = d_x.new_empty(grid[0], size, dtype=exact_dtype(d_x)) if ctx.needs_input_grad[1] else None
        tensors = d_output.contiguous(), output, d_x, shares
        launch(leaky_backward, grid, *tensors, batch * length, length, **constants, **ctx.form)
        return d_x, None if shares is None else shares.sum(0), None, None
