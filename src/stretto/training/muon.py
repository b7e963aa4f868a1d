"""Muon (Jordan et al., 2024): momentum whose singular values are all set near 1 before it is applied."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from stretto.ops.common.mixed_precision import tf32

_MOMENTUM = 0.95
_MIN_SIDE = 16
# The quintic Newton-Schulz iteration's published coefficients.
_ROUNDS, _COEFFICIENTS = 5, (3.4445, -4.7750, 2.0315)
# An Adam update's usual root mean square, so that one learning rate suits both (Liu et al., 2025).
_UPDATE_RMS = 0.2


def matrices_of(module: nn.Module) -> set[Tensor]:
    """The parameters that Muon suits: the weights of dense layers and convolutions, but not embeddings."""
    return {
        parameter
        for layer in module.modules()
        if not isinstance(layer, nn.Embedding)
        for parameter in layer.parameters(recurse=False)
        if parameter.ndim > 1 and min(parameter.flatten(1).shape) >= _MIN_SIDE
    }


def orthogonalise(matrices: Tensor) -> Tensor:
    """(count, rows, columns)."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    a, b, c = _COEFFICIENTS
    x = matrices / torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp(min=1e-12)
    # Each round multiplies x by a polynomial of x @ x.T, so the rounds can run on that smaller square alone.
    gram, identity = x @ x.mT, torch.eye(x.shape[1], dtype=x.dtype, device=x.device)
    total = polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c).add_(identity, alpha=a)
    for _ in range(_ROUNDS - 1):
        gram = polynomial @ gram @ polynomial
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c).add_(identity, alpha=a)
        total = polynomial @ total
    return total @ x


def muon_update(
    parameters: Sequence[Tensor],
    gradients: Sequence[Tensor],
    momenta: Sequence[Tensor],
    rate: Tensor,
    weight_decay: float,
    divisor: Tensor,
    finite: Tensor,
) -> None:
    """Gradients are divided by `divisor`. Unless `finite`, nothing changes."""
    by_shape = defaultdict(list)
    for parameter, gradient, momentum in zip(parameters, gradients, momenta, strict=True):
        gradient = torch.where(finite, gradient / divisor, momentum)
        momentum.lerp_(gradient, 1 - _MOMENTUM)
        nesterov = gradient.lerp_(momentum, _MOMENTUM).flatten(1)
        by_shape[nesterov.shape].append((parameter, nesterov))
    step = finite * rate
    decay = 1 - step * weight_decay
    for shape, group in by_shape.items():
        with tf32(False):  # its rounding would give the Gram matrix negative eigenvalues, which the rounds blow up
            updates = orthogonalise(torch.stack([nesterov for _, nesterov in group]))
        for (parameter, _), update in zip(group, updates, strict=True):
            parameter.mul_(decay).addcmul_(
                update.reshape(parameter.shape), step, value=-_UPDATE_RMS * max(shape) ** 0.5
            )
