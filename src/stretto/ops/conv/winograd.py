"""Length-5 convolutions by Winograd's minimal filtering: 8 multiplications for 4 outputs instead of 20.

    outputs = A [(G weight) * (B inputs)]    for each tile of 8 inputs, with the product summed over channels

The transforms evaluate and interpolate polynomials at 0, +-1, +-2, +-1/2 and infinity. In fp32 the result differs
from a direct convolution's by a few parts in a million.
"""

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from stretto.ops.common.matmul import linears, weight_gradients
from stretto.ops.common.mixed_precision import own_backward

_KERNEL, _TILE, _POINTS = 5, 4, 8
# With fewer channels or positions, the transforms cost more than the saved arithmetic.
_MIN_CHANNELS, _MIN_POSITIONS = 128, 512


@lru_cache
def _transforms(dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    """A (4, 8), G (8, 5) and B (8, 8)."""
    points = torch.tensor([0, 1, -1, 2, -2, 0.5, -0.5], dtype=torch.float64)

    def powers(count: int) -> Tensor:
        return torch.cat([torch.linalg.vander(points, N=count), torch.eye(count, dtype=torch.float64)[-1:]])

    return powers(_TILE).T.to(dtype), powers(_KERNEL).to(dtype), torch.linalg.inv(powers(_POINTS)).T.to(dtype)


def _mix(matrix: Tensor, stacked: Tensor) -> Tensor:
    """Combine along the first axis."""
    return (matrix @ stacked.reshape(len(stacked), -1)).unflatten(1, stacked.shape[1:])


def _input_points(x: Tensor) -> Tensor:
    """(batch, length, channels) -> (8, batch * tiles, channels)."""
    padded = F.pad(x, (0, 0, 2, 2 + -x.shape[1] % _TILE))
    return _mix(_transforms(x.dtype)[2], padded.unfold(1, _POINTS, _TILE).permute(3, 0, 1, 2)).flatten(1, 2)


def _weight_points(weight: Tensor) -> Tensor:
    """(out, in, 5) -> (8, out, in)."""
    return _mix(_transforms(weight.dtype)[1], weight.permute(2, 0, 1).contiguous())


def _untile(tiles: Tensor, batch: int) -> Tensor:
    """(4, batch * tiles, channels) -> a view (batch, tiles, 4, channels)."""
    return tiles.unflatten(1, (batch, -1)).permute(1, 2, 0, 3)


class Winograd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        products = linears(_input_points(x), _weight_points(weight))
        if bias is not None:
            products[1] += bias  # the point 1 reaches all four outputs with weight 1
        return _untile(_mix(_transforms(x.dtype)[0], products), len(x)).flatten(1, 2)[:, : x.shape[1]].contiguous()

    @staticmethod
    @own_backward
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        (batch, length, channels), (a, g, b) = x.shape, _transforms(x.dtype)
        if length % _TILE:
            d_output = F.pad(d_output, (0, 0, 0, -length % _TILE))
        d_products = _mix(a.T, d_output.unflatten(1, (-1, _TILE)).permute(2, 0, 1, 3)).flatten(1, 2)
        d_x = d_weight = None
        if ctx.needs_input_grad[0]:
            d_points = linears(d_products, _weight_points(weight).mT)
            first, second = (_untile(half, batch) for half in _mix(b.T, d_points).chunk(2))
            d_padded = F.pad(first, (0, 0, 0, 0, 0, 1))  # each tile's second half is the next one's first
            d_padded[:, 1:] += second
            d_x = d_padded.reshape(batch, -1, channels)[:, 2 : 2 + length]
        if ctx.needs_input_grad[1]:
            d_points = weight_gradients(d_products, _input_points(x))
            d_weight = (d_points.flatten(1).T @ g).view(weight.shape)
        return d_x, d_weight, d_products[1].sum(0) if ctx.needs_input_grad[2] else None


def winograd_pays(conv: torch.nn.Conv1d, x: Tensor) -> bool:
    return (
        (conv.kernel_size[0], conv.dilation[0]) == (_KERNEL, 1)
        and min(conv.in_channels, conv.out_channels) >= _MIN_CHANNELS
        and x.shape[0] * x.shape[1] >= _MIN_POSITIONS
    )
