"""Mels to audio. Sequences are (batch, length, channels)."""

import torch
from torch import Tensor, nn

from stretto.audio.pqmf import Pqmf
from stretto.audio.settings import AudioSettings
from stretto.model import ExportGraph, Model, Output, Request
from stretto.models.mb_melgan.settings import MbMelGanSettings
from stretto.models.scaler import FeatureScaler
from stretto.ops.common.mixed_precision import lowered, no_autocast, tf32, widened
from stretto.ops.conv.module import SequenceConv, Upsample
from stretto.ops.dense.module import Dense
from stretto.ops.leaky_relu.module import Leaky, LeakyReflect
from stretto.ops.weight_norm.module import WeightsAtOnce, weight_norm
from stretto.text.symbols import Vocabulary

SLOPE = 0.2


def with_weight_norm(network: nn.Module) -> None:
    for layer in list(network.modules()):
        if isinstance(layer, nn.Linear | nn.Conv1d | nn.ConvTranspose1d):
            weight_norm(layer)


class ResidualLayer(nn.Module):
    def __init__(self, channels: int, kernel: int, dilation: int) -> None:
        super().__init__()
        self.pad = LeakyReflect(kernel // 2 * dilation, SLOPE)
        self.dilated = SequenceConv(channels, channels, kernel, dilation=dilation, padded=False)
        self.activation = Leaky(SLOPE)
        self.mix = Dense(channels, channels)
        self.shortcut = Dense(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.shortcut(x) + self.mix(self.activation.after(self.dilated, self.pad(x)))


class MbMelGan(Model):
    settings_type = MbMelGanSettings
    takes, gives = "mels", "samples"

    def __init__(self, settings: MbMelGanSettings, audio: AudioSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, audio, vocabulary)
        self.settings, self.hop = settings, audio.hop_length
        self.scaler = FeatureScaler(audio.mel_bands, settings)
        width, kernel, stack_kernel = settings.channels, settings.kernel, settings.stack_kernel
        layers = [LeakyReflect(kernel // 2, 1.0), SequenceConv(audio.mel_bands, width, kernel, padded=False)]
        self.layers = nn.Sequential(*layers)
        for factor in settings.upsampling:
            self.layers.append(Leaky(SLOPE)).append(Upsample(width, width // 2, factor))
            width //= 2
            self.layers.extend(
                ResidualLayer(width, stack_kernel, stack_kernel**n) for n in range(settings.stack_layers)
            )
        self.layers.append(LeakyReflect(kernel // 2, SLOPE))
        self.layers.append(SequenceConv(width, settings.sub_bands, kernel, padded=False))
        if settings.weight_norm:
            with_weight_norm(self.layers)
        self.pqmf = Pqmf(settings.sub_bands)
        self.weights_at_once = WeightsAtOnce()

    def forward(self, log_mels: Tensor) -> Tensor:
        """(batch, frames, mel bands) -> sub-bands (batch, bands, frames * hop / bands)."""
        *body, last = self.layers
        x = lowered(self.scaler(log_mels))
        with self.weights_at_once.of(body, biases_of=Dense):
            for layer in body:
                x = layer(x)
        with no_autocast(x), tf32(False):  # bf16 would leave the audio 8 bits, and TF32 11
            return torch.tanh(last(widened(x))).mT

    def waveform(self, log_mels: Tensor) -> Tensor:
        """(batch, frames, mel bands) -> (batch, frames * hop). The last frame repeats if too few can reflect."""
        frames = log_mels.shape[1]
        wanted = torch.arange(torch.sym_max(frames, self.settings.min_frames), device=log_mels.device)
        return self.pqmf.join(self(log_mels.index_select(1, wanted.clamp(max=frames - 1))))[:, : frames * self.hop]

    def synthesise(self, source: Tensor, request: Request) -> Output:
        return Output(samples=self.waveform(source[None])[0])

    def export_graph(self, log_mel_range: tuple[float, float]) -> ExportGraph:
        return _Graph(self, log_mel_range)


class _Graph(ExportGraph):
    def __init__(self, model: MbMelGan, bounds: tuple[float, float]) -> None:
        super().__init__()
        self.model, self.bounds = model, bounds
        self.example_length += model.settings.min_frames

    def forward(self, log_mel: Tensor) -> Tensor:
        return self.model.waveform(log_mel.clamp(*self.bounds))
