"""The invertible decoder. Sequences are (batch, positions, channels); `real` is (batch, positions, 1), 1 or 0.

Values at padding mean nothing. They are masked wherever they could reach a real position or a sum. `speaker` is each
clip's speaker as a vector (batch, 1, encoder size), or None in a voice with no names.
"""

import torch
from torch import Tensor, nn

from stretto.models.glow_tts.settings import GlowTtsSettings
from stretto.ops.coupling.module import Coupling
from stretto.ops.coupling.options import CouplingOptions
from stretto.ops.flow_mixing.module import FlowMixing
from stretto.ops.weight_norm.module import WeightsAtOnce


class FlowBlock(nn.Module):
    def __init__(self, settings: GlowTtsSettings, channels: int) -> None:
        super().__init__()
        self.mixing = FlowMixing(channels, settings.mixing_group)
        options = CouplingOptions(
            channels=channels,
            size=settings.flow_size,
            layers=settings.flow_layers,
            kernel=settings.flow_kernel,
            dilation=settings.flow_dilation,
            dropout=settings.flow_dropout,
            sigmoid_scale=settings.sigmoid_scale,
            speaker_size=settings.encoder_size if settings.speakers else 0,
        )
        self.coupling = Coupling(options)

    def forward(self, x: Tensor, real: Tensor, speaker: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """The mapped x, the mixing's log-determinant for one position, and the coupling's for the whole batch."""
        x, per_position = self.mixing(x)
        x, coupled = self.coupling(x, real, speaker)
        return x, per_position, coupled

    def inverse(self, z: Tensor, real: Tensor, speaker: Tensor | None = None) -> Tensor:
        return self.mixing.inverse(self.coupling.inverse(z, real, speaker))


class Flow(nn.Module):
    """Maps mels (batch, frames, bands) to latents of the same shape. Frames come in whole multiples of `squeeze`."""

    def __init__(self, settings: GlowTtsSettings, bands: int) -> None:
        super().__init__()
        self.squeeze = settings.squeeze
        self.weights_at_once = WeightsAtOnce()
        self.blocks = nn.ModuleList(FlowBlock(settings, bands * self.squeeze) for _ in range(settings.flow_blocks))

    def _squeezed(self, x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        real = mask[:, :: self.squeeze, None].to(x.dtype)
        return x.unflatten(1, (-1, self.squeeze)).flatten(2) * real, real

    def forward(self, mels: Tensor, mask: Tensor, speaker: Tensor | None = None) -> tuple[Tensor, Tensor]:
        x, real = self._squeezed(mels, mask)
        terms: list[Tensor] = []
        with self.weights_at_once.of(self.blocks):
            for block in self.blocks:
                x, *log_determinants = block(x, real, speaker)
                terms += log_determinants
        per_position, coupled = torch.stack(terms).view(-1, 2).sum(0)
        return x.view(mels.shape), per_position * real.sum() + coupled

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
            x, *_ = block(x, real, speaker)
