"""Teacher-forced decoding on any path."""

from torch import Tensor

from stretto.ops.common.decoding import DecoderOutput
from stretto.ops.common.dropout import draw_keep
from stretto.ops.common.ragged import RaggedSteps, length_mask
from stretto.ops.rnn.module import Recurrent
from stretto.ops.tacotron_decoder.fused import decode_fused
from stretto.ops.tacotron_decoder.reference import GruDecoderCell, GruDecoderOptions, decode_reference


class GruDecoder(Recurrent):
    def __init__(self, options: GruDecoderOptions) -> None:
        super().__init__()
        self.cell = GruDecoderCell(options)
        self.lstm, self.cells = False, (1, self.cell.attention_gru.hidden_size)

    def forward(self, inputs: Tensor, step_counts: Tensor, memory: Tensor, token_counts: Tensor) -> DecoderOutput:
        """Decode inputs (batch, steps, size) over memory (batch, tokens, size). Outputs past a row's end are zero."""
        (batch, steps, _), rate = inputs.shape, self.cell.options.stop_dropout if self.training else 0.0
        keep = draw_keep((batch, steps, self.cell.stop.in_features), rate, inputs.device)
        arguments = (self.cell, inputs, memory, length_mask(token_counts, memory.shape[1]), keep)
        if self.on_kernels:
            from stretto.ops.tacotron_decoder.kernels import decode_on_kernels

            output = decode_on_kernels(self.cell, inputs, memory, token_counts, keep, self.joined)
        elif self.tuned:
            output = decode_fused(*arguments, RaggedSteps(step_counts, steps))
        else:
            output = decode_reference(*arguments)
        return output.zeroed_past(step_counts)
