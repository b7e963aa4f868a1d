"""Convolutions run as channels-last images, so that no layer reorders its input or output."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from stretto.ops.common.matmul import has_avx512
from stretto.ops.common.mixed_precision import own_backward

_MIN_CHANNELS = 32  # narrower products are no faster than the convolution


def as_image(x: Tensor) -> Tensor:
    """(batch, length, channels) -> a view (batch, channels, 1, length)."""
    return x[:, None].permute(0, 3, 1, 2)


def as_sequence(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).squeeze(1)


def input_gradient(d_output: Tensor, x: Tensor, weight: Tensor, margin: int, dilation: int) -> Tensor:
    geometry = [1, 1], [0, margin], [1, dilation], False, [0, 0], x.shape[2] // weight.shape[1]
    images = as_image(d_output), as_image(x), weight.unsqueeze(2)
    return as_sequence(torch.ops.aten.convolution_backward(*images, None, *geometry, [True, False, False])[0])


def own_weight_gradient_pays(weight: Tensor) -> bool:
    return weight.requires_grad and torch.is_grad_enabled() and not has_avx512()


class _ConvWithTapGradients(torch.autograd.Function):
    """Forms the weight's gradient as one matrix product a tap. With AVX2, oneDNN's own takes twice as long."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, margin: int, dilation: int) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.margin, ctx.dilation = margin, dilation
        return F.conv2d(as_image(x), weight.unsqueeze(2), bias, 1, (0, margin), (1, dilation))

    @staticmethod
    @own_backward
    def backward(ctx: Any, d_image: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), margin, dilation = ctx.saved_tensors, ctx.margin, ctx.dilation
        wants_x, _, wants_bias = ctx.needs_input_grad[:3]
        d_output = as_sequence(d_image).contiguous()
        d_x = input_gradient(d_output, x, weight, margin, dilation) if wants_x else None
        # With the clips laid end to end at one pitch, a tap is a shift of rows. Zeros lie where it crosses a clip.
        reach = (weight.shape[2] - 1) * dilation
        rows = (F.pad(x, (0, 0, margin, margin)) if margin else x).flatten(0, 1)
        d_rows = F.pad(d_output, (0, 0, 0, reach)).flatten(0, 1)[: len(rows) - reach]
        taps = [d_rows.T @ rows[shift : shift + len(d_rows)] for shift in range(0, reach + 1, dilation)]
        return d_x, torch.stack(taps, 2), d_rows.sum(0) if wants_bias else None, None, None


def convolve(x: Tensor, weight: Tensor, bias: Tensor | None, margin: int, dilation: int, on_cpu: bool) -> Tensor:
    if on_cpu and min(weight.shape[:2]) >= _MIN_CHANNELS and own_weight_gradient_pays(weight):
        return as_sequence(_ConvWithTapGradients.apply(x, weight, bias, margin, dilation))
    return as_sequence(F.conv2d(as_image(x), weight.unsqueeze(2), bias, 1, (0, margin), (1, dilation)))
