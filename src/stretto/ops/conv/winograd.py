"""Short convolutions by Winograd's minimal filtering: 8 multiplications in place of 20 for length 5, or of 18 for 3.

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
from stretto.ops.conv.fused import convolve

_KERNELS, _POINTS = (3, 5), 8
# With fewer channels or positions, the transforms cost more than the saved arithmetic.
_MIN_CHANNELS, _MIN_POSITIONS = 128, 512


@lru_cache
def _transforms(kernel: int, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    """A (outputs of a tile, 8), G (8, kernel) and B (8, 8)."""
    points = torch.tensor([0, 1, -1, 2, -2, 0.5, -0.5], dtype=torch.float64)

    def powers(count: int) -> Tensor:
        return torch.cat([torch.linalg.vander(points, N=count), torch.eye(count, dtype=torch.float64)[-1:]])

    a, g, b = powers(_POINTS + 1 - kernel).T, powers(kernel), torch.linalg.inv(powers(_POINTS)).T
    return a.to(dtype).contiguous(), g.to(dtype), b.to(dtype).contiguous()


def _mix(matrix: Tensor, tiles: Tensor, out: Tensor | None = None) -> Tensor:
    """Combine the rows of each tile in (tiles, rows, channels). One product for each tile needs no copy."""
    return torch.bmm(matrix.expand(len(tiles), -1, -1), tiles, out=out)


def _input_points(x: Tensor, b: Tensor, tile: int) -> Tensor:
    """(batch, length, channels) -> a view (8, batch * tiles, channels)."""
    margin = (_POINTS - tile) // 2
    tiles = F.pad(x, (0, 0, margin, margin + -x.shape[1] % tile)).unfold(1, _POINTS, tile).mT
    points = x.new_empty(tiles.shape)
    for clip, out in zip(tiles, points, strict=True):
        _mix(b, clip, out)
    return points.flatten(0, 1).transpose(0, 1)


def _weight_points(weight: Tensor, g: Tensor) -> Tensor:
    """(out, in, kernel) -> a view (8, out, in)."""
    return _mix(g, weight.mT).transpose(0, 1)


class Winograd(torch.autograd.Function):
    """With `direct`, only the backward pass takes this form."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, direct: bool) -> Tensor:
        ctx.save_for_backward(x, weight)
        if direct:
            return convolve(x, weight, bias, weight.shape[2] // 2, 1, on_cpu=False).detach()
        a, g, b = _transforms(weight.shape[2], x.dtype)
        products = linears(_input_points(x, b, len(a)), _weight_points(weight, g))
        if bias is not None:
            products[1] += bias  # the point 1 reaches all of a tile's outputs with weight 1
        output = _mix(a, products.transpose(0, 1)).view(len(x), -1, len(weight))
        return output[:, : x.shape[1]].contiguous()

    @staticmethod
    @own_backward
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        (batch, length, channels), (a, g, b) = x.shape, _transforms(weight.shape[2], x.dtype)
        tile, overlap = len(a), _POINTS - len(a)
        if length % tile:
            d_output = F.pad(d_output, (0, 0, 0, -length % tile))
        d_products = _mix(a.T, d_output.reshape(-1, tile, len(weight))).transpose(0, 1)
        d_x = d_weight = None
        if ctx.needs_input_grad[0]:
            d_points = linears(d_products, _weight_points(weight, g).mT)
            own, shared = _mix(b.T, d_points.transpose(0, 1)).unflatten(0, (batch, -1)).split([tile, overlap], 2)
            d_padded = F.pad(own, (0, 0, 0, 0, 0, 1))  # each tile's last inputs are the next one's first
            d_padded[:, 1:, :overlap] += shared
            d_x = d_padded.view(batch, -1, channels)[:, overlap // 2 : overlap // 2 + length]
        if ctx.needs_input_grad[1]:
            d_points = weight_gradients(d_products, _input_points(x, b, tile))
            d_weight = _mix(g.T, d_points.transpose(0, 1)).mT.contiguous()
        return d_x, d_weight, d_products[1].sum(0) if ctx.needs_input_grad[2] else None, None


def winograd_pays(conv: torch.nn.Conv1d, x: Tensor) -> bool:
    return (
        conv.kernel_size[0] in _KERNELS
        and conv.dilation[0] == 1
        and min(conv.in_channels, conv.out_channels) >= _MIN_CHANNELS
        and x.shape[0] * x.shape[1] >= _MIN_POSITIONS
    )
