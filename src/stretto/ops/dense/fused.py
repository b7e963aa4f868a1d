"""A linear layer's forward and backward passes through `common/matmul.py`."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from stretto.ops.common.matmul import linear, weight_gradient
from stretto.ops.common.mixed_precision import autocasting, own_backward


class _Dense(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return linear(x, weight, bias)

    @staticmethod
    @own_backward
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        d_output = d_output.contiguous()
        wants_x, wants_weight, wants_bias = ctx.needs_input_grad
        return (
            linear(d_output, weight.T) if wants_x else None,
            weight_gradient(d_output, x) if wants_weight else None,
            d_output.sum(0) if wants_bias else None,
        )


def dense(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`."""
    if x.device.type != "cpu" or autocasting(x):
        return F.linear(x, weight, bias)
    return _Dense.apply(x.reshape(-1, x.shape[-1]), weight, bias).view(*x.shape[:-1], -1)
