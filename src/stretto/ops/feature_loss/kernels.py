"""One pass over each pair of features, which keeps a byte for each difference's sign, and one pass back."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from stretto.ops.common.kernels import cdiv, launch
from stretto.ops.common.mixed_precision import exact_dtype, own_backward

_BLOCK = 2048


@triton.jit(do_not_specialize=["at", "count", "pairs"])
def distance_forward(ours, theirs, signs, shares, at, count, pairs, BLOCK: tl.constexpr):
    """Each program's share of the loss goes into `shares`, from `at` on."""
    exact: tl.constexpr = shares.dtype.element_ty
    index = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    difference = tl.load(ours + index, index < count, other=0).to(exact)
    difference -= tl.load(theirs + index, index < count, other=0).to(exact)
    tl.store(signs + index, (difference > 0).to(tl.int8) - (difference < 0).to(tl.int8), index < count)
    tl.store(shares + at + tl.program_id(0), tl.sum(tl.abs(difference), 0) / count / pairs)


@triton.jit(do_not_specialize=["count", "pairs"])
def distance_backward(d_loss, signs, d_ours, count, pairs, BLOCK: tl.constexpr):
    index, d = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK), tl.load(d_loss) / count / pairs
    tl.store(d_ours + index, tl.load(signs + index, index < count, other=0).to(d.dtype) * d, index < count)


class KernelFeatureLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, theirs: Sequence[Tensor], *ours: Tensor) -> Tensor:
        *starts, programs = accumulate((cdiv(made.numel(), _BLOCK) for made in ours), initial=0)
        shares = ours[0].new_empty(programs, dtype=exact_dtype(ours[0]))
        signs = [made.new_empty(made.shape, dtype=torch.int8) for made in ours]
        for made, real, sign, at in zip(ours, theirs, signs, starts, strict=True):
            tensors, count = (made.contiguous(), real.contiguous(), sign, shares), made.numel()
            launch(distance_forward, (cdiv(count, _BLOCK),), *tensors, at, count, len(ours), BLOCK=_BLOCK)
        ctx.dtype = ours[0].dtype
        ctx.save_for_backward(*signs)
        return shares.sum()

    @staticmethod
    @own_backward
    def backward(ctx: Any, d_loss: Tensor) -> tuple[Tensor | None, ...]:
        signs = ctx.saved_tensors
        gradients = [torch.empty_like(sign, dtype=ctx.dtype) for sign in signs]
        for sign, gradient in zip(signs, gradients, strict=True):
            count = sign.numel()
            launch(distance_backward, (cdiv(count, _BLOCK),), d_loss, sign, gradient, count, len(signs), BLOCK=_BLOCK)
        return None, *gradients
