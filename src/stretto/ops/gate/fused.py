"""The gate as one autograd operation, with one sigmoid for both halves."""

from typing import Any

import torch
from torch import Tensor

from stretto.ops.common.dropout import keep_scale
from stretto.ops.common.mixed_precision import own_backward, widened
from stretto.ops.common.pointwise import sigmoid_backward, tanh_backward, tanh_from_sigmoid_


def _gradient(d_output: Tensor, activated: Tensor, keep: Tensor | None, rate: float) -> Tensor:
    value, gate = activated.chunk(2, -1)
    d_x = torch.empty_like(activated)
    d_value, d_gate = d_x.chunk(2, -1)
    tanh_backward(torch.mul(d_output, gate, out=d_value), value, out=d_value)
    sigmoid_backward(torch.mul(d_output, value, out=d_gate), gate, out=d_gate)
    scale = keep_scale(keep, rate, d_x.dtype)
    return d_x if scale is None else d_x.mul_(scale)


class FusedGate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, keep: Tensor | None, rate: float) -> Tensor:
        kept, x = x.dtype, widened(x)
        scale = keep_scale(keep, rate, x.dtype)
        activated = x.clone() if scale is None else scale.mul_(x)
        value, gate = activated.chunk(2, -1)
        value.add_(value)  # so that one sigmoid serves both halves
        activated.sigmoid_()
        output = tanh_from_sigmoid_(value) * gate
        ctx.rate = rate
        if kept == x.dtype:
            ctx.save_for_backward(activated, keep)
        else:  # beside half-precision values a mask would be a third of what is kept, and the slopes need none
            ctx.save_for_backward(_gradient(x.new_ones(()), activated, keep, rate).to(kept))
        return output.to(kept)

    @staticmethod
    @own_backward
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor, None, None]:
        saved = ctx.saved_tensors
        if len(saved) == 2:
            return _gradient(d_output, saved[0], saved[1], ctx.rate), None, None
        return (saved[0].unflatten(-1, (2, -1)) * d_output[..., None, :]).flatten(-2), None, None
