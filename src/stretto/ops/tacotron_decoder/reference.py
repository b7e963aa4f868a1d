"""The decoder, one plain step at a time. It owns the weights and also serves synthesis."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from stretto.ops.attention.reference import AttentionOptions, AttentionState, LocationAttention, xavier_linear
from stretto.ops.common.decoding import DecoderOutput
from stretto.ops.common.dropout import apply_keep
from stretto.ops.common.mixed_precision import in_fp32


@dataclass(frozen=True)
class GruDecoderOptions:
    input_size: int
    memory_size: int
    size: int
    output_size: int
    attention: AttentionOptions
    stop_dropout: float
    separate_stop_net: bool


class GruDecoderState(NamedTuple):
    query: Tensor
    hidden: tuple[Tensor, ...]
    attention: AttentionState


class GruDecoderCell(nn.Module):
    def __init__(self, options: GruDecoderOptions) -> None:
        super().__init__()
        self.options, size = options, options.size
        self.attention_gru = nn.GRUCell(options.input_size + options.memory_size, size)
        self.attention = LocationAttention(size, options.memory_size, options.attention)
        self.join = nn.Linear(size + options.memory_size, size)
        self.grus = nn.ModuleList(nn.GRUCell(size, size) for _ in range(2))
        self.projection = nn.Linear(size, options.output_size)
        self.stop = xavier_linear(size + options.output_size, 1, bias=True)

    def start(self, memory: Tensor) -> GruDecoderState:
        nothing = memory.new_zeros(len(memory), self.options.size)
        return GruDecoderState(nothing, (nothing,) * len(self.grus), self.attention.start(memory))

    def stop_logits(self, x: Tensor, frames: Tensor, keep: Tensor | None) -> Tensor:
        joined = torch.cat([x, frames], -1)
        if self.options.separate_stop_net:
            joined = joined.detach()
        return self.stop(apply_keep(joined, keep, self.options.stop_dropout)).squeeze(-1)

    def forward(
        self,
        x: Tensor,
        memory: Tensor,
        keys: Tensor,
        visible: Tensor,
        state: GruDecoderState,
        keep: Tensor | None = None,
    ) -> tuple[Tensor, Tensor, GruDecoderState]:
        """One step: frames (batch, output size), stop logits (batch,) and the next state."""
        query = self.attention_gru(torch.cat([x, state.attention.context], 1), state.query)
        attention = self.attention(query, memory, keys, visible, state.attention)
        x, hidden = self.join(torch.cat([query, attention.context], 1)), []
        for gru, before in zip(self.grus, state.hidden, strict=True):
            hidden.append(gru(x, before))
            x = x + hidden[-1]
        frames = self.projection(x)
        return frames, self.stop_logits(x, frames, keep), GruDecoderState(query, tuple(hidden), attention)


@in_fp32  # autocast would keep a copy of the weights for every step
def decode_reference(
    cell: GruDecoderCell, inputs: Tensor, memory: Tensor, visible: Tensor, keep: Tensor | None
) -> DecoderOutput:
    keys, state = cell.attention.keys(memory), cell.start(memory)
    results = []
    for t, x in enumerate(inputs.unbind(1)):
        frames, stop_logits, state = cell(x, memory, keys, visible, state, None if keep is None else keep[:, t])
        results.append((frames, stop_logits, state.attention.weights))
    return DecoderOutput(*(torch.stack(series, 1) for series in zip(*results, strict=True)))
