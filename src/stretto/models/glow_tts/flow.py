"""The invertible decoder. Sequences are (batch, positions, channels); `real` is (batch, positions, 1), 1 or 0.

Values at padding mean nothing. They are masked wherever they could reach a real position or a sum. `speaker` is each
clip's speaker as a vector (batch, 1, encoder size), or None in a voice with no names.
"""

import torch
from torch import Tensor, nn

from stretto.models.glow_tts.settings import GlowTtsSettings
from stretto.models.layers import zeroed
from stretto.ops.common.mixed_precision import lowered, widened
from stretto.ops.conv.module import WinogradConv
from stretto.ops.dense.module import Dense
from stretto.ops.flow_mixing.module import FlowMixing
from stretto.ops.gate.module import Gate
from stretto.ops.weight_norm.module import weight_norm


class Coupling(nn.Module):
    """A WaveNet over the first half of the channels gives a shift and a log scale for the second."""

    def __init__(self, settings: GlowTtsSettings, channels: int) -> None:
        super().__init__()
        size, layers = settings.flow_size, settings.flow_layers
        self.sigmoid_scale = settings.sigmoid_scale
        self.start = weight_norm(Dense(channels // 2, size))
        self.convs = nn.ModuleList(
            weight_norm(WinogradConv(size, 2 * size, settings.flow_kernel, dilation=settings.flow_dilation**depth))
            for depth in range(layers)
        )
        self.gate = Gate(settings.flow_dropout)
        # Each gives a residual and a skip, but for the last, whose residual nothing would read.
        self.branches = nn.ModuleList(weight_norm(Dense(size, 2 * size)) for _ in range(layers - 1))
        self.last_skip = weight_norm(Dense(size, size))
        self.end = zeroed(Dense(size, channels))
        self.speaker = zeroed(Dense(settings.encoder_size, layers * 2 * size)) if settings.speakers else None

    def forward(self, first_half: Tensor, real: Tensor, speaker: Tensor | None) -> tuple[Tensor, Tensor]:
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
        if self.sigmoid_scale:
            log_scale = torch.log(1e-6 + torch.sigmoid(log_scale + 2))
        return shift, log_scale * real


class FlowBlock(nn.Module):
    def __init__(self, settings: GlowTtsSettings, channels: int) -> None:
        super().__init__()
        self.mixing = FlowMixing(channels, settings.mixing_group)
        self.coupling = Coupling(settings, channels)

    def forward(self, x: Tensor, real: Tensor, speaker: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The mapped x, and the log-determinant summed over the batch."""
        x, per_position = self.mixing(x)
        first, second = x.chunk(2, 2)
        shift, log_scale = self.coupling(first, real, speaker)
        x = torch.cat([first, torch.addcmul(shift, second, log_scale.exp())], 2)
        return x, per_position * real.sum() + log_scale.sum()

    def inverse(self, z: Tensor, real: Tensor, speaker: Tensor | None = None) -> Tensor:
        first, second = z.chunk(2, 2)
        shift, log_scale = self.coupling(first, real, speaker)
        return self.mixing.inverse(torch.cat([first, (second - shift) * torch.exp(-log_scale)], 2))


class Flow(nn.Module):
    """Maps mels (batch, frames, bands) to latents of the same shape. Frames come in whole multiples of `squeeze`."""

    def __init__(self, settings: GlowTtsSettings, bands: int) -> None:
        super().__init__()
        self.squeeze = settings.squeeze
        self.blocks = nn.ModuleList(FlowBlock(settings, bands * self.squeeze) for _ in range(settings.flow_blocks))

    def _squeezed(self, x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        real = mask[:, :: self.squeeze, None].to(x.dtype)
        return x.unflatten(1, (-1, self.squeeze)).flatten(2) * real, real

    def forward(self, mels: Tensor, mask: Tensor, speaker: Tensor | None = None) -> tuple[Tensor, Tensor]:
        x, real = self._squeezed(mels, mask)
        total = x.new_zeros(())
        for block in self.blocks:
            x, log_determinant = block(x, real, speaker)
            total = total + log_determinant
        return x.view(mels.shape), total

    def inverse(self, latents: Tensor, mask: Tensor, speaker: Tensor | None = None) -> Tensor:
        z, real = self._squeezed(latents, mask)
        for block in list(self.blocks)[::-1]:
            assert isinstance(block, FlowBlock)
            z = block.inverse(z, real, speaker)
        return z.reshape(latents.shape)

    @torch.no_grad()
    def fit(self, mels: Tensor, mask: Tensor, speaker: Tensor | None = None) -> None:
        """Data-dependent initialisation, block by block."""
        x, real = self._squeezed(mels, mask)
        for block in self.blocks:
            assert isinstance(block, FlowBlock)
            block.mixing.fit(x[real.squeeze(2) > 0])
            x, _ = block(x, real, speaker)
