"""All the blocks as one operation on a CPU, with a hand-written backward pass. Two lanes each take half the clips.

The weights' gradients hold nothing up, so they come last, in pieces that a lane takes whenever it is free.

Activations are (positions, channels). The products run in autocast's type, and all else in the input's.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from stretto.ops.common.decoding import regroup
from stretto.ops.common.dropout import draw_flags, drop_
from stretto.ops.common.lanes import current_lanes
from stretto.ops.common.matmul import linear, weight_gradient
from stretto.ops.common.mixed_precision import no_autocast, own_backward, product_dtype

_LEAST_SHARED = 1 << 17  # activations; with fewer, the second lane's own calls cost more than it saves
_PLAIN = (1, 1), False, (0, 0)  # no dilation, and not transposed
_conv_backward = torch.ops.aten.convolution_backward.default
_norm_backward = torch.ops.aten.native_layer_norm_backward.default
_silu_backward = torch.ops.aten.silu_backward.grad_input


class _Weights(NamedTuple):
    """A block's, in the order of its parameters."""

    taps: Tensor
    conv_bias: Tensor
    gain: Tensor
    shift: Tensor
    widen: Tensor
    widen_bias: Tensor
    narrow: Tensor
    narrow_bias: Tensor

    def prepared(self, scale: float, dtype: torch.dtype) -> "_Weights":
        """Dropout's scale joins the norm's, so that dropout need only write zeros."""
        norm = (self.gain, self.shift) if scale == 1 else (self.gain * scale, self.shift * scale)
        return _Weights(self.taps.unsqueeze(2), self.conv_bias, *norm, *(each.to(dtype) for each in self[4:]))


class _Tape(NamedTuple):
    x: Tensor
    mixed: Tensor
    mean: Tensor
    inverse_deviation: Tensor
    kept: Tensor | None
    normed: Tensor
    wide: Tensor
    active: Tensor


class _Flows(NamedTuple):
    d_output: Tensor
    d_wide: Tensor
    d_mixed: Tensor
    d_gain: Tensor
    d_shift: Tensor


