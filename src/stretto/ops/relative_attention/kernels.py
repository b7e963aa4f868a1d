"""One product for the queries, keys and values, and one kernel each way between the scores and the weights.

`scores` and `weights` are (batch, heads, tokens, tokens). A `near` tensor has only the 2 * WINDOW + 1 tokens around
each query, in its last axis.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn import functional as F

from stretto.ops.common.dropout import draw_keep
from stretto.ops.common.kernels import block, cdiv, launch
from stretto.ops.common.mixed_precision import own_backward

_TILE = 1024


@triton.jit
def _tile(rows, tokens, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    row, token = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, BLOCK)[None, :]
    return row, token, row * tokens + token, (row < rows) & (token < tokens)


@triton.jit
def _near(row, token, live, tokens, WINDOW: tl.constexpr):
    """Each token's place in a near tensor, and whether it has one."""
    offset = token - (row % tokens).to(tl.int32)
    return row * (2 * WINDOW + 1) + (offset + WINDOW), live & (tl.abs(offset) <= WINDOW)


@triton.jit
def _load_both(whole, near, row, token, place, live, tokens, dtype: tl.constexpr, WINDOW: tl.constexpr):
    total = tl.load(whole + place, live, other=0).to(dtype)
    if near is not None:
        near_place, is_near = _near(row, token, live, tokens, WINDOW)
        total += tl.load(near + near_place, is_near, other=0).to(dtype)
    return total


@triton.jit
def _store_both(whole, near, values, row, token, place, live, rows, tokens, WINDOW: tl.constexpr):
    tl.store(whole + place, values, live)
    if near is not None:
        near_place, is_near = _near(row, token, live, tokens, WINDOW)
        tl.store(near + near_place, values, is_near)
        wanted = row % tokens + token - WINDOW  # the tokens double as offsets, for those that lie beyond the text
        beyond = (row < rows) & (token <= 2 * WINDOW) & ((wanted < 0) | (wanted >= tokens))
        tl.store(near + row * (2 * WINDOW + 1) + token, tl.zeros_like(values), beyond)


@triton.jit(do_not_specialize=["rows", "tokens"])
def relative_softmax_forward(
    scores,
    near_scores,
    real,
    keep,
    shares,
    weights,
    near_weights,
    rows,
    tokens,
    HEADS: tl.constexpr,
    WINDOW: tl.constexpr,
    SHARPNESS: tl.constexpr,
    SCALE: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """`shares` are the weights before dropout."""
    row, token, place, live = _tile(rows, tokens, ROWS, BLOCK)
    total = _load_both(scores, near_scores, row, token, place, live, tokens, real.dtype.element_ty, WINDOW)
    visible = tl.load(real + row // (HEADS * tokens) * tokens + token, live, other=0) > 0
    total = tl.where(visible, total * SHARPNESS, float("-inf"))
    total = tl.exp(total - tl.max(total, 1)[:, None])
    total /= tl.sum(total, 1)[:, None]
    tl.store(shares + place, total, live)
    if keep is not None:
        total *= tl.load(keep + place, live, other=0).to(total.dtype) * SCALE
    _store_both(weights, near_weights, total, row, token, place, live, rows, tokens, WINDOW)


@triton.jit(do_not_specialize=["rows", "tokens"])
def relative_softmax_backward(
    d_weights,
    d_near_weights,
    real,
    keep,
    shares,
    d_scores,
    d_near_scores,
    rows,
    tokens,
    HEADS: tl.constexpr,
    WINDOW: tl.constexpr,
    SHARPNESS: tl.constexpr,
    SCALE: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
):
    row, token, place, live = _tile(rows, tokens, ROWS, BLOCK)
    d = _load_both(d_weights, d_near_weights, row, token, place, live, tokens, real.dtype.element_ty, WINDOW)
    if keep is not None:
        d *= tl.load(keep + place, live, other=0).to(d.dtype) * SCALE
    share = tl.load(shares + place, live, other=0).to(d.dtype)
    d = share * (d - tl.sum(d * share, 1)[:, None]) * SHARPNESS
    _store_both(d_scores, d_near_scores, d, row, token, place, live, rows, tokens, WINDOW)


def _run(kernel: Any, whole: Tensor, near: Tensor | None, kept: Any, constants: dict[str, Any]) -> Any:
    """Both kernels turn a whole tensor and a near one into another such pair."""
    inputs = [None if each is None else each.contiguous() for each in (whole, near)]
    outputs = [None if each is None else torch.empty_like(each) for each in inputs]
    rows, tokens = whole.shape[:3].numel(), whole.shape[3]
    width = block(max(tokens, 2 * constants["WINDOW"] + 1), 256, 1 << 20)  # texts of up to 256 share one compilation
    tile = {"ROWS": cdiv(_TILE, width), "BLOCK": width}
    launch(kernel, (cdiv(rows, tile["ROWS"]),), *inputs, *kept, *outputs, rows, tokens, **constants, **tile)
    return tuple(outputs)


class _RelativeSoftmax(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, scores: Tensor, near: Tensor | None, real: Tensor, keep: Tensor | None, constants: dict[str, Any]
    ) -> Any:
        kept, ctx.constants = (real.contiguous(), keep, scores.new_empty(scores.shape)), constants
        outputs = _run(relative_softmax_forward, scores, near, kept, constants)
        ctx.save_for_backward(*kept)
        return outputs

    @staticmethod
    @own_backward
    def backward(ctx: Any, d_weights: Tensor, d_near: Tensor | None) -> tuple[Tensor | None, ...]:
        return *_run(relative_softmax_backward, d_weights, d_near, ctx.saved_tensors, ctx.constants), None, None, None


def attend_on_kernels(module: Any, x: Tensor, real: Tensor) -> Tensor:
    """The heads' mixed values side by side, (batch, tokens, size)."""
    weight = torch.cat([module.query.weight, module.value.weight, module.key.weight])
    bias = F.pad(torch.cat([module.query.bias, module.value.bias]), (0, x.shape[2]))
    query, value, key = (
        F.linear(x, weight, bias).unflatten(2, (3, module.heads, -1)).permute(2, 0, 3, 1, 4).contiguous()
    )
    scores, rate = query @ key.mT, module.dropout.rate if module.training else 0.0
    constants = {
        "HEADS": module.heads,
        "WINDOW": module.window,
        "SHARPNESS": key.shape[3] ** -0.5,
        "SCALE": 1 / (1 - rate),
    }
    near = query @ module.offset_keys.T if module.window else None
    weights, near = _RelativeSoftmax.apply(scores, near, real, draw_keep(scores.shape, rate, x.device), constants)
    mixed = weights @ value if near is None else weights @ value + near @ module.offset_values
    return mixed.transpose(1, 2).flatten(2)
