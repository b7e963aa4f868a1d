"""The teacher-forced decoder on the attention and RNN kernels, with everything else outside their loops."""

from torch import Tensor

from stretto.ops.attention.kernels.recurrence import attend
from stretto.ops.common.decoding import DecoderOutput, time_major
from stretto.ops.rnn.kernels.recurrence import Cell, run_rnn
from stretto.ops.tacotron_decoder.reference import GruDecoderCell


def decode_on_kernels(
    cell: GruDecoderCell, inputs: Tensor, memory: Tensor, token_counts: Tensor, keep: Tensor | None, joined: bool
) -> DecoderOutput:
    gru_cell, inputs = Cell(lstm=False, joined=joined), time_major(inputs)
    state, alignments = attend(gru_cell, cell.attention_gru, cell.attention, inputs, memory, token_counts)
    x = cell.join(state)
    for gru in cell.grus:
        x = x + run_rnn(gru_cell, x, *gru.parameters())
    frames = cell.projection(x)
    return DecoderOutput(*map(time_major, (frames, cell.stop_logits(x, frames, time_major(keep)), alignments)))
