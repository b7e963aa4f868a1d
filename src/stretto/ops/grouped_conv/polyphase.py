"""The two parts of the polyphase form that PyTorch does slowly on a CPU."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from stretto.ops.common.mixed_precision import own_backward
from stretto.ops.conv.fused import as_image, as_sequence, input_gradient

_BLOCK = 5  # rows that are multiplied as one; more would add products that no tap uses


def _swapped(x: Tensor) -> Tensor:
    # A copy pays for each element, so a group's four channels move as one wide element. Only their bits are copied.
    wide = torch.complex128 if x.shape[-1] * x.itemsize % 16 == 0 else x.dtype
    return x.contiguous().view(wide).transpose(2, 3).contiguous().view(x.dtype)


class Swap(torch.autograd.Function):
    """(batch, length, a, b, channels) -> (batch, length, b, a, channels)."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        return _swapped(x)

    @staticmethod
    @own_backward
    def backward(ctx: Any, d_output: Tensor) -> Tensor:
        return _swapped(d_output)


def _end_to_end(x: Tensor, groups: int, pitch: int, start: int, spare: int) -> Tensor:
    """(batch, length, channels) -> (groups, batch * pitch + spare, channels of a group), with zeros between clips."""
    batch, length, channels = x.shape
    rows = x.new_zeros(groups, batch * pitch + spare, channels // groups)
    clips = rows[:, : batch * pitch].unflatten(1, (batch, pitch))
    clips[:, :, start : start + length] = x.unflatten(2, (groups, -1)).permute(2, 0, 1, 3)
    return rows


def _weight_gradient(d_output: Tensor, x: Tensor, groups: int, kernel: int) -> Tensor:
    """Multiplies blocks of rows, since one row of a group is too narrow to be fast. Each tap is then a diagonal."""
    pitch = -(-(x.shape[1] + kernel // 2) // _BLOCK) * _BLOCK
    shifts, count = range(0, kernel - 1 + _BLOCK, _BLOCK), len(x) * pitch
    rows = _end_to_end(x, groups, pitch, kernel // 2, shifts[-1])
    d_blocks = _end_to_end(d_output, groups, pitch, 0, 0).view(groups, count // _BLOCK, -1)
    blocks = (rows[:, shift : shift + count].view(groups, count // _BLOCK, -1) for shift in shifts)
    products = torch.cat([d_blocks.mT @ block for block in blocks], 2)
    pairs = products.unflatten(2, (-1, rows.shape[2])).unflatten(1, (_BLOCK, -1))  # (groups, d's row, out, x's row, in)
    return pairs.unfold(3, kernel, 1).diagonal(0, 1, 3).sum(-1).flatten(0, 1)


class ConvWithBlockGradients(torch.autograd.Function):
    """A grouped convolution that keeps the length. With AVX2, oneDNN's weight gradient takes twice as long."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        groups = x.shape[2] // weight.shape[1]
        return F.conv2d(as_image(x), weight.unsqueeze(2), bias, 1, (0, weight.shape[2] // 2), groups=groups)

    @staticmethod
    @own_backward
    def backward(ctx: Any, d_image: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (wants_x, _, wants_bias) = ctx.saved_tensors, ctx.needs_input_grad
        groups, kernel = x.shape[2] // weight.shape[1], weight.shape[2]
        d_output = as_sequence(d_image).contiguous()
        d_x = input_gradient(d_output, x, weight, kernel // 2, 1) if wants_x else None
        return d_x, _weight_gradient(d_output, x, groups, kernel), d_output.sum((0, 1)) if wants_bias else None
