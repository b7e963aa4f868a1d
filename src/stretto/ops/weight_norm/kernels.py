"""Weight normalisation that also casts the weight and lays it out channels-last, as cuDNN wants it.

    w = length * v / |v|        d_length = d_w . v / |v|        d_v = length / |v| * (d_w - d_length * v / |v|)

A program for each row: v is (rows, CHANNELS, TAPS), and w and d_w are (rows, TAPS, CHANNELS).
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from stretto.ops.common.kernels import block, launch
from stretto.ops.common.mixed_precision import own_backward


@triton.jit
def _sum_of_products(v, other, WIDTH: tl.constexpr, TAPS: tl.constexpr, BLOCK: tl.constexpr):
    """|v|**2, and v . other for `other` in w's layout."""
    squares = tl.full([BLOCK], 0, v.dtype.element_ty)
    products = squares
    for start in range(0, WIDTH, BLOCK):
        index = start + tl.arange(0, BLOCK)
        values = tl.load(v + index, index < WIDTH, other=0)
        squares += values * values
        if other is not None:
            products += values * tl.load(other + index % TAPS * (WIDTH // TAPS) + index // TAPS, index < WIDTH, other=0)
    return tl.sum(squares, 0), tl.sum(products, 0)


@triton.jit
def weight_norm_forward(length, v, w, WIDTH: tl.constexpr, TAPS: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    square, _ = _sum_of_products(v + row * WIDTH, None, WIDTH, TAPS, BLOCK)
    scale = tl.load(length + row) / tl.sqrt(square)
    for start in range(0, WIDTH, BLOCK):
        index = start + tl.arange(0, BLOCK)
        source = index % (WIDTH // TAPS) * TAPS + index // (WIDTH // TAPS)
        tl.store(w + row * WIDTH + index, tl.load(v + row * WIDTH + source, index < WIDTH) * scale, index < WIDTH)


@triton.jit
def weight_norm_backward(length, v, d_w, d_length, d_v, WIDTH: tl.constexpr, TAPS: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    square, along = _sum_of_products(v + row * WIDTH, d_w + row * WIDTH, WIDTH, TAPS, BLOCK)
    scale = tl.load(length + row) / tl.sqrt(square)
    tl.store(d_length + row, along / tl.sqrt(square))
    for start in range(0, WIDTH, BLOCK):
        index = start + tl.arange(0, BLOCK)
        d = tl.load(d_w + row * WIDTH + index % TAPS * (WIDTH // TAPS) + index // TAPS, index < WIDTH)
        d_values = scale * (d - tl.load(v + row * WIDTH + index, index < WIDTH) * (along / square))
        tl.store(d_v + row * WIDTH + index, d_values, index < WIDTH)


def _over_rows(kernel: Any, length: Tensor, v: Tensor, *tensors: Tensor) -> None:
    width = v.numel() // len(v)
    constants = {"WIDTH": width, "TAPS": width // v.shape[1], "BLOCK": block(width, 128, 1024)}
    launch(kernel, (len(v),), length.contiguous(), v.contiguous(), *tensors, **constants)


class KernelWeightNorm(torch.autograd.Function):
    """For the weight of a linear layer or a 1-D convolution."""

    @staticmethod
    def forward(ctx: Any, length: Tensor, v: Tensor, dtype: torch.dtype) -> Tensor:
        w = v.new_empty(v.transpose(1, -1).shape, dtype=dtype)
        _over_rows(weight_norm_forward, length, v, w)
        ctx.save_for_backward(length, v)
        return w.transpose(1, -1)

    @staticmethod
    @own_backward
    def backward(ctx: Any, d_w: Tensor) -> tuple[Tensor, Tensor, None]:
        length, v = ctx.saved_tensors
        d_length, d_v = length.new_empty(length.shape), v.new_empty(v.shape)
        _over_rows(weight_norm_backward, length, v, d_w.transpose(1, -1).contiguous(), d_length, d_v)
        return d_length, d_v, None
