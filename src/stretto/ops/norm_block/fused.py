"""The block as one autograd operation that keeps one tensor and a mask, where the reference keeps five."""

from typing import Any

import torch
from torch import Tensor

from stretto.ops.common.dropout import keep_scale
from stretto.ops.common.mixed_precision import own_backward, widened
from stretto.ops.common.pointwise import tanh_backward, tanh_from_sigmoid_
from stretto.ops.norm_block.reference import Activation


def _activated(standard: Tensor, gain: Tensor, bias: Tensor, activation: Activation) -> Tensor:
    if activation == "tanh":
        return tanh_from_sigmoid_(torch.addcmul(2 * bias, standard, 2 * gain).sigmoid_())
    x = torch.addcmul(bias, standard, gain)
    return x.relu_() if activation == "relu" else x


def _dropped_(x: Tensor, real: Tensor, keep: Tensor | None, rate: float) -> Tensor:
    scale = keep_scale(keep, rate, x.dtype)
    return x.mul_(real) if scale is None else x.mul_(real).mul_(scale)


class FusedNormBlock(torch.autograd.Function):
    """Returns the output, and the batch's mean and variance."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        epsilon: float,
        gain: Tensor,
        bias: Tensor,
        activation: Activation,
        real: Tensor,
        keep: Tensor | None,
        rate: float,
    ) -> tuple[Tensor, Tensor, Tensor]:
        # The reference's arithmetic, in its order: a last-bit difference could put a ReLU on its other side.
        count, kept, x = real.sum(), x.dtype, widened(x)
        standard = x * real
        mean = standard.sum(0) / count
        torch.sub(x, mean, out=standard).mul_(real)
        variance = (standard * standard).sum(0) / count
        inverse_deviation = torch.rsqrt(variance + epsilon)
        standard.mul_(inverse_deviation)

        ctx.activation, ctx.rate = activation, rate
        ctx.save_for_backward(standard.to(kept), inverse_deviation, gain, bias, real, keep)
        ctx.mark_non_differentiable(mean, variance)
        return _dropped_(_activated(standard, gain, bias, activation), real, keep, rate).to(kept), mean, variance

    @staticmethod
    @own_backward
    def backward(ctx: Any, d_output: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        standard, inverse_deviation, gain, bias, real, keep = map(widened, ctx.saved_tensors)
        d_output = widened(d_output)
        d = _activated(standard, gain, bias, ctx.activation)
        if ctx.activation == "tanh":
            tanh_backward(d_output, d, out=d)
        elif ctx.activation == "relu":
            d.sign_().mul_(d_output)
        else:
            d.copy_(d_output)
        _dropped_(d, real, keep, ctx.rate)
        d_gain, d_bias, count = (d * standard).sum(0), d.sum(0), real.sum()
        # d_x = gain / deviation * (d - mean(d) - standard * mean(d * standard)), over the real positions
        d.addcmul_(real, d_bias / -count).addcmul_(standard, d_gain / -count).mul_(gain * inverse_deviation)
        return d, None, d_gain, d_bias, None, None, None, None
