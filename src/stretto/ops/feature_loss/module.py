"""The loss on any path, with its reference."""

from collections.abc import Sequence

import torch
from torch import Tensor

from stretto.ops.common.mixed_precision import exact_dtype
from stretto.ops.common.tuned import TunedModule


class FeatureLoss(TunedModule):
    def forward(self, ours: Sequence[Tensor], theirs: Sequence[Tensor]) -> Tensor:
        """The mean over the pairs of their mean distance. Only `ours` get a gradient."""
        if self.on_kernels:
            from stretto.ops.feature_loss.kernels import KernelFeatureLoss

            return KernelFeatureLoss.apply(theirs, *ours)
        # Summed in fp32, without an fp32 copy of half-precision features.
        pairs = zip(ours, theirs, strict=True)
        return torch.stack([(made - real.detach()).abs().mean(dtype=exact_dtype(made)) for made, real in pairs]).mean()
