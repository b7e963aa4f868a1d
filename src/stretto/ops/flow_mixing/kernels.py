"""Glow's activation norm and mixing in one pass, with no matrix product and so no TF32.

    u = x * exp(log_scale) + bias        y[c] = sum over k of matrix[member(c), k] * u[channel k of c's group]

x is (rows, SIZE). A group takes GROUP / 2 neighbouring channels from each half of x.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from stretto.ops.common.kernels import block, cdiv, launch
from stretto.ops.common.mixed_precision import own_backward

_ROWS, _COLUMNS = 32, 32


@triton.jit
def _tile(rows, SIZE: tl.constexpr, GROUP: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """Its rows' offsets, its channels, their places in their groups, their groups' first channels, and what exists."""
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    channel = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    member = channel // (SIZE // 2) * (GROUP // 2) + channel % (GROUP // 2)
    first = channel % (SIZE // 2) - channel % (GROUP // 2)
    return row * SIZE, channel, member, first, (row < rows) & (channel < SIZE)


@triton.jit(do_not_specialize=["rows"])
def mixing_forward(
    x,
    log_scale,
    bias,
    matrix,
    y,
    rows,
    SIZE: tl.constexpr,
    GROUP: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    row, channel, member, first, live = _tile(rows, SIZE, GROUP, ROWS, COLUMNS)
    total = tl.full([ROWS, COLUMNS], 0, x.dtype.element_ty)
    for k in range(GROUP):
        other = first + k // (GROUP // 2) * (SIZE // 2) + k % (GROUP // 2)
        u = tl.load(x + row + other, live) * tl.exp(tl.load(log_scale + other)) + tl.load(bias + other)
        total += tl.load(matrix + member * GROUP + k, channel < SIZE) * u
    tl.store(y + row + channel, total, live)


@triton.jit(do_not_specialize=["rows"])
def mixing_backward(
    x,
    log_scale,
    bias,
    matrix,
    inverse,
    d_y,
    d_log_determinant,
    d_x,
    shares,
    rows,
    SIZE: tl.constexpr,
    GROUP: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """`shares` (tiles, GROUP + 2, SIZE) is by channel: of each row of the matrix, then of log_scale and of the bias.

    The first tile's has the log-determinant's gradient too.
    """
    d_own = tl.load(d_log_determinant) * (tl.program_id(0) == 0)
    row, channel, member, first, live = _tile(rows, SIZE, GROUP, ROWS, COLUMNS)
    inside, share = channel < SIZE, shares + tl.program_id(0).to(tl.int64) * ((GROUP + 2) * SIZE) + channel
    scale = tl.exp(tl.load(log_scale + channel, inside))
    scaled = tl.load(x + row + channel, live, other=0) * scale
    u, d_u = scaled + tl.load(bias + channel, inside), tl.full([ROWS, COLUMNS], 0, scale.dtype)
    for k in range(GROUP):
        d = tl.load(d_y + row + (first + k // (GROUP // 2) * (SIZE // 2) + k % (GROUP // 2)), live, other=0)
        d_u += tl.load(matrix + k * GROUP + member, inside) * d
        tl.store(
            share + k * SIZE, tl.sum(d * u, 0)[None, :] + d_own * tl.load(inverse + member * GROUP + k, inside), inside
        )
    tl.store(share + GROUP * SIZE, tl.sum(d_u * scaled, 0)[None, :] + d_own, inside)
    tl.store(share + (GROUP + 1) * SIZE, tl.sum(d_u, 0)[None, :], inside)
    tl.store(d_x + row + channel, d_u * scale, live)


def _over_tiles(kernel: Any, x: Tensor, log_scale: Tensor, bias: Tensor, matrix: Tensor, *tensors: Tensor) -> None:
    rows, size = x.numel() // len(bias), len(bias)
    constants = {"SIZE": size, "GROUP": len(matrix), "ROWS": _ROWS, "COLUMNS": _COLUMNS}
    grid = cdiv(rows, _ROWS), cdiv(size, _COLUMNS)
    launch(kernel, grid, x, log_scale, bias, matrix.contiguous(), *tensors, rows, num_warps=8, **constants)


class KernelMixing(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, log_scale: Tensor, bias: Tensor, matrix: Tensor) -> tuple[Tensor, Tensor]:
        x, y = x.contiguous(), x.new_empty(x.shape)
        _over_tiles(mixing_forward, x, log_scale, bias, matrix, y)
        of_matrix, inverse = eliminate_on_kernels(matrix)
        ctx.save_for_backward(x, log_scale, bias, matrix, inverse)
        return y, log_scale.sum().add_(of_matrix, alpha=len(bias) // len(matrix))

    @staticmethod
    @own_backward
    def backward(ctx: Any, d_y: Tensor, d_log_determinant: Tensor) -> tuple[Tensor, ...]:
        x, log_scale, bias, matrix, inverse = ctx.saved_tensors
        size, group = len(bias), len(matrix)
        d_x, shares = torch.empty_like(x), x.new_empty(cdiv(x.numel() // size, _ROWS), group + 2, size)
        _over_tiles(
            mixing_backward, x, log_scale, bias, matrix, inverse, d_y.contiguous(), d_log_determinant, d_x, shares
        )
        sums = shares.sum(0)
        return d_x, sums[group], sums[group + 1], sums[:group].view(group, 2, -1, group // 2).sum(2).flatten(1)


@triton.jit
def eliminate(matrix, log_determinant, inverse, SIZE: tl.constexpr, BLOCK: tl.constexpr):
    """A small matrix's log-determinant and inverse in one program. `fused.py` has the same steps plainly."""
    index = tl.arange(0, BLOCK)
    row, column = index[:, None], index[None, :]
    live = (row < SIZE) & (column < SIZE)
    left = tl.load(matrix + row * SIZE + column, live, other=0)
    right, total = (row == column).to(left.dtype), tl.full([], 0, left.dtype)
    home = tl.full([BLOCK], -1, tl.int32)  # the column that each row was the pivot of
    for k in range(SIZE):
        entries = tl.sum(tl.where(column == k, left, 0), 1)
        chosen = index == tl.argmax(tl.where((home < 0) & (index < SIZE), tl.abs(entries), -1), 0)
        pivot = tl.sum(tl.where(chosen, entries, 0), 0)
        factors = (tl.where(chosen, pivot - 1, entries) / pivot)[:, None]
        left -= factors * tl.sum(tl.where(chosen[:, None], left, 0), 0)[None, :]
        right -= factors * tl.sum(tl.where(chosen[:, None], right, 0), 0)[None, :]
        total += tl.log(tl.abs(pivot))
        home = tl.where(chosen, k, home)
    tl.store(log_determinant, total)
    tl.store(inverse + home[:, None] * SIZE + column, right, live & (home[:, None] >= 0))


def eliminate_on_kernels(matrix: Tensor) -> tuple[Tensor, Tensor]:
    size = len(matrix)
    log_determinant, inverse = matrix.new_empty(()), matrix.new_empty(size, size)
    constants = {"SIZE": size, "BLOCK": block(size, 2, 1 << 10), "num_warps": 1 if size <= 16 else 4}
    launch(eliminate, (1,), matrix.contiguous(), log_determinant, inverse, **constants)
    return log_determinant, inverse
