"""The teacher-forced decoder on the attention and RNN kernels, with everything else outside their loops."""

import torch
from torch import Tensor
from torch.nn import functional as F

from stretto.ops.attention.kernels.recurrence import attend
from stretto.ops.common.decoding import DecoderOutput, time_major
from stretto.ops.rnn.kernels.recurrence import Cell, run_rnn
from stretto.ops.tacotron2_decoder.reference import DecoderCell, KeepMasks


def decode_on_kernels(
    cell: DecoderCell, inputs: Tensor, memory: Tensor, token_counts: Tensor, keep: KeepMasks, joined: bool
) -> DecoderOutput:
    options, keep = cell.options, KeepMasks(*map(time_major, keep))
    first = Cell(True, joined, options.dropout, keep.query, keep.attention_cell)
    state, alignments = attend(first, cell.attention_lstm, cell.attention, time_major(inputs), memory, token_counts)
    hidden = run_rnn(Cell(True, joined, options.dropout, keep.hidden), state, *cell.decoder_lstm.parameters())
    # Two products read tensors that are kept anyway, where one would keep their concatenation too.
    on_hidden, on_context = cell.projection.weight.split([options.decoder_lstm_size, options.memory_size], 1)
    contexts = state.flatten(0, 1)[:, options.attention_lstm_size :]
    frames = torch.addmm(F.linear(hidden.flatten(0, 1), on_hidden, cell.projection.bias), contexts, on_context.T)
    frames = frames.unflatten(0, hidden.shape[:2])
    outputs = frames, cell.stop_logits(hidden, frames, keep.stop_input), alignments
    return DecoderOutput(*map(time_major, outputs))
