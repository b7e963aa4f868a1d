"""Muon (Jordan et al., 2024): momentum whose singular values are all set near 1 before it is applied."""

from collections.abc import Mapping
from itertools import chain

import torch
from torch import Tensor, nn

from stretto.training.settings import OptimizerSettings

_MOMENTUM = 0.95
_MIN_SIDE = 16
_MIN_SIDE_IN_BF16 = 96  # below it, the cost of each call outweighs the faster products
_GROUP_ON_A_CPU = 1 << 17  # weights; such a group stays in the cache, and two lanes share the groups evenly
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


def _orthogonalise_in_bf16(x: Tensor) -> Tensor:
    """The published form. It takes more products than the one on the Gram matrix, but stands bf16's rounding."""
    x, tall = x.bfloat16(), x.shape[1] > x.shape[2]
    for a, b, c in _COEFFICIENTS[5]:
        gram = torch.bmm(x.mT, x) if tall else torch.bmm(x, x.mT)
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        x = torch.baddbmm(x, x, polynomial, beta=a) if tall else torch.baddbmm(x, polynomial, x, beta=a)
    return x


def orthogonalise(matrices: Tensor, rounds: int, precision: torch.dtype = torch.float32) -> Tensor:
    """(count, rows, columns). The three rounds' large coefficients need fp32, whatever the network computes in."""
    x = matrices / torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp(min=1e-12)
    if precision == torch.bfloat16 and rounds == 5 and min(x.shape[1:]) >= _MIN_SIDE_IN_BF16:
        return _orthogonalise_in_bf16(x).to(matrices.dtype)
    tall = x.shape[1] > x.shape[2]

    def polynomial_of(gram: Tensor, a: float, b: float, c: float) -> Tensor:
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        polynomial.diagonal(dim1=1, dim2=2).add_(a)
        return polynomial

    # Each round multiplies x by a polynomial of x @ x.T, so the rounds can run on that smaller square alone.
    gram, (first, *later) = x.mT @ x if tall else x @ x.mT, _COEFFICIENTS[rounds]
    total = polynomial = polynomial_of(gram, *first)
    for coefficients in later:
        gram = polynomial @ gram @ polynomial
        polynomial = polynomial_of(gram, *coefficients)
        total = polynomial @ total
    return x @ total.mT if tall else total @ x


class Matrices:
    """Weights whose blocks have one shape, with their momenta. They are updated together."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape, self.names = shape, list[str]()
        self.parameters, self.momenta = list[Tensor](), list[Tensor]()

    @property
    def size(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters)

    def _pieces(self, flat: Tensor) -> list[Tensor]:
        pieces = flat.view(-1).split([parameter.numel() for parameter in self.parameters])
        return [piece.view(parameter.shape) for piece, parameter in zip(pieces, self.parameters, strict=True)]

    @torch.no_grad()
    def update(
        self,
        gradients: Mapping[str, Tensor],
        rate: Tensor,
        divisor: Tensor,
        finite: Tensor,
        settings: OptimizerSettings,
        precision: torch.dtype,
    ) -> None:
        """Gradients are divided by `divisor`. Unless `finite`, nothing changes."""
        flat = torch.cat([gradients[name].reshape(-1) for name in self.names])
        flat.mul_(torch.where(finite, (1 - _MOMENTUM) / divisor, 0)).nan_to_num_(0)
        pieces = self._pieces(flat)
        torch._foreach_mul_(self.momenta, torch.where(finite, flat.new_full((), _MOMENTUM), 1))
        torch._foreach_add_(self.momenta, pieces)
        torch._foreach_add_(pieces, self.momenta, alpha=_MOMENTUM)  # Nesterov's
        step, updates = finite * rate, orthogonalise(flat.view(-1, *self.shape), settings.muon_rounds, precision)
        torch.mul(updates.view(-1), step * (-_UPDATE_RMS * max(self.shape) ** 0.5), out=flat)
        if not settings.anchored:
            torch._foreach_mul_(self.parameters, 1 - step * settings.weight_decay)
        torch._foreach_add_(self.parameters, pieces)


def by_shape(parameters: Mapping[str, Tensor], momenta: Mapping[str, Tensor], block_rows: int) -> list[Matrices]:
    """The costliest first."""
    groups: dict[tuple[int, int], list[Matrices]] = {}
    for name, parameter in parameters.items():
        rows, columns = len(parameter), parameter[0].numel()
        shape = block_rows if 0 < block_rows < min(rows, columns) and rows % block_rows == 0 else rows, columns
        alike = groups.setdefault(shape, [])
        if not alike or (parameter.is_cpu and alike[-1].size >= _GROUP_ON_A_CPU):
            alike.append(Matrices(shape))
        alike[-1].names.append(name)
        alike[-1].parameters.append(parameter)
        alike[-1].momenta.append(momenta[name])
    return sorted(chain(*groups.values()), key=lambda group: -group.size * min(group.shape))
