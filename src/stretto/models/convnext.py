"""ConvNeXt blocks (Liu et al., 2022) over sequences (batch, length, channels)."""

from torch import Tensor, nn
from torch.nn import functional as F

from stretto.ops.common.dropout import Dropout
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
        mixed = self.norm(self.conv(x if mask is None else x * mask))
        return x + self.narrow(F.silu(self.widen(self.dropout(mixed))))


class ConvNeXt(nn.Module):
    def __init__(self, size: int, layers: int, kernel: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(size, kernel, dropout) for _ in range(layers))
        self.norm = nn.LayerNorm(size)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """`mask` (batch, length, 1) keeps padding from reaching real positions. The output at padding means nothing."""
        for block in self.blocks:
            x = block(x, mask)
        return self.norm(x)
