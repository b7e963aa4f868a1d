"""Glow-TTS and MB-MelGAN in a form that PyTorch's ONNX exporter can follow for every length."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from stretto.models.base import Model
from stretto.models.glow_tts.model import GlowTts
from stretto.models.glow_tts.synthesis import draw_latents, token_ends
from stretto.models.mb_melgan.model import MbMelGan
from stretto.ops.common.tuned import set_tuned
from stretto.ops.flow_mixing.module import FlowMixing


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


def _make_plain(model: Model) -> None:
    set_tuned(model, False)
    for module in list(model.modules()):
        if parametrize.is_parametrized(module, "weight"):
            parametrize.remove_parametrizations(module, "weight")
        if isinstance(mixing := getattr(module, "mixing", None), FlowMixing):
            module.mixing = _Unmixing(mixing)


class AcousticGraph(nn.Module):
    """It takes the model over, and leaves it fit only for this."""

    def __init__(self, model: GlowTts, bounds: tuple[float, float]) -> None:
        super().__init__()
        _make_plain(model)
        self.model, self.bounds = model, bounds

    def forward(self, tokens: Tensor, speed: Tensor, noise: Tensor) -> Tensor:
        """(1, tokens) -> log mels (1, frames, mel bands)."""
        model, squeeze = self.model, self.model.settings.squeeze
        mean, log_deviation, log_durations = model.encoder(
            tokens, torch.ones_like(tokens, dtype=torch.float32)[..., None]
        )
        ends = token_ends(log_durations[0], speed, model.settings)
        # The tracer cannot see this length, and must be told that it is whole positions of the flow.
        positions = cast(int, (ends[-1] // squeeze).item())
        torch._check(positions >= 1)
        latents = draw_latents(mean, log_deviation, ends, noise, positions * squeeze)
        mels = model.flow.inverse(latents, torch.ones_like(latents[..., 0], dtype=torch.bool))
        return model.scaler.restore(mels).clamp(*self.bounds)


class VocoderGraph(nn.Module):
    """It takes the model over, and leaves it fit only for this."""

    def __init__(self, model: MbMelGan, bounds: tuple[float, float]) -> None:
        super().__init__()
        _make_plain(model)
        self.model, self.bounds = model, bounds

    def forward(self, log_mel: Tensor) -> Tensor:
        """(1, frames, mel bands) -> (1, frames * hop)."""
        model, frames = self.model, log_mel.shape[1]
        # As in `waveform`, the last frame is repeated where there are too few to reflect.
        wanted = torch.arange(torch.sym_max(frames, model.settings.min_frames)).clamp(max=frames - 1)
        samples = model.pqmf.join(model(log_mel.index_select(1, wanted).clamp(*self.bounds)))
        return samples[:, : frames * model.hop]