def _as_row(x: Tensor, length: int) -> Tensor:
    """A channels-last view (clips, channels, 1, length)."""
    size = x.shape[1]
    return x.as_strided((len(x) // length, size, 1, length), (length * size, 1, length * size, size))


def _as_column(x: Tensor, length: int) -> Tensor:
    size = x.shape[1]
    return x.as_strided((len(x) // length, size, length, 1), (length * size, 1, size, size))


def _as_positions(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).reshape(-1, image.shape[1])


@torch.no_grad()
def _forward(
    clips: Tensor, padding: Tensor, flags: Sequence[Tensor | None], blocks: Sequence[_Weights], eps: float
) -> tuple[Tensor, list[_Tape]]:
    _, length, size = clips.shape
    x, tapes = clips.clone(memory_format=torch.contiguous_format).view(-1, size), []
    for weights, kept in zip(blocks, flags, strict=True):
        x.index_fill_(0, padding, 0)
        margin = 0, weights.taps.shape[3] // 2
        mixed = _as_positions(F.conv2d(_as_row(x, length), weights.taps, weights.conv_bias, 1, margin, 1, size))
        normed, mean, inverse_deviation = torch.native_layer_norm(mixed, (size,), weights.gain, weights.shift, eps)
        normed = drop_(normed.to(weights.widen.dtype), kept)
        wide = linear(normed, weights.widen, weights.widen_bias)
        active = F.silu(wide)
        tapes.append(_Tape(x, mixed, mean, inverse_deviation, kept, normed, wide, active))
        x = linear(active, weights.narrow, weights.narrow_bias).to(x.dtype).add_(x)
    return x.view(clips.shape), tapes


@torch.no_grad()
def _backward(
    d_clips: Tensor, padding: Tensor, tapes: Sequence[_Tape], blocks: Sequence[_Weights]
) -> tuple[Tensor, list[_Flows]]:
    """The input's gradient, and what flowed through each block."""
    _, length, size = d_clips.shape
    d_x, flows = d_clips.reshape(-1, size), list[_Flows]()
    for weights, tape in zip(reversed(blocks), reversed(tapes), strict=True):
        d_wide = linear(d_x.to(weights.narrow.dtype), weights.narrow.T)
        _silu_backward(d_wide, tape.wide, grad_input=d_wide)
        d_normed = drop_(linear(d_wide, weights.widen.T), tape.kept).to(d_x.dtype)
        statistics = tape.mean, tape.inverse_deviation, weights.gain, weights.shift
        d_mixed, d_gain, d_shift = _norm_backward(d_normed, tape.mixed, (size,), *statistics, (True, True, True))
        flows.insert(0, _Flows(d_x, d_wide, d_mixed, d_gain, d_shift))
        rows, margin = (_as_row(d_mixed, length), _as_row(tape.x, length), weights.taps), weights.taps.shape[3] // 2
        d_input = _conv_backward(*rows, None, (1, 1), (0, margin), *_PLAIN, size, (True, False, False))[0]
        d_x = _as_positions(d_input).add_(d_x).index_fill_(0, padding, 0)
    return d_x.view(d_clips.shape), flows


def _weight_gradients(weights: _Weights, length: int, tape: _Tape, flows: _Flows) -> list[Tensor]:
    d_x, size, margin = flows.d_output, len(weights.taps), weights.taps.shape[3] // 2
    # oneDNN has a fast weight gradient for a kernel of any height, but only up to a width of 3.
    columns = _as_column(flows.d_mixed, length), _as_column(tape.x, length), weights.taps.view(size, 1, -1, 1)
    _, d_taps, d_bias = _conv_backward(*columns, (size,), (1, 1), (margin, 0), *_PLAIN, size, (False, True, True))
    of_widen = weight_gradient(flows.d_wide, tape.normed), flows.d_wide.sum(0)
    of_narrow = weight_gradient(d_x.to(weights.narrow.dtype), tape.active), d_x.sum(0)
    of_dense = (each.to(d_x.dtype) for each in (*of_widen, *of_narrow))
    return [d_taps.view(size, 1, -1), d_bias, flows.d_gain, flows.d_shift, *of_dense]


@torch.no_grad()
def _block_gradients(weights: _Weights, length: int, scale: float, shares: Sequence[tuple[_Tape, _Flows]]) -> _Weights:
    first, *others = (_weight_gradients(weights, length, *share) for share in shares)
    for more in others:
        torch._foreach_add_(first, more)
    gradients = _Weights(*first)
    if scale != 1:
        torch._foreach_mul_([gradients.gain, gradients.shift], scale)
    return gradients


class _Blocks(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, mask: Tensor | None, rate: float, eps: float, dtype: torch.dtype, *parameters: Tensor
    ) -> Tensor:
        ctx.lanes, ctx.scale, count = current_lanes(), 1 / (1 - rate), len(parameters) // len(_Weights._fields)
        blocks = [weights.prepared(ctx.scale, dtype) for weights in regroup(parameters, *[_Weights] * count)]
        flags = [draw_flags(x.shape, rate) for _ in blocks]
        shares = min(ctx.lanes.count, len(x)) if x.numel() >= _LEAST_SHARED else 1
        ctx.shares = [slice(len(x) * share // shares, len(x) * (share + 1) // shares) for share in range(shares)]
        ctx.paddings, passes = [], []
        for clips in ctx.shares:
            padding = (
                x.new_empty(0, dtype=torch.int64) if mask is None else (mask[clips].flatten() == 0).nonzero()[:, 0]
            )
            own = [None if each is None else each[clips].flatten(0, 1) for each in flags]
            ctx.paddings.append(padding)
            passes.append(partial(_forward, x[clips], padding, own, blocks, eps))
        outputs, tapes = zip(*ctx.lanes.share(passes), strict=True)
        ctx.save_for_backward(*(tensor for group in (blocks, *tapes) for record in group for tensor in record))
        return torch.cat(outputs) if shares > 1 else outputs[0]

    @staticmethod
    @own_backward
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        saved, count = iter(ctx.saved_tensors), (len(ctx.needs_input_grad) - 5) // len(_Weights._fields)
        blocks = regroup(saved, *[_Weights] * count)
        tapes = [regroup(saved, *[_Tape] * count) for _ in ctx.shares]
        passes = [
            partial(_backward, d_output[clips].contiguous(), padding, own, blocks)
            for clips, padding, own in zip(ctx.shares, ctx.paddings, tapes, strict=True)
        ]
        d_xs, flows = zip(*ctx.lanes.share(passes), strict=True)
        by_block = zip(*map(zip, tapes, flows), strict=True)
        pieces = [
            partial(_block_gradients, weights, d_output.shape[1], ctx.scale, shares)
            for weights, shares in zip(blocks, by_block, strict=True)
        ]
        gradients = [gradient for block in ctx.lanes.share(pieces) for gradient in block]
        return torch.cat(d_xs) if len(d_xs) > 1 else d_xs[0], None, None, None, None, *gradients


def blocks_fused(x: Tensor, mask: Tensor | None, parameters: Sequence[Tensor], rate: float, eps: float) -> Tensor:
    dtype = product_dtype(x)
    with no_autocast(x):
        return _Blocks.apply(x, mask, rate, eps, dtype, *parameters) if parameters else x
