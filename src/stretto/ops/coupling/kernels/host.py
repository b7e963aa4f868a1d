"""The whole layer as one autograd operation. Inside it, sequences are (batch * positions, channels)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from stretto.ops.common.dropout import draw_keep
from stretto.ops.common.kernels import cdiv, launch
from stretto.ops.common.mixed_precision import no_autocast, own_backward, product_dtype
from stretto.ops.conv.fused import as_image, as_sequence
from stretto.ops.coupling.kernels import pointwise
from stretto.ops.coupling.options import CouplingOptions

_ROWS, _COLUMNS = 32, 64


class _Layers(NamedTuple):
    """A weight, a bias or a gradient for each layer."""

    start: Tensor
    convs: Sequence[Tensor]
    branches: Sequence[Tensor]  # the last has only a skip
    end: Tensor

    @classmethod
    def of(cls, flat: Sequence[Tensor]) -> "_Layers":
        return cls(flat[0], flat[1 : len(flat) // 2], flat[len(flat) // 2 : -1], flat[-1])

    def flat(self) -> list[Tensor]:
        return [self.start, *self.convs, *self.branches, self.end]


def _grid(rows: int, size: int) -> tuple[int, int]:
    return cdiv(rows, _ROWS), cdiv(size, _COLUMNS)


def _over_tiles(kernel: Any, size: int, *arguments: Any, **constants: Any) -> None:
    rows = arguments[0].shape[:-1].numel()
    launch(
        kernel, _grid(rows, size), *arguments, rows, SIZE=size, ROWS=_ROWS, COLUMNS=_COLUMNS, num_warps=8, **constants
    )


def _geometry(options: CouplingOptions, depth: int) -> tuple[list[int], list[int], list[int]]:
    """A convolution's stride, padding and dilation."""
    dilation = options.dilation**depth
    return [1, 1], [0, options.kernel // 2 * dilation], [1, dilation]


class _KernelCoupling(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, options: CouplingOptions, rate: float, x: Tensor, real: Tensor, offsets: Tensor | None, *given: Tensor
    ) -> tuple[Tensor, Tensor]:
        weights, biases = _Layers.of(given[: len(given) // 2]), _Layers.of(given[len(given) // 2 :])
        size, half, shape = options.size, options.channels // 2, (*x.shape[:2], -1)
        first = x.flatten(0, 1)[:, :half].to(weights.start.dtype)

        def new(width: int = size) -> Tensor:
            return first.new_empty(len(first), width)

        hidden: Any = new()
        _over_tiles(
            pointwise.branch_forward, size, first @ weights.start.T, biases.start, real, None, None, hidden, None
        )
        skip: Any = None
        tape: list[Tensor] = []
        for depth, (conv, branch) in enumerate(zip(weights.convs, weights.branches, strict=True)):
            image = F.conv2d(as_image(hidden.view(shape)), conv.unsqueeze(2), None, *_geometry(options, depth))
            product, gated, slopes = as_sequence(image).contiguous(), new(), new(2 * size)
            if offsets is not None:
                product += offsets.chunk(options.layers, 2)[depth]
            keep, scale = draw_keep(product.shape, rate, x.device), 1 / (1 - rate)
            _over_tiles(pointwise.gate_forward, size, product, biases.convs[depth], keep, gated, slopes, SCALE=scale)
            tape += hidden, slopes, gated
            before, (hidden, skip) = (hidden, skip), (new() if depth + 1 < options.layers else None, new())
            product, bias = gated @ branch.T, biases.branches[depth]
            _over_tiles(pointwise.branch_forward, size, product, bias, real, *before, hidden, skip)

        product, y, shares = skip @ weights.end.T, torch.empty_like(x), x.new_empty(_grid(len(first), half))
        sigmoid = options.sigmoid_scale
        _over_tiles(pointwise.affine_forward, half, product, biases.end, real, x, y, shares, SIGMOID=sigmoid)
        ctx.options = options
        ctx.save_for_backward(x, real, first, skip, product, biases.end, *weights.flat(), *tape)
        return y, shares.sum()

    @staticmethod
    @own_backward
    def backward(ctx: Any, d_y: Tensor, d_log_determinant: Tensor) -> tuple[Tensor | None, ...]:
        options, (x, real, first, skip, product, end_bias, *rest) = ctx.options, ctx.saved_tensors
        size, half, layers, shape = options.size, options.channels // 2, options.layers, (*x.shape[:2], -1)
        weights, tape = _Layers.of(rest[: -3 * layers]), rest[-3 * layers :]
        # For each layer, the biases of the branch before it and of its convolution; then the end's.
        total = 4 * size * layers + 2 * half
        shares = x.new_empty(_grid(len(first), size)[0], total)

        def run(kernel: Any, width: int, at: int, *tensors: Tensor | None, **constants: Any) -> None:
            _over_tiles(kernel, width, *tensors, shares, at, TOTAL=total, **constants)

        d_y, d_x, d_product = d_y.contiguous(), torch.empty_like(x), torch.empty_like(product)
        inputs = d_y, d_log_determinant, product, end_bias, real, x
        run(pointwise.affine_backward, half, total - 2 * half, *inputs, d_x, d_product, SIGMOID=options.sigmoid_scale)
        d_end, d_skip = d_product.T @ skip, d_product @ weights.end
        d_product, d_hidden, d_convs, d_branches, d_offsets = (
            d_skip,
            None,
            list[Tensor](),
            list[Tensor](),
            list[Tensor](),
        )
        for depth in reversed(range(layers)):
            hidden, slopes, gated = tape[3 * depth : 3 * depth + 3]
            d_branches.insert(0, d_product.T @ gated)
            d_gates, at = torch.empty_like(slopes).view(shape), 4 * size * depth
            run(pointwise.gate_backward, size, at + 2 * size, d_product @ weights.branches[depth], slopes, d_gates)
            if ctx.needs_input_grad[4]:
                d_offsets.insert(0, d_gates.sum(1, keepdim=True))
            images = as_image(d_gates), as_image(hidden.view(shape)), weights.convs[depth].unsqueeze(2)
            d_image, d_conv, _ = torch.ops.aten.convolution_backward(
                *images, None, *_geometry(options, depth), False, [0, 0], 1, [True, True, False]
            )
            d_convs.insert(0, d_conv.squeeze(2))
            incoming = as_sequence(d_image).contiguous(), d_hidden, d_skip, real
            d_hidden, d_product = (
                (torch.empty_like(hidden), torch.empty_like(slopes)) if depth else (None, torch.empty_like(hidden))
            )
            run(pointwise.branch_backward, size, at, *incoming, d_hidden, d_product)
        torch.add(d_y[..., :half], (d_product @ weights.start).view(shape), out=d_x[..., :half])

        *sums, of_end = shares.sum(0).split([2 * size] * 2 * layers + [2 * half])
        of_start, of_last_skip = sums[0].chunk(2)
        d_weights = _Layers(d_product.T @ first, d_convs, d_branches, d_end)
        d_biases = _Layers(of_start, sums[1::2], [*sums[2::2], of_last_skip], of_end)
        return (
            None,
            None,
            d_x,
            None,
            torch.cat(d_offsets, 2) if d_offsets else None,
            *d_weights.flat(),
            *d_biases.flat(),
        )


def couple_on_kernels(module: Any, x: Tensor, real: Tensor, offsets: Tensor | None) -> tuple[Tensor, Tensor]:
    """`offsets` (batch, 1, layers * 2 * size) are added before the gates."""
    layers: list[Any] = [module.start, *module.convs, *module.branches, module.last_skip, module.end]
    given = [layer.weight.to(product_dtype(x)) for layer in layers] + [layer.bias for layer in layers]
    rate = module.options.dropout if module.training else 0.0
    with no_autocast(x):
        return _KernelCoupling.apply(module.options, rate, x.contiguous(), real.contiguous(), offsets, *given)
