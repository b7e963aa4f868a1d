"""MelGAN's strided, grouped convolutions, in several forms.

With four channels a group they fill a vector unit poorly, and which library kernel copes best changes with the
hardware and the library's version. So the forms are timed where they will run.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stretto.ops.choice import Tunable, TunedModule
from stretto.ops.conv.sequence import as_image, as_sequence

# (x, weight, bias, stride) -> output. The kernel is odd, and half of it is padded on each side.
Form = Callable[[Tensor, Tensor, Tensor | None, int], Tensor]

_MERGED_GROUPS = 4


def _channels_first(x: Tensor, weight: Tensor, bias: Tensor | None, stride: int) -> Tensor:
    groups = x.shape[2] // weight.shape[1]
    return F.conv1d(x.mT, weight, bias, stride, weight.shape[2] // 2, groups=groups).mT


def _channels_last(x: Tensor, weight: Tensor, bias: Tensor | None, stride: int) -> Tensor:
    groups, padding = x.shape[2] // weight.shape[1], (0, weight.shape[2] // 2)
    return as_sequence(F.conv2d(as_image(x), weight.unsqueeze(2), bias, (1, stride), padding, groups=groups))


def _polyphase(x: Tensor, weight: Tensor, bias: Tensor | None, stride: int) -> Tensor:
    """Turn each `stride` samples into channels: groups become `stride` times as wide, and the stride 1."""
    groups, reach = x.shape[2] // weight.shape[1], weight.shape[2] // 2
    margin = math.ceil(reach / stride)
    before = margin * stride - reach
    taps = F.pad(weight, (before, before + stride - 1)).unflatten(2, (-1, stride))  # (out, in, tap, phase)
    if x.shape[1] % stride:
        x = F.pad(x, (0, 0, 0, -x.shape[1] % stride))
    phases = x.unflatten(2, (groups, -1)).unflatten(1, (-1, stride)).transpose(2, 3).flatten(2)
    weight = taps.permute(0, 3, 1, 2).flatten(1, 2).unsqueeze(2)
    return as_sequence(F.conv2d(as_image(phases), weight, bias, 1, (0, margin), groups=groups))


def _merged(x: Tensor, weight: Tensor, bias: Tensor | None, stride: int) -> Tensor:
    """Join groups into wider ones with block-diagonal weights: more arithmetic, on better kernels."""
    groups = x.shape[2] // weight.shape[1]
    joined = math.gcd(groups, _MERGED_GROUPS)
    blocks = weight.unflatten(0, (groups // joined, joined, -1)).unsqueeze(3)
    diagonal = torch.eye(joined, dtype=weight.dtype, device=weight.device)[:, None, :, None, None]
    return _channels_last(x, (blocks * diagonal).flatten(3, 4).flatten(0, 2), bias, stride)


FORMS: dict[str, Form] = {
    "polyphase": _polyphase,
    "channels-last": _channels_last,
    "merged": _merged,
    "channels-first": _channels_first,
}


class GroupedConv(nn.Conv1d, TunedModule):
    """(batch, length, inputs) -> (batch, ceil(length / stride), outputs)."""

    form = next(iter(FORMS))

    def forward(self, input: Tensor) -> Tensor:
        return (FORMS[self.form] if self.tuned else _channels_first)(input, self.weight, self.bias, self.stride[0])


def grouped_tunable(alike: list[GroupedConv], batch: int, length: int) -> Tunable:
    """Times the first of these equally shaped layers on an input of this size; all of them adopt the winner."""
    conv = alike[0]

    def trial(form: Form) -> None:
        weight = conv.weight.detach().requires_grad_()
        x = weight.new_ones(batch, length, conv.in_channels).requires_grad_()
        output = form(x, weight, None, conv.stride[0])
        torch.autograd.grad(output, (x, weight), weight.new_ones(output.shape))

    def adopt(form: str) -> None:
        for layer in alike:
            layer.form = form

    name = f"Grouped convolution {conv.in_channels}>{conv.out_channels}/{conv.stride[0]} at {batch} x {length}"
    return Tunable(name, {key: partial(trial, form) for key, form in FORMS.items()}, adopt)
