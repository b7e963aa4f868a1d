"""How every Triton kernel is launched, the activations that they share, and the rules that they follow.

The interpreter runs threads and programs in turn, so it cannot show a race. The kernels rule races out instead: no
launch reads an address that it writes, or writes one twice. They use no atomics, so results repeat exactly.

Widths are compile-time constants. Counts that change with the batch or the step are not specialised on, so that they
cause no recompilation, and positions are widened to 64 bits before they are multiplied by a width.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from stretto.ops.common.audit import one_launch

_INTERPRETED = tl.constexpr(bool(triton.knobs.runtime.interpret))


def _start(kernel: Any, grid: tuple[int, ...], arguments: tuple[Any, ...], constants: dict[str, Any]) -> None:
    if isinstance(kernel, triton.JITFunction) and not arguments[0].is_cuda:
        raise RuntimeError("Triton kernels need a CUDA device, or TRITON_INTERPRET=1 before Triton is first imported")
    with torch.cuda.device_of(arguments[0]), np.errstate(all="ignore"):  # the interpreter would warn of infinities
        kernel[grid](*arguments, **constants)


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, **constants: Any) -> None:
    """The first argument is a tensor, and all tensors are contiguous."""
    with one_launch(kernel.__name__):
        _start(kernel, grid, arguments, constants)


class Launcher(NamedTuple):
    """A kernel with the arguments that stay the same through a loop."""

    kernel: Any
    grid: tuple[int, ...]
    tensors: tuple[Any, ...]
    constants: dict[str, Any]

    def __call__(self, *counts: int) -> None:
        launch(self.kernel, self.grid, *self.tensors, *counts, **self.constants)


def block(size: int, least: int, most: int) -> int:
    """The power of two that covers `size`, within bounds."""
    return max(least, min(most, 1 << (size - 1).bit_length()))


def cdiv(size: int, each: int) -> int:
    return -(-size // each)


def kernel_dtype(like: Tensor) -> Any:
    """The type that a kernel computes in."""
    return tl.float64 if like.dtype == torch.float64 else tl.float32


def _has_tf32(like: Tensor) -> bool:
    return like.is_cuda and like.dtype != torch.float64 and torch.cuda.get_device_capability(like.device) >= (8, 0)


def dot_precision(like: Tensor) -> str:
    """TF32, which has fp16's mantissa, wherever PyTorch's own products would be no more exact."""
    allowed = like.element_size() == 2 or torch.backends.cuda.matmul.fp32_precision == "tf32"
    return "tf32" if allowed and _has_tf32(like) else "ieee"


@triton.jit
def add_product(total, left, right, PRECISION: tl.constexpr):
    if _INTERPRETED:  # which would multiply bf16's bits as integers
        left, right = left.to(total.dtype), right.to(total.dtype)
    return tl.dot(left, right, total, input_precision=PRECISION, out_dtype=total.dtype)


@triton.jit
def sigmoid(x):
    return 1 / (1 + tl.exp(-x))


@triton.jit
def tanh(x):
    return 2 / (1 + tl.exp(-2 * x)) - 1
