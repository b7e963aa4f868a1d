"""Alignment for the first steps, by one mean spectrum for each symbol.

An untrained encoder sees enough context to explain any alignment, so a wrong one can stick. A table of symbol means
cannot memorise sentences: it starts from the diagonal and finds the sounds within an epoch or two.
"""

import torch
from torch import Tensor, nn

from stretto.models.layers import diagonal_distance
from stretto.ops.common.mixed_precision import in_fp32

_MEMORY = 0.9  # of the earlier batches
_SHRINKAGE_FRAMES = 5.0  # pulls a rare symbol to the corpus's mean
# In nats, for a frame that is the whole text away from the diagonal; a tenth of the text away costs 2.
_DIAGONAL_COST = 200.0


class SymbolMeans(nn.Module):
    sums: Tensor
    frames: Tensor

    def __init__(self, symbols: int, bands: int) -> None:
        super().__init__()
        self.register_buffer("sums", torch.zeros(symbols, bands))
        self.register_buffer("frames", torch.zeros(symbols, 1))

    @in_fp32
    def scores(self, tokens: Tensor, token_counts: Tensor, mels: Tensor, frame_counts: Tensor) -> Tensor:
        """(batch, frames, tokens): log likelihoods, less a cost for straying from the diagonal."""
        means = (self.sums / (self.frames + _SHRINKAGE_FRAMES))[tokens]
        distance = diagonal_distance(frame_counts, mels.shape[1], token_counts, tokens.shape[1])
        return mels @ means.mT - 0.5 * means.square().sum(2)[:, None] - _DIAGONAL_COST * distance.square()

    @in_fp32
    def learn(self, symbols: Tensor, mels: Tensor, mask: Tensor) -> None:
        """`symbols` (batch, frames) is the symbol that each frame was aligned to."""
        every_symbol = torch.arange(len(self.sums), device=symbols.device)
        owned = ((symbols[..., None] == every_symbol) & mask[..., None]).flatten(0, 1).to(mels.dtype)
        self.sums.mul_(_MEMORY).addmm_(owned.T, mels.flatten(0, 1))
        self.frames.mul_(_MEMORY).add_(owned.sum(0)[:, None])
