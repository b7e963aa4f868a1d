"""log |det| of a small matrix without `torch.linalg`, whose GPU solvers may wait for the host."""

from typing import Any

import torch
from torch import Tensor

from stretto.ops.common.mixed_precision import own_backward


def eliminate_on_device(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Gauss-Jordan elimination with partial pivoting. Rows stay in place, and are put in order at the end."""
    size = len(matrix)
    both = torch.cat([matrix, torch.eye(size, dtype=matrix.dtype, device=matrix.device)], 1)
    used, rows, pivots = matrix.new_zeros(size, dtype=torch.bool), [], []
    for k in range(size):
        rows.append(both[:, k].abs().masked_fill(used, -1).argmax(0, keepdim=True))
        chosen = both.index_select(0, rows[-1])
        pivots.append(chosen[:, k])
        chosen = chosen / pivots[-1]
        both = (both - both[:, k, None] * chosen).index_copy_(0, rows[-1], chosen)
        used.index_fill_(0, rows[-1], True)
    return torch.cat(pivots).abs().log().sum(), both[:, size:].index_select(0, torch.cat(rows))


class LogDeterminant(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: Tensor) -> Tensor:
        log_determinant, inverse = eliminate_on_device(matrix)
        ctx.save_for_backward(inverse)
        return log_determinant

    @staticmethod
    @own_backward
    def backward(ctx: Any, d_output: Tensor) -> Tensor:
        return ctx.saved_tensors[0].T * d_output
