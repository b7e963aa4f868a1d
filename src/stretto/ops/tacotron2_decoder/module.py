"""Teacher-forced decoding on any path."""

from torch import Tensor

from stretto.ops.common.decoding import DecoderOutput
from stretto.ops.common.dropout import draw_keep
from stretto.ops.common.ragged import RaggedSteps, length_mask
from stretto.ops.rnn.module import Recurrent
from stretto.ops.tacotron2_decoder.fused import decode_fused
from stretto.ops.tacotron2_decoder.reference import DecoderCell, DecoderOptions, KeepMasks, decode_reference


class Decoder(Recurrent):
    def __init__(self, options: DecoderOptions) -> None:
        super().__init__()
        self.cell = DecoderCell(options)
        self.lstm, self.cells = True, (1, options.decoder_lstm_size)

    def forward(self, inputs: Tensor, step_counts: Tensor, memory: Tensor, token_counts: Tensor) -> DecoderOutput:
        """Decode inputs (batch, steps, size) over memory (batch, tokens, size). Outputs past a row's end are zero."""
        options, (batch, steps, _) = self.cell.options, inputs.shape
        query, hidden = options.attention_lstm_size, options.decoder_lstm_size
        rate = options.dropout if self.training else 0.0
        widths = (query, query, hidden, hidden + options.output_size)
        keep = KeepMasks(*(draw_keep((batch, steps, width), rate, inputs.device) for width in widths))
        visible = length_mask(token_counts, memory.shape[1])
        if self.on_kernels:
            from stretto.ops.tacotron2_decoder.kernels import decode_on_kernels

            output = decode_on_kernels(self.cell, inputs, memory, token_counts, keep, self.joined)
        elif self.tuned:
            output = decode_fused(self.cell, inputs, memory, visible, keep, RaggedSteps(step_counts, steps))
        else:
            output = decode_reference(self.cell, inputs, memory, visible, keep)
        return output.zeroed_past(step_counts)
