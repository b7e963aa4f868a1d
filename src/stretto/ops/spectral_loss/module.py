"""The loss over several resolutions, on any path."""

from collections.abc import Sequence

import torch
from torch import Tensor

from stretto.ops.common.mixed_precision import in_fp32
from stretto.ops.common.tuned import TunedModule
from stretto.ops.spectral_loss.fused import loss_fused
from stretto.ops.spectral_loss.reference import Resolution, loss_reference


class SpectralLoss(TunedModule):
    def __init__(self, resolutions: Sequence[Resolution]) -> None:
        super().__init__()
        self.resolutions = resolutions

    def _distances(self, fake: Tensor, targets: Tensor, weights: Sequence[float]) -> tuple[Tensor, Tensor]:
        if self.tuned:
            return loss_fused(fake, targets, weights, self.resolutions, self.kernels)
        means = [torch.stack([loss_reference(fake, real, r) for r in self.resolutions]).mean() for real in targets]
        total = torch.stack([weight * mean for weight, mean in zip(weights, means, strict=True)]).sum()
        return total, torch.stack(means).detach()

    @in_fp32
    def forward(self, fake: Tensor, real: Tensor, redrawn: Tensor | None = None) -> Tensor:
        """All are (rows, samples), and only `fake` gets a gradient. Half its distance to `redrawn` is taken off."""
        if redrawn is None:
            return self._distances(fake, real.detach()[None], (1,))[0]
        # The redraw's half of the gradient equals the first draw's on average, so that one counts twice instead.
        total, distances = self._distances(fake, torch.stack([real, redrawn]).detach(), (1, -1))
        return total + 0.5 * distances[1]
