"""WaveNet's gate with its dropout. The forward pass keeps the output's two slopes, and so needs to keep no mask."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from stretto.ops.common.kernels import cdiv, kernel_dtype, launch, sigmoid, tanh
from stretto.ops.common.mixed_precision import own_backward

_BLOCK = 1024


@triton.jit
def _locate(rows, SIZE: tl.constexpr, BLOCK: tl.constexpr):
    """Each output's index, that of its value among the inputs, and whether it exists."""
    index = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    row = index // SIZE
    return index, row * (2 * SIZE) + index % SIZE, row < rows


@triton.jit(do_not_specialize=["rows"])
def gate_forward(
    x, keep, output, slopes, rows, SIZE: tl.constexpr, SCALE: tl.constexpr, EXACT: tl.constexpr, BLOCK: tl.constexpr
):
    index, place, live = _locate(rows, SIZE, BLOCK)
    value, gate = tl.load(x + place, live).to(EXACT), tl.load(x + place + SIZE, live).to(EXACT)
    if keep is not None:
        on_value = tl.load(keep + place, live).to(EXACT) * SCALE
        on_gate = tl.load(keep + place + SIZE, live).to(EXACT) * SCALE
    else:
        on_value, on_gate = 1.0, 1.0
    value, gate = tanh(value * on_value), sigmoid(gate * on_gate)
    tl.store(output + index, value * gate, live)
    tl.store(slopes + place, (1 - value * value) * gate * on_value, live)
    tl.store(slopes + place + SIZE, value * gate * (1 - gate) * on_gate, live)


@triton.jit(do_not_specialize=["rows"])
def gate_backward(d_output, slopes, d_x, rows, SIZE: tl.constexpr, EXACT: tl.constexpr, BLOCK: tl.constexpr):
    index, place, live = _locate(rows, SIZE, BLOCK)
    d = tl.load(d_output + index, live).to(EXACT)
    on_value, on_gate = tl.load(slopes + place, live).to(EXACT), tl.load(slopes + place + SIZE, live).to(EXACT)
    tl.store(d_x + place, d * on_value, live)
    tl.store(d_x + place + SIZE, d * on_gate, live)


def _launch(kernel: Any, output: Tensor, *tensors: Tensor | None, **constants: float) -> None:
    size, count = output.shape[-1], output.numel()
    arguments: tuple[Any, ...] = (*tensors, count // size)
    launch(kernel, (cdiv(count, _BLOCK),), *arguments, SIZE=size, EXACT=kernel_dtype(output), BLOCK=_BLOCK, **constants)


class KernelGate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, keep: Tensor | None, rate: float) -> Tensor:
        output, slopes = x.new_empty(*x.shape[:-1], x.shape[-1] // 2), x.new_empty(x.shape)
        _launch(gate_forward, output, x.contiguous(), keep, output, slopes, SCALE=1 / (1 - rate))
        ctx.save_for_backward(slopes)
        return output

    @staticmethod
    @own_backward
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor, None, None]:
        (slopes,) = ctx.saved_tensors
        d_x = torch.empty_like(slopes)
        _launch(gate_backward, d_output, d_output.contiguous(), slopes, d_x)
        return d_x, None, None
