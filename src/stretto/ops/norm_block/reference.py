"""The block in plain PyTorch. Tensors are (positions, channels); `real` is (positions, 1), 1 or 0."""

from typing import Literal

import torch
from torch import Tensor

from stretto.ops.common.dropout import apply_keep

Activation = Literal["relu", "tanh", "none"]


def standardise(x: Tensor, real: Tensor, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """x with zero mean and unit variance over its real positions (and zero elsewhere), its mean and its variance."""
    count = real.sum()
    mean = (x * real).sum(0) / count
    centred = (x - mean) * real
    variance = (centred * centred).sum(0) / count
    return centred * torch.rsqrt(variance + epsilon), mean, variance


def activate(
    standard: Tensor, gain: Tensor, bias: Tensor, activation: Activation, real: Tensor, keep: Tensor | None, rate: float
) -> Tensor:
    x = torch.addcmul(bias, standard, gain)
    if activation != "none":
        x = torch.relu(x) if activation == "relu" else torch.tanh(x)
    return apply_keep(x, keep, rate) * real
