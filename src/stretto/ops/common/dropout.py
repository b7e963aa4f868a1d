"""Dropout masks as values, so that a tuned operation and its reference can be given the same ones."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from stretto.ops.common.tuned import TunedModule


def draw_keep(
    shape: Sequence[int], rate: float, device: torch.device, generator: torch.Generator | None = None
) -> Tensor | None:
    """A boolean mask that is False with probability `rate`, or None when nothing is dropped."""
    if rate == 0:
        return None
    if device.type != "cpu":
        return torch.empty(tuple(shape), dtype=torch.bool, device=device).bernoulli_(1 - rate, generator=generator)
    # The CPU generator is serial and slow, so each 64-bit draw is cut into several decisions.
    lane = torch.int8 if (rate * 256).is_integer() else torch.int16
    limits, count = torch.iinfo(lane), math.prod(shape)
    words = torch.empty(math.ceil(count * limits.bits / 64), dtype=torch.int64).random_(
        -(2**63), None, generator=generator
    )
    threshold = limits.min + math.floor(rate * 2**limits.bits)
    return (words.view(lane)[:count] >= threshold).view(tuple(shape))


def keep_scale(keep: Tensor | None, rate: float, dtype: torch.dtype) -> Tensor | None:
    """The factor that dropout multiplies by: 0 or 1 / (1 - rate)."""
    return None if keep is None else keep.view(torch.uint8).to(dtype).mul_(1 / (1 - rate))


def apply_keep(x: Tensor, keep: Tensor | None, rate: float) -> Tensor:
    scale = keep_scale(keep, rate, x.dtype)
    return x if scale is None else x * scale


class Dropout(TunedModule):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        keep = draw_keep(x.shape, self.rate if self.training else 0.0, x.device)
        if self.on_kernels and keep is not None:  # on a GPU, this masks and scales in one launch
            return torch.ops.aten.native_dropout_backward(x, keep, 1 / (1 - self.rate))
        return apply_keep(x, keep, self.rate)
