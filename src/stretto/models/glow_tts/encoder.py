"""The text side. Sequences are (batch, tokens, channels); `real` is (batch, tokens, 1), 1 or 0.

`speaker` is each clip's speaker as a vector (batch, 1, encoder size), or None in a voice with no names.
"""

import torch
from torch import Tensor, nn

from stretto.models.glow_tts.settings import GlowTtsSettings
from stretto.models.layers import zeroed
from stretto.ops.common.dropout import Dropout
from stretto.ops.common.mixed_precision import lowered, widened
from stretto.ops.conv.module import SequenceConv
from stretto.ops.dense.module import Dense
from stretto.ops.layer_norm.module import MaskedLayerNorm
from stretto.ops.relative_attention.module import RelativeAttention


class TransformerLayer(nn.Module):
    def __init__(self, settings: GlowTtsSettings) -> None:
        super().__init__()
        size, inner, kernel = settings.encoder_size, settings.feed_forward_size, settings.feed_forward_kernel
        self.attention = RelativeAttention(size, settings.heads, settings.relative_window, settings.encoder_dropout)
        self.widen, self.narrow = SequenceConv(size, inner, kernel), SequenceConv(inner, size, kernel)
        self.attention_norm, self.feed_forward_norm = (
            MaskedLayerNorm(size, "residual", settings.encoder_dropout) for _ in range(2)
        )
        self.dropout = Dropout(settings.encoder_dropout)

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        x = self.attention_norm(self.attention(x, real), real, x)
        inner = self.dropout(torch.relu(self.widen(x) * lowered(real)))
        return self.feed_forward_norm(self.narrow(inner), real, x)


class ConvPrenet(nn.Module):
    def __init__(self, size: int, dropout: float) -> None:
        super().__init__()
        self.convs = nn.ModuleList(SequenceConv(size, size, 5) for _ in range(3))
        self.norms = nn.ModuleList(MaskedLayerNorm(size, "relu after", dropout) for _ in range(3))
        self.output = zeroed(Dense(size, size))

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        residual = x
        for conv, norm in zip(self.convs, self.norms, strict=True):
            residual = norm(conv(residual), real)
        return (x + self.output(residual)) * real


class DurationPredictor(nn.Module):
    def __init__(self, inputs: int, size: int, dropout: float, has_speakers: bool) -> None:
        super().__init__()
        self.convs = nn.ModuleList([SequenceConv(inputs, size, 3), SequenceConv(size, size, 3)])
        self.norms = nn.ModuleList(MaskedLayerNorm(size, "relu before", dropout) for _ in range(2))
        self.output = Dense(size, 1)
        self.speaker = zeroed(SequenceConv(inputs, size, 3, bias=False)) if has_speakers else None

    def forward(self, x: Tensor, real: Tensor, speaker: Tensor | None) -> Tensor:
        """log(1 + frames) for each token, (batch, tokens)."""
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = conv(x)
            if self.speaker is not None and speaker is not None and conv is self.convs[0]:
                x = x + self.speaker(lowered(speaker * real))
            x = norm(x, real)
        return (self.output(x) * real).squeeze(2)


class TextEncoder(nn.Module):
    def __init__(self, settings: GlowTtsSettings, symbols: int, bands: int) -> None:
        super().__init__()
        size = settings.encoder_size
        self.embedding = nn.Embedding(symbols, size)
        nn.init.normal_(self.embedding.weight, std=size**-0.5)
        prenet = [ConvPrenet(size, settings.prenet_dropout)] if settings.encoder_prenet else []
        self.layers = nn.ModuleList([*prenet, *(TransformerLayer(settings) for _ in range(settings.encoder_layers))])
        self.mean = Dense(size, bands)
        self.log_deviation = None if settings.mean_only else zeroed(Dense(size, bands))
        self.durations = DurationPredictor(
            size, settings.duration_size, settings.duration_dropout, bool(settings.speakers)
        )

    def forward(
        self, tokens: Tensor, real: Tensor, speaker: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None, Tensor]:
        """Each token's mean and log deviation (batch, tokens, bands), and its log(1 + frames)."""
        x = self.embedding(tokens) * (self.embedding.embedding_dim**0.5 * real)
        for layer in self.layers:
            x = layer(x, real)
        x = lowered(x)
        log_deviation = None if self.log_deviation is None else widened(self.log_deviation(x))
        return widened(self.mean(x)), log_deviation, self.durations(x.detach(), real, speaker)
