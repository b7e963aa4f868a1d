"""The stack on any path. Its reference is the blocks' own forward pass."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stretto.ops.common.dropout import Dropout
from stretto.ops.common.mixed_precision import widened
from stretto.ops.common.tuned import TunedModule
from stretto.ops.convnext.fused import blocks_fused
from stretto.ops.dense.module import Dense
from stretto.ops.depthwise_conv.module import DepthwiseConv

_EXPANSION = 2


class Block(nn.Module):
    def __init__(self, size: int, kernel: int, dropout: float) -> None:
        super().__init__()
        self.conv, self.norm = DepthwiseConv(size, kernel), nn.LayerNorm(size)
        self.widen, self.narrow = Dense(size, _EXPANSION * size), Dense(_EXPANSION * size, size)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        x = x if mask is None else x * mask
        return x + self.narrow(F.silu(self.widen(self.dropout(self.norm(self.conv(x))))))


class ConvNeXt(TunedModule):
    def __init__(self, size: int, layers: int, kernel: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(size, kernel, dropout) for _ in range(layers))
        self.norm, self._dropout = nn.LayerNorm(size), dropout

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """`mask` (batch, length, 1) keeps padding from reaching real positions. The output at padding means nothing."""
        x = widened(x)  # the sum of the blocks stays in fp32
        if self.tuned and not self.kernels and x.is_cpu and torch.is_grad_enabled():
            rate = self._dropout if self.training else 0.0
            return self.norm(blocks_fused(x, mask, list(self.blocks.parameters()), rate, self.norm.eps))
        for block in self.blocks:
            x = block(x, mask)
        return self.norm(x)
