from typing import cast

import torch
from torch import Tensor, nn

from stretto.models.base import ExportGraph
from stretto.models.glow_tts.model import GlowTts
from stretto.models.glow_tts.synthesis import draw_latents, token_ends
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
