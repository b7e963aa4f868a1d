"""Tacotron's convolution bank, highway layers and bidirectional GRU.

As in Coqui TTS, whose weights this must be able to carry, no max pooling follows the bank.
"""

import torch
from torch import Tensor, nn

from stretto.ops.common.mixed_precision import lowered
from stretto.ops.common.ragged import length_mask
from stretto.ops.conv.module import SequenceConv
from stretto.ops.dense.module import Dense
from stretto.ops.norm_block.module import NormBlock
from stretto.ops.rnn.module import Bidirectional

_NORM_EPSILON = 1e-3


class Highway(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.value, self.gate = Dense(size, size), Dense(size, size)
        nn.init.zeros_(self.value.bias)
        nn.init.constant_(self.gate.bias, -1)

    def forward(self, x: Tensor) -> Tensor:
        return torch.lerp(x, torch.relu(self.value(x)), torch.sigmoid(self.gate(x)))


class Cbhg(nn.Module):
    def __init__(self, inputs: int, size: int, bank: int, projection: int, highways: int) -> None:
        super().__init__()
        self.bank = nn.ModuleList(SequenceConv(inputs, size, kernel, bias=False) for kernel in range(1, bank + 1))
        self.narrow = SequenceConv(bank * size, projection, 3, bias=False)
        self.restore = SequenceConv(projection, inputs, 3, bias=False)
        self.bank_norms = nn.ModuleList(NormBlock(size, "relu", 0.0, _NORM_EPSILON) for _ in range(bank))
        self.narrow_norm = NormBlock(projection, "relu", 0.0, _NORM_EPSILON)
        self.restore_norm = NormBlock(inputs, "none", 0.0, _NORM_EPSILON)
        resize = [Dense(inputs, size, bias=False)] if inputs != size else []
        self.highways = nn.Sequential(*resize, *(Highway(size) for _ in range(highways)))
        self.gru = Bidirectional("gru", size, size)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        """(batch, length, inputs) -> (batch, length, 2 * size). Both are zero at padding."""
        x, mask = lowered(x), length_mask(lengths, x.shape[1])
        y = torch.cat([norm(conv(x), mask) for conv, norm in zip(self.bank, self.bank_norms, strict=True)], 2)
        y = self.restore_norm(self.restore(self.narrow_norm(self.narrow(y), mask)), mask)
        return self.gru(self.highways(x + y), lengths)
