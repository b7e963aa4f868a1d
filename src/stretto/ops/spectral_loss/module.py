"""The loss over several resolutions, on any path."""

from collections.abc import Sequence
from functools import partial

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

    @in_fp32
    def forward(self, fake: Tensor, real: Tensor) -> Tensor:
        """Both are (rows, samples). Only `fake` gets a gradient."""
        loss = partial(loss_fused, kernels=self.kernels) if self.tuned else loss_reference
        return torch.stack([loss(fake, real.detach(), resolution) for resolution in self.resolutions]).mean()
