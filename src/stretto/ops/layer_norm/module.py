"""The layer on any path, with its reference. `real` is (batch, length, 1), 1 or 0."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stretto.ops.common.dropout import apply_keep, draw_keep
from stretto.ops.common.mixed_precision import lowered, widened
from stretto.ops.common.tuned import TunedModule
from stretto.ops.layer_norm import EPSILON

Form = Literal["residual", "relu before", "relu after"]


class MaskedLayerNorm(TunedModule):
    """With a residual, dropout comes before the sum. With a ReLU it comes last, and the output is in half precision."""

    def __init__(self, size: int, form: Form, dropout: float) -> None:
        super().__init__()
        self.form, self.dropout = form, dropout
        self.weight, self.bias = nn.Parameter(torch.ones(size)), nn.Parameter(torch.zeros(size))

    def forward(self, x: Tensor, real: Tensor, residual: Tensor | None = None) -> Tensor:
        keep = draw_keep(x.shape, self.dropout if self.training else 0.0, x.device)
        if self.on_kernels:
            from stretto.ops.layer_norm.kernels import KernelLayerNorm

            return KernelLayerNorm.apply(x, residual, self.weight, self.bias, real, keep, self.dropout, self.form)

        def normed(x: Tensor) -> Tensor:
            return F.layer_norm(x, self.bias.shape, self.weight, self.bias, EPSILON) * real

        if residual is not None:
            return normed(residual + apply_keep(x, keep, self.dropout))
        x = normed(torch.relu(widened(x))) if self.form == "relu before" else torch.relu(normed(widened(x)))
        return apply_keep(lowered(x), keep, self.dropout)
