"""Layers that several families use. Sequences are (batch, length, channels), with a (batch, length) mask."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stretto.ops.attention.reference import xavier_linear
from stretto.ops.common.dropout import apply_keep, draw_keep
from stretto.ops.conv.module import SequenceConv, WinogradConv
from stretto.ops.norm_block.module import NormBlock
from stretto.ops.norm_block.reference import Activation

Layer = TypeVar("Layer", bound=nn.Module)


def zeroed(layer: Layer) -> Layer:
    """Start a residual branch at nothing."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def diagonal_distance(step_counts: Tensor, steps: int, token_counts: Tensor, tokens: int) -> Tensor:
    """(batch, steps, tokens): how far along its clip a step is, less how far along its text a token is."""
    time = (torch.arange(steps, device=step_counts.device) + 0.5) / step_counts[:, None]
    text = (torch.arange(tokens, device=step_counts.device) + 0.5) / token_counts[:, None]
    return time[:, :, None] - text[:, None]


def for_each_frame(of_tokens: Tensor, path: Tensor) -> Tensor:
    """(batch, tokens, size) -> (batch, frames, size), given each frame's token. It is faster than `gather`."""
    rows = path + torch.arange(path.shape[0], device=path.device)[:, None] * of_tokens.shape[1]
    return of_tokens.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, path.shape)


def normal_like(x: Tensor, generator: torch.Generator | None) -> Tensor:
    """The exporter knows only the global generator."""
    return torch.randn_like(x) if generator is None else torch.empty_like(x).normal_(generator=generator)


def cosine_transform(size: int, terms: int) -> Tensor:
    """(size, terms), with orthonormal columns if there are no more terms than that."""
    basis = torch.cos((torch.arange(size)[:, None] + 0.5) * torch.arange(terms) * (math.pi / size))
    return F.normalize(basis, dim=0)


class ConvBlock(nn.Module):
    """Convolution, batch norm, activation and dropout. Input and output are zero at padding."""

    def __init__(self, inputs: int, outputs: int, kernel: int, activation: Activation, dropout: float) -> None:
        super().__init__()
        conv = SequenceConv if activation == "relu" else WinogradConv
        self.conv = conv(inputs, outputs, kernel, bias=False)  # batch norm would cancel a bias
        self.norm = NormBlock(outputs, activation, dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return self.norm(self.conv(x), mask)


class Prenet(nn.Module):
    def __init__(
        self, sizes: Sequence[int], dropout: float, *, bias: bool, batch_norm: bool = False, always_drop: bool = False
    ) -> None:
        super().__init__()
        self.dropout, self.always_drop = dropout, always_drop
        self.layers = nn.ModuleList(xavier_linear(*pair, bias=bias and not batch_norm) for pair in pairwise(sizes))
        self.norms = nn.ModuleList(NormBlock(size, "relu", 0.0) for size in sizes[1:] if batch_norm)

    def forward(self, x: Tensor, mask: Tensor, generator: torch.Generator | None = None) -> Tensor:
        rate = self.dropout if self.training or self.always_drop else 0.0
        for index, layer in enumerate(self.layers):
            x = self.norms[index](layer(x), mask) if self.norms else torch.relu(layer(x))
            x = apply_keep(x, draw_keep(x.shape, rate, x.device, generator), rate)
        return x
