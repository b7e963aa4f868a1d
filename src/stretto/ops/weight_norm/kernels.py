"""Many layers' weights in one launch: normalised, cast, and laid out channels-last, as cuDNN wants them.

    w = length * v / |v|        d_length = d_w . v / |v|        d_v = length / |v| * (d_w - d_length * v / |v|)

Without `lengths`, w = v. Each v is (rows, channels, taps), and its w and d_w are (rows, taps, channels). A program
takes a few rows of one weight. The results of a launch lie end to end in one tensor.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from stretto.ops.common.kernels import cdiv, launch
from stretto.ops.common.mixed_precision import own_backward

MOST_WEIGHTS = 128  # a kernel's arguments must fit in 4 KB
_ROWS, _BLOCK = 8, 256
_ALIGNMENT = 16  # elements; libraries are slower on tensors that start anywhere


@triton.jit
def _own(pointers, FIRSTS: tl.constexpr):
    """That of this program's weight. FIRSTS has each weight's first program."""
    chosen = pointers[0]
    for index in tl.static_range(1, len(pointers)):
        if tl.program_id(0) >= FIRSTS[index]:
            chosen = pointers[index]
    return chosen


@triton.jit
def _locate(vs, FIRSTS: tl.constexpr, SHAPES: tl.constexpr, ROWS: tl.constexpr):
    """This program's rows, which of them exist, their width and taps, and where their weight's result starts."""
    first, rows, width, taps, offset = 0, 0, 0, 0, 0
    for index in tl.static_range(len(vs)):
        if tl.program_id(0) >= FIRSTS[index]:
            first = FIRSTS[index]
            rows = SHAPES[4 * index]
            width = SHAPES[4 * index + 1]
            taps = SHAPES[4 * index + 2]
            offset = SHAPES[4 * index + 3]
    row = (tl.program_id(0) - first) * ROWS + tl.arange(0, ROWS)[:, None]
    return row, row < rows, width, taps, offset


@triton.jit
def _sums(v, other, exists, width, taps, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    """|v|**2, and v . other for `other` in w's layout. Both point to their rows."""
    squares = tl.full([ROWS, BLOCK], 0, v.dtype.element_ty)
    products, start = squares, 0
    while start < width:
        index = start + tl.arange(0, BLOCK)[None, :]
        values = tl.load(v + index, exists & (index < width), other=0)
        squares += values * values
        if other is not None:
            place = index % taps * (width // taps) + index // taps
            products += values * tl.load(other + place, exists & (index < width), other=0).to(values.dtype)
        start += BLOCK
    return tl.sum(squares, 1)[:, None], tl.sum(products, 1)[:, None]


@triton.jit
def weights_forward(
    w, lengths, vs, FIRSTS: tl.constexpr, SHAPES: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr
):
    row, exists, width, taps, offset = _locate(vs, FIRSTS, SHAPES, ROWS)
    v, start = _own(vs, FIRSTS) + row * width, 0
    if lengths is not None:
        square, _ = _sums(v, None, exists, width, taps, ROWS, BLOCK)
        scale = tl.load(_own(lengths, FIRSTS) + row, exists) / tl.sqrt(square)
    while start < width:
        index = start + tl.arange(0, BLOCK)[None, :]
        live = exists & (index < width)
        values = tl.load(v + index % (width // taps) * taps + index // (width // taps), live)
        if lengths is not None:
            values *= scale
        tl.store(w + offset + row * width + index, values, live)
        start += BLOCK


@triton.jit
def weights_backward(
    d_v,
    d_lengths,
    lengths,
    vs,
    d_ws,
    FIRSTS: tl.constexpr,
    SHAPES: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """`d_lengths` has ROWS for each program."""
    row, exists, width, taps, offset = _locate(d_ws, FIRSTS, SHAPES, ROWS)
    d_w, start = _own(d_ws, FIRSTS) + row * width, 0
    if lengths is not None:
        v = _own(vs, FIRSTS) + row * width
        square, along = _sums(v, d_w, exists, width, taps, ROWS, BLOCK)
        scale = tl.load(_own(lengths, FIRSTS) + row, exists) / tl.sqrt(square)
        tl.store(d_lengths + tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None], along / tl.sqrt(square), exists)
    while start < width:
        index = start + tl.arange(0, BLOCK)[None, :]
        live = exists & (index < width)
        d = tl.load(d_w + index % taps * (width // taps) + index // taps, live).to(d_v.dtype.element_ty)
        if lengths is not None:
            d = scale * (d - tl.load(v + index, live) * (along / square))
        tl.store(d_v + offset + row * width + index, d, live)
        start += BLOCK


def _channels_last(weight: Tensor) -> Tensor:
    return weight.transpose(1, 2) if weight.ndim == 3 else weight


class _Layout:
    def __init__(self, vs: Sequence[Tensor]) -> None:
        self.shapes = [v.shape for v in vs]
        rows = [len(v) if v.ndim > 1 else 1 for v in vs]  # a bias is one row
        *self.firsts, self.programs = accumulate((cdiv(count, _ROWS) for count in rows), initial=0)
        *self.offsets, self.size = accumulate((cdiv(v.numel(), _ALIGNMENT) * _ALIGNMENT for v in vs), initial=0)
        numbers = [
            (count, v.numel() // count, v.shape[2:].numel(), offset)
            for v, count, offset in zip(vs, rows, self.offsets, strict=True)
        ]
        self._constants = {"FIRSTS": tuple(self.firsts), "SHAPES": sum(numbers, ()), "ROWS": _ROWS, "BLOCK": _BLOCK}

    def launch(self, kernel: Any, *arguments: Any) -> None:
        launch(kernel, (self.programs,), *arguments, num_warps=8, **self._constants)

    def pieces(self, flat: Tensor, shapes: Sequence[torch.Size]) -> list[Tensor]:
        return [flat[at : at + shape.numel()].view(shape) for at, shape in zip(self.offsets, shapes, strict=True)]


def _contiguous(tensors: Sequence[Tensor]) -> tuple[Tensor, ...] | None:
    return tuple(tensor.contiguous() for tensor in tensors) or None


class KernelWeights(torch.autograd.Function):
    """For `count` biases, or weights of linear layers or 1-D convolutions; then their lengths, if they have any."""

    @staticmethod
    def forward(ctx: Any, dtype: torch.dtype, count: int, *tensors: Tensor) -> tuple[Tensor, ...]:
        vs, lengths = tensors[:count], tensors[count:]
        layout = ctx.layout = _Layout(vs)
        w, ctx.dtype = vs[0].new_empty(layout.size, dtype=dtype), vs[0].dtype
        layout.launch(weights_forward, w, _contiguous(lengths), _contiguous(vs))
        ctx.save_for_backward(*(tensors if lengths else ()))
        return tuple(map(_channels_last, layout.pieces(w, [_channels_last(v).shape for v in vs])))

    @staticmethod
    @own_backward
    def backward(ctx: Any, *d_ws: Tensor) -> tuple[Tensor | None, ...]:
        layout, saved = ctx.layout, ctx.saved_tensors
        vs, lengths = saved[: len(d_ws)], saved[len(d_ws) :]
        d_v, d_lengths = (d_ws[0].new_empty(size, dtype=ctx.dtype) for size in (layout.size, layout.programs * _ROWS))
        given = _contiguous(lengths), _contiguous(vs), _contiguous([_channels_last(d_w) for d_w in d_ws])
        layout.launch(weights_backward, d_v, d_lengths, *given)
        of_lengths = [
            d_lengths[first * _ROWS :][: len(length)].view(length.shape)
            for first, length in zip(layout.firsts, lengths, strict=False)
        ]
        return None, None, *layout.pieces(d_v, layout.shapes), *of_lengths
