"""The parametrisation. Without kernels it calls PyTorch's own weight norm."""

from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import register_parametrization

from stretto.ops.common.mixed_precision import product_dtype
from stretto.ops.common.tuned import TunedModule

Layer = TypeVar("Layer", bound=nn.Module)


class WeightNorm(TunedModule):
    def forward(self, length: Tensor, direction: Tensor) -> Tensor:
        if self.on_kernels:
            from stretto.ops.weight_norm.kernels import KernelWeightNorm

            return KernelWeightNorm.apply(length, direction, product_dtype(direction))
        return torch._weight_norm(direction, length, 0)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return torch.norm_except_dim(weight, 2, 0), weight


def weight_norm(layer: Layer) -> Layer:
    register_parametrization(layer, "weight", WeightNorm(), unsafe=True)
    return layer
