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
class DecoderOptions:
    input_size: int
    memory_size: int
    attention_lstm_size: int
    decoder_lstm_size: int
    output_size: int
    attention: AttentionOptions
    dropout: float
    separate_stop_net: bool


class KeepMasks(NamedTuple):
    """What dropout keeps, each (..., width); None keeps everything."""

    query: Tensor | None = None
    attention_cell: Tensor | None = None
    hidden: Tensor | None = None
    stop_input: Tensor | None = None


_KEEP_ALL = KeepMasks()


class DecoderState(NamedTuple):
    query: Tensor
    attention_cell: Tensor
    hidden: Tensor
    decoder_cell: Tensor
    attention: AttentionState


class DecoderCell(nn.Module):
    def __init__(self, options: DecoderOptions) -> None:
        super().__init__()
        self.options = options
        query, hidden, memory = options.attention_lstm_size, options.decoder_lstm_size, options.memory_size
        self.attention_lstm = nn.LSTMCell(options.input_size + memory, query)
        self.attention = LocationAttention(query, memory, options.attention)
        self.decoder_lstm = nn.LSTMCell(query + memory, hidden)
        self.projection = xavier_linear(hidden + memory, options.output_size, bias=True)
        self.stop = xavier_linear(hidden + options.output_size, 1, bias=True)

    def start(self, memory: Tensor) -> DecoderState:
        query = memory.new_zeros(len(memory), self.options.attention_lstm_size)
        hidden = memory.new_zeros(len(memory), self.options.decoder_lstm_size)
        return DecoderState(query, query, hidden, hidden, self.attention.start(memory))

    def stop_logits(self, hidden: Tensor, frames: Tensor, keep: Tensor | None) -> Tensor:
        joined = torch.cat([hidden, frames], -1)
        if self.options.separate_stop_net:
            joined = joined.detach()
        return self.stop(apply_keep(joined, keep, self.options.dropout)).squeeze(-1)

    def forward(
        self, x: Tensor, memory: Tensor, keys: Tensor, visible: Tensor, state: DecoderState, keep: KeepMasks = _KEEP_ALL
    ) -> tuple[Tensor, Tensor, DecoderState]:
        """One step: frames (batch, output size), stop logits (batch,) and the next state."""
        rate = self.options.dropout
        query, attention_cell = self.attention_lstm(
            torch.cat([x, state.attention.context], 1), (state.query, state.attention_cell)
        )
        # The dropped-out states are the ones fed back, as in Coqui TTS, so that its weights mean the same here.
        query = apply_keep(query, keep.query, rate)
        attention_cell = apply_keep(attention_cell, keep.attention_cell, rate)
        attention = self.attention(query, memory, keys, visible, state.attention)
        hidden, decoder_cell = self.decoder_lstm(
            torch.cat([query, attention.context], 1), (state.hidden, state.decoder_cell)
        )
        hidden = apply_keep(hidden, keep.hidden, rate)
        frames = self.projection(torch.cat([hidden, attention.context], 1))
        stop_logits = self.stop_logits(hidden, frames, keep.stop_input)
        return frames, stop_logits, DecoderState(query, attention_cell, hidden, decoder_cell, attention)


@in_fp32  # autocast would keep a copy of the weights for every step
def decode_reference(
    cell: DecoderCell, inputs: Tensor, memory: Tensor, visible: Tensor, keep: KeepMasks
) -> DecoderOutput:
    keys, state = cell.attention.keys(memory), cell.start(memory)
    results = []
    for t, x in enumerate(inputs.unbind(1)):
        keep_now = KeepMasks(*(None if mask is None else mask[:, t] for mask in keep))
        frames, stop_logits, state = cell(x, memory, keys, visible, state, keep_now)
        results.append((frames, stop_logits, state.attention.weights))
    return DecoderOutput(*(torch.stack(series, 1) for series in zip(*results, strict=True)))
