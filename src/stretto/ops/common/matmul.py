"""Matrix products on the fastest library at hand, for use inside hand-written passes (they record no gradient).

On x86, `torch.mm` calls MKL, which does not use AVX-512 on AMD. There oneDNN, in the same wheel, is the faster. On
Intel, and with AVX2 alone, MKL is. Both repack the weight at every call, unless it was laid out beforehand.
"""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

# Below this many multiply-adds, oneDNN's cost per call outweighs its faster kernel.
_ONEDNN_MIN_WORK = 1 << 21
_MKL_MIN_PACKED = 1 << 19  # weights; fewer stay in the cache, where MKL's plain product is the fastest


def _has_onednn() -> bool:
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


def _suits_onednn(weight: Tensor, rows: int) -> bool:
    return (
        weight.device.type == "cpu"
        and weight.dtype == torch.float32
        and rows * weight.numel() >= _ONEDNN_MIN_WORK
        and _has_onednn()
    )


def has_avx512() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX512"


@cache
def _mkl_on_intel() -> bool:
    return torch.backends.mkl.is_available() and "Intel" in torch.cpu.get_capabilities()["cpu_name"]


def _mkl_is_slow() -> bool:
    return has_avx512() and not _mkl_on_intel()


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias` for x (rows, in) and weight (out, in)."""
    if not (_mkl_is_slow() and _suits_onednn(weight, len(x))):
        return F.linear(x, weight, bias)
    if not (weight.is_contiguous() or weight.T.is_contiguous()):
        weight = weight.contiguous()  # other strides select oneDNN's unoptimised kernel
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


def weight_gradient(d_output: Tensor, x: Tensor) -> Tensor:
    """The gradient (out, in) of a linear layer's weight, summed over all rows in one product."""
    if not (_mkl_is_slow() and _suits_onednn(x, d_output.shape[1])):
        return d_output.T @ x
    shape_only = x.new_empty(d_output.shape[1], x.shape[1])
    return torch.mkldnn_linear_backward_weights(d_output.to_mkldnn(), x.to_mkldnn(), shape_only, False)[0]


def linears(xs: Tensor, weights: Tensor) -> Tensor:
    """`linear` along a first axis."""
    if _mkl_is_slow():
        return torch.stack([linear(*pair) for pair in zip(xs, weights, strict=True)])
    return xs @ weights.mT


def weight_gradients(d_outputs: Tensor, xs: Tensor) -> Tensor:
    """`weight_gradient` along a first axis."""
    if _mkl_is_slow():
        return torch.stack([weight_gradient(*pair) for pair in zip(d_outputs, xs, strict=True)])
    return d_outputs.mT @ xs


class RepeatedProduct:
    """`x @ weight.T` for many x of at most `rows` rows, with the weight laid out once."""

    def __init__(self, weight: Tensor, rows: int) -> None:
        self._rows, self._library = rows, "plain"
        if _suits_onednn(weight, rows) and not _mkl_on_intel():
            # Packed for a single row, the weight would keep its plain layout.
            self._library = "onednn"
            self._packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), max(rows, 2))
        elif _suits_onednn(weight, rows) and weight.numel() >= _MKL_MIN_PACKED and rows > 1:
            self._library, self._weight = "mkl", weight.contiguous()
            self._packed = torch.ops.mkl._mkl_reorder_linear_weight(self._weight, rows)
        else:
            self._weight = weight.T.contiguous()

    def add_to(self, total: Tensor, x: Tensor) -> None:
        if self._library == "plain":
            total.addmm_(x, self._weight)
        elif self._library == "onednn":
            total.add_(torch.ops.mkldnn._linear_pointwise(x, self._packed, None, "none", [], ""))
        else:
            # MKL's layout suits one count of rows. For any other, this multiplies by the plain weight.
            full = F.pad(x, (0, 0, 0, self._rows - len(x))) if self._rows / 3 < len(x) < self._rows else x
            total.add_(torch.ops.mkl._mkl_linear(full, self._packed, self._weight, None, self._rows)[: len(x)])


class FixedLinear:
    """`F.linear` with weights that never change, in fp32 or bf16, laid out once."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self._packed, self._bias = _has_onednn(), bias
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight, 8) if self._packed else weight

    def __call__(self, x: Tensor) -> Tensor:
        if self._packed:
            return torch.ops.mkldnn._linear_pointwise(x, self._weight, self._bias, "none", [], "")
        return F.linear(x, self._weight, self._bias)
