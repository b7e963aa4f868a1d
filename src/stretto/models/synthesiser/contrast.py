"""Restoring the variance that regression averages out of the envelope (Toda and Tokuda, 2007).

Left out, formants are blunt and the voice sounds muffled.
"""

import torch
from torch import Tensor, nn

from stretto.audio.envelope import BANDS
from stretto.models.layers import cosine_transform
from stretto.ops.common.matmul import linear
from stretto.ops.common.mixed_precision import in_fp32

_MEMORY = 0.98  # of the earlier batches
_LARGEST_GAIN = 2.0


class Contrast(nn.Module):
    """Keeps the running mean square of each cepstral term of the scaled envelope, as predicted and as recorded."""

    transform: Tensor
    predicted: Tensor
    recorded: Tensor

    def __init__(self, speakers: int = 0) -> None:
        super().__init__()
        self.register_buffer("transform", cosine_transform(BANDS, BANDS), persistent=False)
        for name in ("predicted", "recorded"):
            self.register_buffer(name, torch.zeros((speakers, BANDS) if speakers else BANDS))

    @in_fp32
    @torch.no_grad()
    def learn(self, predicted: Tensor, recorded: Tensor, mask: Tensor, speakers: Tensor | None = None) -> None:
        """(batch, frames, bands), with a mask (batch, frames, 1)."""
        for running, envelope in ((self.predicted, predicted), (self.recorded, recorded)):
            squares = linear((envelope * mask).flatten(0, 1), self.transform.T).square_().view(envelope.shape)
            if speakers is None:
                running.lerp_(squares.sum((0, 1)) / mask.sum().clamp(min=1), 1 - _MEMORY)
                continue
            owns = (speakers == torch.arange(len(running), device=mask.device)[:, None]).to(mask.dtype)
            frames = owns @ mask.sum(1)  # (speakers, 1)
            running.lerp_(owns @ squares.sum(1) / frames.clamp(min=1), (1 - _MEMORY) * frames.clamp(max=1))

    def forward(self, envelope: Tensor, strength: float, speakers: Tensor | None = None) -> Tensor:
        """All the rows are one speaker's."""
        gains = ((self.recorded + 1e-8) / (self.predicted + 1e-8)).sqrt().clamp(1.0, _LARGEST_GAIN)
        gains = gains if speakers is None else gains[speakers][0]
        gains = torch.cat([torch.ones_like(gains[:1]), gains[1:]])  # the first term is the loudness
        return envelope @ ((self.transform * (1 + strength * (gains - 1))) @ self.transform.T)
