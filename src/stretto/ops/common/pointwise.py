"""Elementwise pieces of the hand-written passes."""

import torch
from torch import Tensor

_MINUS_ONE = torch.tensor(-1.0)


def tanh_from_sigmoid_(sigmoid_of_double: Tensor) -> Tensor:
    """Turn sigmoid(2x) into tanh(x) in place."""
    if not sigmoid_of_double.is_cpu:
        return sigmoid_of_double.mul_(2).sub_(1)
    return torch.add(_MINUS_ONE, sigmoid_of_double, alpha=2, out=sigmoid_of_double)


def tanh(x: Tensor) -> Tensor:
    """tanh(x) as 2 sigmoid(2x) - 1: PyTorch's CPU sigmoid is several times faster than its tanh."""
    return tanh_from_sigmoid_((x + x).sigmoid_()) if x.is_cpu else torch.tanh(x)


def sigmoid_backward(d_output: Tensor, output: Tensor, *, out: Tensor) -> Tensor:
    """d_output * output * (1 - output), in one pass."""
    return torch.ops.aten.sigmoid_backward.grad_input(d_output, output, grad_input=out)


def tanh_backward(d_output: Tensor, output: Tensor, *, out: Tensor) -> Tensor:
    """d_output * (1 - output**2), in one pass."""
    return torch.ops.aten.tanh_backward.grad_input(d_output, output, grad_input=out)
