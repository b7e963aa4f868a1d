"""The weights, the reference, and the choice of path."""

import torch
from torch import Tensor, nn

from stretto.ops.common.mixed_precision import in_fp32, tf32
from stretto.ops.common.tuned import TunedModule
from stretto.ops.dense.fused import dense
from stretto.ops.flow_mixing.fused import LogDeterminant


def _mix(x: Tensor, matrix: Tensor) -> Tensor:
    """Mix channels in groups of len(matrix). Each group takes half of its channels from each half of x."""
    half = len(matrix) // 2
    groups = x.unflatten(-1, (2, -1, half)).transpose(-3, -2).flatten(-2)
    return (groups @ matrix.T).unflatten(-1, (2, half)).transpose(-3, -2).flatten(-3)


class FlowMixing(TunedModule):
    def __init__(self, channels: int, group_size: int) -> None:
        super().__init__()
        self.log_scale = nn.Parameter(torch.zeros(channels))
        self.bias = nn.Parameter(torch.zeros(channels))
        self.matrix = nn.Parameter(torch.linalg.qr(torch.randn(group_size, group_size)).Q.contiguous())

    @torch.no_grad()
    def fit(self, positions: Tensor) -> None:
        """Data-dependent initialisation: give `positions` (count, channels) zero mean and unit variance."""
        self.log_scale.copy_(-0.5 * positions.var(0, correction=0).clamp(min=1e-2).log())
        self.bias.copy_(-positions.mean(0) * self.log_scale.exp())

    @in_fp32
    @tf32(False)  # a rounded product would not have this determinant
    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The mapped x (..., channels), and the log-determinant for one position."""
        if self.on_kernels:
            from stretto.ops.flow_mixing.kernels import KernelMixing

            return KernelMixing.apply(x, self.log_scale, self.bias, self.matrix)
        groups = len(self.bias) // len(self.matrix)
        log_determinant = self.log_scale.sum() + groups * self._matrix_log_determinant()
        if not self.tuned:
            return _mix(x * self.log_scale.exp() + self.bias, self.matrix), log_determinant
        weight = _mix(torch.diag(self.log_scale.exp()), self.matrix).T
        return dense(x, weight, _mix(self.bias, self.matrix)), log_determinant

    def _matrix_log_determinant(self) -> Tensor:
        if self.tuned and self.matrix.device.type != "cpu":
            return LogDeterminant.apply(self.matrix)
        return torch.linalg.slogdet(self.matrix).logabsdet

    @in_fp32
    def inverse(self, z: Tensor) -> Tensor:
        return (_mix(z, torch.linalg.inv(self.matrix)) - self.bias) * torch.exp(-self.log_scale)
