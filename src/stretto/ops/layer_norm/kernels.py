"""One pass each way over (rows, SIZE). Only the norm's own input is kept, with the dropout's mask."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from stretto.ops.common.kernels import block, cdiv, launch
from stretto.ops.common.mixed_precision import own_backward, product_dtype
from stretto.ops.layer_norm import EPSILON

_EPSILON = tl.constexpr(EPSILON)
_TILE = 2048


@triton.jit
def _tile(keep, real, rows, SIZE: tl.constexpr, SCALE: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    """Its places and columns, what exists, its rows' mask, and dropout's factors."""
    row, column = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, BLOCK)[None, :]
    place, live = row * SIZE + column, (row < rows) & (column < SIZE)
    mask = tl.load(real + row, row < rows, other=0)
    factor = 1.0
    if keep is not None:
        factor = tl.load(keep + place, live, other=0).to(mask.dtype) * SCALE
    return place, column, live, mask, factor


@triton.jit
def _standardised(u, live, SIZE: tl.constexpr):
    centred = tl.where(live, u - tl.sum(u, 1)[:, None] / SIZE, 0)
    inverse = 1 / tl.sqrt(tl.sum(centred * centred, 1)[:, None] / SIZE + _EPSILON)
    return centred * inverse, inverse


@triton.jit(do_not_specialize=["rows"])
def layer_norm_forward(
    x,
    residual,
    weight,
    bias,
    real,
    keep,
    kept,
    y,
    rows,
    SIZE: tl.constexpr,
    BEFORE: tl.constexpr,
    SCALE: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """Without a residual there is a ReLU, which comes BEFORE the norm or after it."""
    place, column, live, mask, factor = _tile(keep, real, rows, SIZE, SCALE, ROWS, BLOCK)
    u = tl.load(x + place, live, other=0).to(mask.dtype)
    if residual is not None:
        u = tl.load(residual + place, live, other=0).to(mask.dtype) + u * factor
    elif BEFORE:
        u = tl.where(u < 0, 0, u)
    tl.store(kept + place, u, live)
    output = _standardised(u, live, SIZE)[0] * tl.load(weight + column, column < SIZE)
    output = (output + tl.load(bias + column, column < SIZE)) * mask
    if residual is None:
        if not BEFORE:
            output = tl.where(output < 0, 0, output)
        output *= factor
    tl.store(y + place, output, live)


@triton.jit(do_not_specialize=["rows"])
def layer_norm_backward(
    d_y,
    kept,
    weight,
    bias,
    real,
    keep,
    d_x,
    d_residual,
    shares,
    rows,
    SIZE: tl.constexpr,
    BEFORE: tl.constexpr,
    SCALE: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """`shares` (tiles, 2, SIZE) are of the weight's and the bias's gradients."""
    place, column, live, mask, factor = _tile(keep, real, rows, SIZE, SCALE, ROWS, BLOCK)
    u, gain = tl.load(kept + place, live, other=0), tl.load(weight + column, column < SIZE, other=0)
    standard, inverse = _standardised(u, live, SIZE)
    d = tl.load(d_y + place, live, other=0).to(mask.dtype) * mask
    if d_residual is None:
        d *= factor
        if not BEFORE:
            d = tl.where(standard * gain + tl.load(bias + column, column < SIZE, other=0) > 0, d, 0)
    share = shares + tl.program_id(0).to(tl.int64) * (2 * SIZE) + column
    tl.store(share, tl.sum(d * standard, 0)[None, :], column < SIZE)
    tl.store(share + SIZE, tl.sum(d, 0)[None, :], column < SIZE)
    d *= gain
    d = inverse * (d - (tl.sum(d, 1)[:, None] + standard * tl.sum(d * standard, 1)[:, None]) / SIZE)
    if d_residual is not None:
        tl.store(d_residual + place, d, live)
        d *= factor
    elif BEFORE:
        d = tl.where(u > 0, d, 0)
    tl.store(d_x + place, d, live)


class KernelLayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        residual: Tensor | None,
        weight: Tensor,
        bias: Tensor,
        real: Tensor,
        keep: Tensor | None,
        rate: float,
        form: str,
    ) -> Tensor:
        width, ctx.rows, ctx.dtype = block(len(bias), 16, 1 << 20), real.numel(), x.dtype
        ctx.constants = {"SIZE": len(bias), "BEFORE": form == "relu before", "SCALE": 1 / (1 - rate), "BLOCK": width}
        ctx.constants |= {"ROWS": cdiv(_TILE, width), "num_warps": 8}
        ctx.grid, ctx.has_residual = (cdiv(ctx.rows, ctx.constants["ROWS"]),), residual is not None
        kept = weight.new_empty(x.shape)
        y = torch.empty_like(kept, dtype=kept.dtype if ctx.has_residual else product_dtype(kept))
        given = weight, bias, real.contiguous(), keep
        inputs = x.contiguous(), None if residual is None else residual.contiguous()
        launch(layer_norm_forward, ctx.grid, *inputs, *given, kept, y, ctx.rows, **ctx.constants)
        ctx.save_for_backward(kept, *given)
        return y

    @staticmethod
    @own_backward
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        kept, *given = ctx.saved_tensors
        gradients = torch.empty_like(kept, dtype=ctx.dtype), torch.empty_like(kept) if ctx.has_residual else None
        shares = kept.new_empty(*ctx.grid, 2, kept.shape[-1])
        launch(
            layer_norm_backward, ctx.grid, d_y.contiguous(), kept, *given, *gradients, shares, ctx.rows, **ctx.constants
        )
        return *gradients, *shares.sum(0), None, None, None, None
