"""Which token each frame belongs to, found afresh at every step.

At first each symbol has one running mean of its cepstra, which cannot memorise a wrong alignment. Later the encoder's
own means take over, which know a token's neighbours.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stretto.models.layers import cosine_transform, diagonal_distance
from stretto.models.speakers import of_speakers
from stretto.ops.alignment_search.module import AlignmentSearch
from stretto.ops.common.mixed_precision import in_fp32, tf32

_TERMS = 16
SIZE = 2 * _TERMS  # with their slopes
_MEMORY = 0.95  # of the earlier batches
_SHRINKAGE_FRAMES = 5.0  # pulls a rare symbol to the corpus's mean
_DIAGONAL_COST = 100.0  # in nats, for a frame that is the whole text away from the diagonal
_QUIET_SHARE = 0.03


class Aligner(nn.Module):
    transform: Tensor
    mean: Tensor
    deviation: Tensor
    silence: Tensor
    sums: Tensor
    frames: Tensor
    variance: Tensor

    def __init__(self, symbols: int, mel_bands: int, speakers: int) -> None:
        super().__init__()
        self.search = AlignmentSearch()
        self.register_buffer("transform", cosine_transform(mel_bands, _TERMS), persistent=False)
        for name, start in {"mean": 0.0, "deviation": 1.0, "silence": 0.0}.items():
            self.register_buffer(name, torch.full((speakers, SIZE) if speakers else (SIZE,), start))
        self.register_buffer("variance", torch.ones(SIZE))
        self.register_buffer("sums", torch.zeros(symbols, SIZE))
        self.register_buffer("frames", torch.zeros(symbols, 1))

    def _unscaled(self, mels: Tensor, mask: Tensor) -> Tensor:
        terms = mels @ self.transform
        changes = terms.diff(dim=1) * mask[:, 1:]
        slopes = F.pad(changes, (0, 0, 1, 0)) + F.pad(changes, (0, 0, 0, 1))
        return torch.cat([terms, slopes], 2)

    @in_fp32
    def cepstra(self, mels: Tensor, mask: Tensor, speakers: Tensor | None) -> Tensor:
        """(batch, frames, SIZE), standardised for each speaker. `mask` is (batch, frames, 1)."""
        mean, deviation = (of_speakers(each, speakers, 3) for each in (self.mean, self.deviation))
        return (self._unscaled(mels, mask) - mean) / deviation * mask

    def fit(self, mels: Tensor, speaker: int = 0) -> None:
        """(frames, mel bands)."""
        frames = self._unscaled(mels[None], torch.ones_like(mels[None, :, :1]))[0]
        mean, deviation, silence = (each.view(-1, SIZE)[speaker] for each in (self.mean, self.deviation, self.silence))
        mean.copy_(frames.mean(0))
        deviation.copy_(frames.std(0, correction=0).clamp(min=0.01))
        quiet = frames[:, 0].argsort()[: math.ceil(_QUIET_SHARE * len(frames))]
        silence.copy_((frames[quiet].mean(0) - mean) / deviation)

    def symbol_means(self, tokens: Tensor) -> Tensor:
        return (self.sums / (self.frames + _SHRINKAGE_FRAMES))[tokens]

    @in_fp32
    @torch.no_grad()
    def forward(
        self,
        cepstra: Tensor,
        means: Tensor,
        may_pause: Tensor,
        frame_counts: Tensor,
        token_counts: Tensor,
        speakers: Tensor | None,
    ) -> Tensor:
        """Each frame's token (batch, frames), given the tokens' means and whether silence may stand for each."""
        with tf32(False):
            weighted = cepstra / self.variance
            scores = weighted @ means.mT - 0.5 * (means.square() / self.variance).sum(2)[:, None]
            silence = of_speakers(self.silence, speakers, 3)
            silent = (weighted * silence).sum(2) - 0.5 * (silence.square() / self.variance).sum(-1)
        # Readers also pause where the text has only a space.
        scores = torch.where(may_pause[:, None], torch.maximum(scores, silent[..., None]), scores)
        distance = diagonal_distance(frame_counts, cepstra.shape[1], token_counts, means.shape[1])
        return self.search(scores - _DIAGONAL_COST * distance.square(), frame_counts, token_counts)

    @in_fp32
    @torch.no_grad()
    def learn(self, cepstra: Tensor, symbols: Tensor, errors: Tensor, mask: Tensor) -> None:
        """For each frame: the symbol that it was aligned to, and its distance from the mean that it was aligned by."""
        owned = ((symbols[..., None] == torch.arange(len(self.sums), device=symbols.device)) * mask).flatten(0, 1)
        self.sums.mul_(_MEMORY).addmm_(owned.T, cepstra.flatten(0, 1))
        self.frames.mul_(_MEMORY).add_(owned.sum(0)[:, None])
        self.variance.lerp_(((errors.square() * mask).sum((0, 1)) / mask.sum()).clamp(min=0.02), 1 - _MEMORY)
