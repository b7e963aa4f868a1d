"""The gate, with its reference. Its kernels are part of the coupling layer's."""

import torch
from torch import Tensor

from stretto.ops.common.dropout import apply_keep, draw_keep
from stretto.ops.common.tuned import TunedModule
from stretto.ops.gate.fused import FusedGate


class Gate(TunedModule):
    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout

    def forward(self, x: Tensor) -> Tensor:
        """(..., 2 * channels) -> (..., channels)."""
        keep = draw_keep(x.shape, self.dropout if self.training else 0.0, x.device)
        if self.tuned:
            return FusedGate.apply(x, keep, self.dropout)
        value, gate = apply_keep(x, keep, self.dropout).chunk(2, -1)
        return torch.tanh(value) * torch.sigmoid(gate)
