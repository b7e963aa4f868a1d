"""Muon (Jordan et al., 2024): momentum whose singular values are all set near 1 before it is applied."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from stretto.ops.common.mixed_precision import tf32
from stretto.training.settings import OptimizerSettings

_MOMENTUM = 0.95
_MIN_SIDE = 16
_COEFFICIENTS = {
    5: [(3.4445, -4.7750, 2.0315)] * 5,  # the quintic Newton-Schulz iteration's published ones
    # Each is the minimax quintic for what the last leaves. They take singular values from 0.01 to 1 into 0.72 to 1.28.
    3: [(7.9424, -22.2873, 15.8239), (3.6316, -2.6919, 0.5248), (2.672, -1.9698, 0.445)],
}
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


def orthogonalise(matrices: Tensor, rounds: int) -> Tensor:
    """(count, rows, columns)."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT, rounds).mT
    x = matrices / torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp(min=1e-12)

    def polynomial_of(gram: Tensor, a: float, b: float, c: float) -> Tensor:
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        polynomial.diagonal(dim1=1, dim2=2).add_(a)
        return polynomial

    # Each round multiplies x by a polynomial of x @ x.T, so the rounds can run on that smaller square alone.
    gram, (first, *later) = x @ x.mT, _COEFFICIENTS[rounds]
    total = polynomial = polynomial_of(gram, *first)
    for coefficients in later:
        gram = polynomial @ gram @ polynomial
        polynomial = polynomial_of(gram, *coefficients)
        total = polynomial @ total
    return total @ x


def muon_update(
    parameters: Sequence[Tensor],
    gradients: Sequence[Tensor],
    momenta: Sequence[Tensor],
    rate: Tensor,
    settings: OptimizerSettings,
    divisor: Tensor,
    finite: Tensor,
) -> None:
    """Gradients are divided by `divisor`. Unless `finite`, nothing changes."""
    by_shape = defaultdict(list)
    for parameter, gradient, momentum in zip(parameters, gradients, momenta, strict=True):
        gradient = torch.where(finite, gradient / divisor, momentum)
        momentum.lerp_(gradient, 1 - _MOMENTUM)
        nesterov = gradient.lerp_(momentum, _MOMENTUM).flatten(1)
        rows = settings.muon_rows
        in_blocks = 0 < rows < min(nesterov.shape) and len(nesterov) % rows == 0
        blocks = nesterov.unflatten(0, (-1, rows)) if in_blocks else nesterov[None]
        by_shape[blocks.shape[1:]].append((parameter, blocks))
    step = finite * rate
    decay = 1 - step * settings.weight_decay
    for shape, group in by_shape.items():
        with tf32(False):  # its rounding would give the Gram matrix negative eigenvalues, which the rounds blow up
            updates = orthogonalise(torch.cat([blocks for _, blocks in group]), settings.muon_rounds)
        for (parameter, _), update in zip(group, updates.split([len(blocks) for _, blocks in group]), strict=True):
            parameter.mul_(decay).addcmul_(
                update.reshape(parameter.shape), step, value=-_UPDATE_RMS * max(shape) ** 0.5
            )
