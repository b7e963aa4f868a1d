"""The block's weights and running statistics, on any path."""

import torch
from torch import Tensor, nn

from stretto.ops.common.dropout import draw_keep
from stretto.ops.common.mixed_precision import exact_dtype, widened
from stretto.ops.common.tuned import TunedModule
from stretto.ops.norm_block.fused import FusedNormBlock
from stretto.ops.norm_block.reference import Activation, activate, standardise

_MOMENTUM = 0.1


class NormBlock(TunedModule):
    running_mean: Tensor
    running_var: Tensor

    def __init__(self, channels: int, activation: Activation, dropout: float, epsilon: float = 1e-5) -> None:
        super().__init__()
        self.activation, self.dropout, self.epsilon = activation, dropout, epsilon
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))
        self.register_buffer("running_mean", torch.zeros(channels))
        self.register_buffer("running_var", torch.ones(channels))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """x is (batch, length, channels) and mask (batch, length). The output is zero where the mask is False."""
        flat, mask = x.flatten(0, 1), mask.reshape(-1, 1)
        if not self.training:
            standard = (flat - self.running_mean) * torch.rsqrt(self.running_var + self.epsilon)
            output = activate(standard, self.weight, self.bias, self.activation, mask.to(standard.dtype), None, 0.0)
            return output.to(x.dtype).view_as(x)

        output, mean, variance = self._on_batch(flat, mask, draw_keep(flat.shape, self.dropout, x.device))
        with torch.no_grad():
            self.running_mean.lerp_(mean, _MOMENTUM)
            self.running_var.lerp_(variance, _MOMENTUM)
        return output.view_as(x)

    def _on_batch(self, x: Tensor, mask: Tensor, keep: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """The output, and the batch's mean and unbiased variance."""
        real = mask if self.on_kernels else mask.to(exact_dtype(x))
        arguments = (self.weight, self.bias, self.activation, real, keep, self.dropout)
        if self.on_kernels:
            from stretto.ops.norm_block.kernels import KernelNormBlock

            return KernelNormBlock.apply(x, self.epsilon, *arguments)
        if self.tuned:
            output, mean, variance = FusedNormBlock.apply(x, self.epsilon, *arguments)
        else:
            standard, mean, variance = standardise(widened(x), real, self.epsilon)
            output = activate(standard, *arguments).to(x.dtype)
        count = real.sum()
        return output, mean, variance.detach() * count / (count - 1).clamp(min=1)
