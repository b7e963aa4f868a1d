import math
from typing import ClassVar, NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stretto.audio.settings import AudioSettings
from stretto.model import ExportGraph, Model, Output, Request
from stretto.models.glow_tts.encoder import TextEncoder
from stretto.models.glow_tts.flat_start import SymbolMeans
from stretto.models.glow_tts.flow import Flow
from stretto.models.glow_tts.settings import GlowTtsSettings
from stretto.models.glow_tts.synthesis import draw_latents, token_ends
from stretto.models.scaler import FeatureScaler
from stretto.ops.alignment_search.module import AlignmentSearch
from stretto.ops.common.mixed_precision import in_fp32, tf32
from stretto.ops.common.ragged import length_mask
from stretto.ops.flow_mixing.module import FlowMixing
from stretto.ops.weight_norm.module import WeightsAtOnce
from stretto.text.symbols import Vocabulary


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


class GlowTts(Model):
    settings_type = GlowTtsSettings
    takes, gives, controls = "text", "mels", ("speed", "noise")
    rows: ClassVar = {
        "symbols": ("encoder.embedding.weight", "symbol_means.sums", "symbol_means.frames"),
        "speakers": ("speakers.weight",),
    }

    def __init__(self, settings: GlowTtsSettings, audio: AudioSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, audio, vocabulary)
        self.settings, symbols = settings, len(vocabulary.symbols)
        self.scaler = FeatureScaler(audio.mel_bands, settings)
        self.encoder = TextEncoder(settings, symbols, audio.mel_bands)
        self.flow = Flow(settings, audio.mel_bands)
        self.symbol_means = SymbolMeans(symbols, audio.mel_bands)
        self.search = AlignmentSearch()
        self.weights_at_once = WeightsAtOnce()
        self.speakers = nn.Embedding(len(settings.speakers), settings.encoder_size) if settings.speakers else None
        if self.speakers is not None:
            nn.init.uniform_(self.speakers.weight, -0.1, 0.1)

    def speaker(self, speakers: Tensor | None) -> Tensor | None:
        """Ids (batch,) as unit vectors (batch, 1, encoder size)."""
        return None if self.speakers is None else F.normalize(self.speakers(speakers), dim=1)[:, None]

    def whole_positions(self, mels: Tensor, frame_counts: Tensor) -> tuple[Tensor, Tensor]:
        """Scaled mels and their counts, without the last frames that do not fill a position of the flow."""
        squeeze = self.settings.squeeze
        return self.scaler(mels[:, : mels.shape[1] // squeeze * squeeze]), frame_counts // squeeze * squeeze

    def forward(
        self,
        tokens: Tensor,
        token_counts: Tensor,
        mels: Tensor,
        frame_counts: Tensor,
        flat_start: bool,
        speakers: Tensor | None = None,
    ) -> Fit:
        """With `flat_start`, the alignment comes from the symbols' means instead of the model's own likelihood."""
        mels, frame_counts = self.whole_positions(mels, frame_counts)
        bands, mask = mels.shape[2], length_mask(frame_counts, mels.shape[1])
        real_tokens = length_mask(token_counts, tokens.shape[1])[..., None].to(mels.dtype)
        speaker = self.speaker(speakers)
        with self.weights_at_once.of([self.encoder], biases_of=nn.Module):
            mean, log_deviation, log_durations = self.encoder(tokens, real_tokens, speaker)
        latents, log_determinant = self.flow(mels, mask, speaker)
        with torch.no_grad(), tf32(False):
            if (
                flat_start and speaker is not None
            ):  # less its mean, a clip's spectrum says more of what is said than who says it
                mels = mels - (mels * mask[..., None]).sum(1, keepdim=True) / frame_counts[:, None, None]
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

    def encode(self, tokens: Tensor, speakers: Tensor | None) -> tuple[Tensor, Tensor | None, Tensor]:
        """One sentence (1, tokens), with no padding."""
        return self.encoder(
            tokens, torch.ones_like(tokens, dtype=self.scaler.mean.dtype)[..., None], self.speaker(speakers)
        )

    def decode(self, latents: Tensor, speakers: Tensor | None) -> Tensor:
        mask = torch.ones_like(latents[..., 0], dtype=torch.bool)
        return self.scaler.restore(self.flow.inverse(latents, mask, self.speaker(speakers)))

    def synthesise(self, source: Tensor, request: Request) -> Output:
        mean, log_deviation, log_durations = self.encode(source[None], request.speakers)
        speed, noise = (request.control(name, self.settings) for name in self.controls)
        ends = token_ends(log_durations[0], speed, self.settings)
        latents = draw_latents(mean, log_deviation, ends, noise, generator=request.generator)
        return Output(self.decode(latents, request.speakers)[0])

    def teacher_forced(self, tokens: Tensor, recorded: Tensor, request: Request) -> Tensor:
        """It speaks as usual, but with the durations that alignment search finds in the recording."""
        token_count, frame_count = torch.tensor([len(tokens)]), torch.tensor([len(recorded)])
        fit = self(tokens[None], token_count, recorded[None], frame_count, False, request.speakers)
        mean, log_deviation, _ = self.encode(tokens[None], request.speakers)
        latents = draw_latents(mean, log_deviation, fit.durations[0].long().cumsum(0), self.settings.noise)
        made = self.decode(latents, request.speakers)[0]
        return torch.cat([made, recorded[len(made) :]])  # the last frames may not fill a position of the flow

    def export_graph(self, log_mel_range: tuple[float, float]) -> ExportGraph:
        return GlowTtsGraph(self, log_mel_range)


class _Unmixing(nn.Module):
    """A mixing's inverse as one stored affine map, since ONNX cannot invert a matrix."""

    weight: Tensor
    bias: Tensor

    @torch.no_grad()
    def __init__(self, mixing: FlowMixing) -> None:
        super().__init__()
        basis = torch.eye(len(mixing.bias), dtype=torch.float64)
        bias = mixing.double().inverse(torch.zeros_like(basis[0]))
        self.register_buffer("weight", (mixing.inverse(basis) - bias).float())
        self.register_buffer("bias", bias.float())

    def inverse(self, z: Tensor) -> Tensor:
        return z @ self.weight + self.bias


class GlowTtsGraph(ExportGraph):
    def __init__(self, model: GlowTts, bounds: tuple[float, float]) -> None:
        super().__init__()
        self.model, self.bounds = model, bounds
        for module in list(model.modules()):
            if isinstance(mixing := getattr(module, "mixing", None), FlowMixing):
                module.mixing = _Unmixing(mixing)

    def forward(self, tokens: Tensor, speed: Tensor, noise: Tensor, speakers: Tensor | None = None) -> Tensor:
        model, squeeze = self.model, self.model.settings.squeeze
        mean, log_deviation, log_durations = model.encode(tokens, speakers)
        ends = token_ends(log_durations[0], speed, model.settings)
        # The tracer cannot see this length, and must be told that it is whole positions of the flow.
        positions = cast(int, (ends[-1] // squeeze).item())
        torch._check(positions >= 1)
        latents = draw_latents(mean, log_deviation, ends, noise, positions * squeeze)
        return model.decode(latents, speakers).clamp(*self.bounds)
