"""The forms. `channels-first` is PyTorch's own 1-D convolution, and is also the reference."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from stretto.ops.conv.fused import as_image, as_sequence, own_weight_gradient_pays
from stretto.ops.grouped_conv.polyphase import ConvWithBlockGradients, Swap

# (x, weight, bias, stride) -> output. The kernel is odd, and half of it is padded on each side.
Form = Callable[[Tensor, Tensor, Tensor | None, int], Tensor]

_MERGED_GROUPS = 4


def _channels_first(x: Tensor, weight: Tensor, bias: Tensor | None, stride: int) -> Tensor:
    groups = x.shape[2] // weight.shape[1]
    return F.conv1d(x.mT, weight, bias, stride, weight.shape[2] // 2, groups=groups).mT


def _channels_last(x: Tensor, weight: Tensor, bias: Tensor | None, stride: int) -> Tensor:
    groups, padding = x.shape[2] // weight.shape[1], (0, weight.shape[2] // 2)
    return as_sequence(F.conv2d(as_image(x), weight.unsqueeze(2), bias, (1, stride), padding, groups=groups))


def _polyphase(x: Tensor, weight: Tensor, bias: Tensor | None, stride: int, on_cpu: bool = False) -> Tensor:
    """Turn each `stride` samples into channels: groups become `stride` times as wide, and the stride 1."""
    groups, reach = x.shape[2] // weight.shape[1], weight.shape[2] // 2
    margin = math.ceil(reach / stride)
    before = margin * stride - reach
    taps = F.pad(weight, (before, before + stride - 1)).unflatten(2, (-1, stride))  # (out, in, tap, phase)
    if x.shape[1] % stride:
        x = F.pad(x, (0, 0, 0, -x.shape[1] % stride))
    phases = x.unflatten(2, (groups, -1)).unflatten(1, (-1, stride))
    phases = (Swap.apply(phases) if on_cpu else phases.transpose(2, 3)).flatten(2)
    weight = taps.permute(0, 3, 1, 2).flatten(1, 2)
    if on_cpu and own_weight_gradient_pays(weight):
        return as_sequence(ConvWithBlockGradients.apply(phases, weight, bias))
    return as_sequence(F.conv2d(as_image(phases), weight.unsqueeze(2), bias, 1, (0, margin), groups=groups))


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
CPU_FORMS: dict[str, Form] = FORMS | {"polyphase": partial(_polyphase, on_cpu=True)}
