"""The weights, the reference, and the choice of path.

Sequences are (batch, positions, channels), and `real` is (batch, positions, 1), 1 or 0. `speaker` is a vector for each
clip (batch, 1, speaker size).
"""

import torch
from torch import Tensor, nn

from stretto.ops.common.mixed_precision import lowered, widened
from stretto.ops.common.tuned import TunedModule
from stretto.ops.conv.module import WinogradConv
from stretto.ops.coupling.options import CouplingOptions
from stretto.ops.dense.module import Dense
from stretto.ops.gate.module import Gate
from stretto.ops.weight_norm.module import weight_norm


class Coupling(TunedModule):
    """A WaveNet over the first half of the channels gives a shift and a log scale for the second."""

    def __init__(self, options: CouplingOptions) -> None:
        super().__init__()
        self.options, size, layers = options, options.size, options.layers
        self.start = weight_norm(Dense(options.channels // 2, size))
        self.convs = nn.ModuleList(
            weight_norm(WinogradConv(size, 2 * size, options.kernel, dilation=options.dilation**depth))
            for depth in range(layers)
        )
        self.gate = Gate(options.dropout)
        # Each gives a residual and a skip, but for the last, whose residual nothing would read.
        self.branches = nn.ModuleList(weight_norm(Dense(size, 2 * size)) for _ in range(layers - 1))
        self.last_skip = weight_norm(Dense(size, size))
        self.end = Dense(size, options.channels)
        self.speaker = Dense(options.speaker_size, layers * 2 * size) if options.speaker_size else None
        for layer in filter(None, (self.end, self.speaker)):  # it starts as the identity
            for parameter in layer.parameters():
                nn.init.zeros_(parameter)

    def _shift_and_log_scale(self, first_half: Tensor, real: Tensor, speaker: Tensor | None) -> tuple[Tensor, Tensor]:
        inner_real = lowered(real)
        offsets = None if self.speaker is None else self.speaker(speaker).chunk(len(self.convs), 2)

        def gated(x: Tensor, depth: int) -> Tensor:
            x = self.convs[depth](x)
            return self.gate(x if offsets is None else x + offsets[depth])

        x, skips = self.start(first_half) * inner_real, []
        for depth, branch in enumerate(self.branches):
            residual, skip = branch(gated(x, depth)).chunk(2, 2)
            x = torch.addcmul(x, residual, inner_real)
            skips.append(skip)
        shift, log_scale = widened(self.end(sum(skips, self.last_skip(gated(x, -1))))).chunk(2, 2)
        if self.options.sigmoid_scale:
            log_scale = torch.log(1e-6 + torch.sigmoid(log_scale + 2))
        return shift, log_scale * real

    def forward(self, x: Tensor, real: Tensor, speaker: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The mapped x, and the log-determinant summed over the batch."""
        if self.on_kernels:
            from stretto.ops.coupling.kernels.host import couple_on_kernels

            return couple_on_kernels(self, x, real, None if self.speaker is None else self.speaker(speaker))
        first, second = x.chunk(2, 2)
        shift, log_scale = self._shift_and_log_scale(first, real, speaker)
        return torch.cat([first, torch.addcmul(shift, second, log_scale.exp())], 2), log_scale.sum()

    def inverse(self, z: Tensor, real: Tensor, speaker: Tensor | None) -> Tensor:
        first, second = z.chunk(2, 2)
        shift, log_scale = self._shift_and_log_scale(first, real, speaker)
        return torch.cat([first, (second - shift) * torch.exp(-log_scale)], 2)
