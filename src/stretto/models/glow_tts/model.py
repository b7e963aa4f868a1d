import math
from typing import NamedTuple

import torch
from torch import Tensor

from stretto.audio.settings import AudioSettings
from stretto.models.base import AcousticModel, Spoken
from stretto.models.glow_tts.encoder import TextEncoder
from stretto.models.glow_tts.flat_start import SymbolMeans
from stretto.models.glow_tts.flow import Flow
from stretto.models.glow_tts.settings import GlowTtsSettings
from stretto.models.glow_tts.synthesis import draw_latents, token_ends
from stretto.ops.alignment_search.module import AlignmentSearch
from stretto.ops.common.mixed_precision import in_fp32, tf32
from stretto.ops.common.ragged import length_mask


class Fit(NamedTuple):
    """How well a batch fits."""

    negative_log_likelihood: Tensor  # a mean over real frames and bands
    log_durations: Tensor  # (batch, tokens): the predicted log(1 + frames); zero at padding
    durations: Tensor  # (batch, tokens): frames, by alignment search


@in_fp32
def _log_likelihoods(latents: Tensor, mean: Tensor, log_deviation: Tensor | None) -> Tensor:
    """(batch, frames, tokens), up to terms that are the same for every token of a frame."""
    if log_deviation is None:
        return latents @ mean.mT - 0.5 * mean.square().sum(2)[:, None]
    precision = torch.exp(-2 * log_deviation)
    per_token = (0.5 * mean.square() * precision + log_deviation).sum(2)[:, None]
    return latents @ (mean * precision).mT - 0.5 * latents.square() @ precision.mT - per_token


class GlowTts(AcousticModel):
    settings_type = GlowTtsSettings

    def __init__(self, settings: GlowTtsSettings, audio: AudioSettings, symbols: int) -> None:
        super().__init__(settings, audio, symbols)
        self.settings = settings
        self.encoder = TextEncoder(settings, symbols, audio.mel_bands)
        self.flow = Flow(settings, audio.mel_bands)
        self.symbol_means = SymbolMeans(symbols, audio.mel_bands)
        self.search = AlignmentSearch()

    def whole_positions(self, mels: Tensor, frame_counts: Tensor) -> tuple[Tensor, Tensor]:
        """Scaled mels and their counts, without the last frames that do not fill a position of the flow."""
        squeeze = self.settings.squeeze
        return self.scaler(mels[:, : mels.shape[1] // squeeze * squeeze]), frame_counts // squeeze * squeeze

    def forward(
        self, tokens: Tensor, token_counts: Tensor, mels: Tensor, frame_counts: Tensor, flat_start: bool
    ) -> Fit:
        """With `flat_start`, the alignment comes from the symbols' means instead of the model's own likelihood."""
        mels, frame_counts = self.whole_positions(mels, frame_counts)
        bands, mask = mels.shape[2], length_mask(frame_counts, mels.shape[1])
        real_tokens = length_mask(token_counts, tokens.shape[1])[..., None].to(mels.dtype)
        mean, log_deviation, log_durations = self.encoder(tokens, real_tokens)
        latents, log_determinant = self.flow(mels, mask)
        with torch.no_grad(), tf32(False):
            if flat_start:
                scores = self.symbol_means.scores(tokens, token_counts, mels, frame_counts)
            else:
                scores = _log_likelihoods(latents, mean, log_deviation)
            path = self.search(scores, frame_counts, token_counts)
            if flat_start and self.training:
                self.symbol_means.learn(tokens.gather(1, path), mels, mask)
            durations = torch.zeros_like(log_durations).scatter_add_(1, path, mask.to(mels.dtype))

        chosen = path[..., None].expand(-1, -1, bands)
        error = latents - mean.gather(1, chosen)
        if log_deviation is None:
            cost = 0.5 * error.square()
        else:
            spread = log_deviation.gather(1, chosen)
            cost = 0.5 * (error * torch.exp(-spread)).square() + spread
        nats = ((cost.sum(2) * mask).sum() - log_determinant) / (frame_counts.sum() * bands)
        return Fit(nats + 0.5 * math.log(2 * math.pi), log_durations, durations)

    def speak(self, tokens: Tensor, trained_steps: int) -> Spoken:
        settings = self.settings
        mean, log_deviation, log_durations = self.encoder(tokens[None], self.scaler.mean.new_ones(1, len(tokens), 1))
        ends = token_ends(log_durations[0], settings.speed, settings)
        latents = draw_latents(mean, log_deviation, ends, settings.noise)
        return Spoken(
            self.scaler.restore(self.flow.inverse(latents, torch.ones_like(latents[..., 0], dtype=torch.bool))[0])
        )
