"""These keep only their output for the backward pass, and the next convolution keeps that anyway."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional as F


class FusedLeakyReflect(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, margin: int, slope: float) -> Tensor:
        padded = x.new_empty(len(x), x.shape[1] + 2 * margin, x.shape[2])
        middle = torch.ops.aten.leaky_relu.out(x, slope, out=padded[:, margin:-margin])
        padded[:, :margin] = middle[:, 1 : margin + 1].flip(1)
        padded[:, -margin:] = middle[:, -margin - 1 : -1].flip(1)
        ctx.margin, ctx.slope = margin, slope
        ctx.save_for_backward(padded)
        return padded

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_padded: Tensor) -> tuple[Tensor, None, None]:
        margin = ctx.margin
        d = torch.ops.aten.leaky_relu_backward(d_padded, ctx.saved_tensors[0], ctx.slope, True)
        d_x = d[:, margin:-margin]
        d_x[:, 1 : margin + 1] += d[:, :margin].flip(1)
        d_x[:, -margin - 1 : -1] += d[:, -margin:].flip(1)
        return d_x, None, None


class FusedLeaky(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, slope: float) -> Tensor:
        output = F.leaky_relu(x, slope)
        ctx.slope = slope
        ctx.save_for_backward(output)
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor, None]:
        return torch.ops.aten.leaky_relu_backward(d_output, ctx.saved_tensors[0], ctx.slope, True), None
