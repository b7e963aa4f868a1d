"""The teacher-forced decoder as one autograd operation with a hand-written backward pass.

The decoder LSTM never feeds the attention LSTM, so the two run as separate loops, each with one weight matrix in
cache. Products of inputs known beforehand, and every large weight gradient, are formed once for all steps.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from stretto.ops.attention.fused.backward import AttentionBackward
from stretto.ops.attention.fused.forward import AttentionForward, AttentionInputs, AttentionTape
from stretto.ops.attention.fused.recurrence import attend, attend_backward
from stretto.ops.common.decoding import DecoderOutput, regroup
from stretto.ops.common.dropout import keep_scale
from stretto.ops.common.matmul import linear, weight_gradient
from stretto.ops.common.mixed_precision import in_fp32, narrowed, own_backward, product_dtype, widened
from stretto.ops.common.ragged import RaggedSteps
from stretto.ops.rnn.fused.lstm import LstmBackward, LstmForward, lstm_backward, lstm_forward
from stretto.ops.tacotron2_decoder.reference import DecoderCell, DecoderOptions, KeepMasks


class _Inputs(NamedTuple):
    x: Tensor  # (N, input size)
    attention_input: Tensor  # (4Q, input size + memory size)
    attention_recurrent: Tensor  # (4Q, Q)
    attention_bias: Tensor
    decoder_input: Tensor  # (4H, Q + memory size)
    decoder_recurrent: Tensor  # (4H, H)
    decoder_bias: Tensor
    projection: Tensor  # (output size, H + memory size)
    projection_bias: Tensor
    stop: Tensor  # (H + output size,)
    stop_bias: Tensor

    def split_attention_weights(self) -> tuple[Tensor, Tensor]:
        """The attention LSTM's weight on x, and its weight on the previous step's query and context."""
        size = self.x.shape[1]
        return self.attention_input[:, :size], torch.cat([self.attention_recurrent, self.attention_input[:, size:]], 1)


class _Tape(NamedTuple):
    """Kept for the backward pass. Hidden states are rebuilt from the gates and cells."""

    attention_gates: Tensor
    attention_cells: Tensor
    decoder_gates: Tensor
    decoder_cells: Tensor
    contexts: Tensor
    frames: Tensor


def _scales(keep: KeepMasks, options: DecoderOptions, like: Tensor) -> KeepMasks:
    return KeepMasks(*(keep_scale(mask, options.dropout, like.dtype) for mask in keep))


def _stop_input(hidden: Tensor, frames: Tensor, scale: Tensor | None) -> Tensor:
    joined = torch.cat([hidden, frames], 1)
    return joined if scale is None else joined.mul_(scale)


class _FusedDecoder(torch.autograd.Function):
    @staticmethod
    @in_fp32
    def forward(
        ctx: Any,
        steps: RaggedSteps,
        options: DecoderOptions,
        kept: torch.dtype,
        visible: Tensor,
        keep: KeepMasks,
        *tensors: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        inputs, attention_inputs = regroup(tensors, _Inputs, AttentionInputs)
        scale, query_size = _scales(keep, options, inputs.x), options.attention_lstm_size

        input_weight, recurrent = inputs.split_attention_weights()
        attention_gates = linear(inputs.x, input_weight, inputs.attention_bias)
        state = inputs.x.new_empty(len(inputs.x), query_size + options.memory_size)  # each step's query and context
        cell = LstmForward(steps, attention_gates, state[:, :query_size], scale.query, scale.attention_cell)
        attention = AttentionForward(steps, options.attention, attention_inputs, visible, state)
        attend(steps, cell.step, attention, recurrent, attention_gates, state)

        decoder_gates = linear(state, inputs.decoder_input, inputs.decoder_bias)
        hidden, decoder_cells = lstm_forward(steps, decoder_gates, inputs.decoder_recurrent, scale.hidden)
        contexts = state[:, query_size:].clone()
        frames = linear(torch.cat([hidden, contexts], 1), inputs.projection, inputs.projection_bias)
        stop_logits = torch.addmv(inputs.stop_bias, _stop_input(hidden, frames, scale.stop_input), inputs.stop)

        ctx.steps, ctx.options = steps, options
        tape = _Tape(attention_gates, cell.cells, decoder_gates, decoder_cells, contexts, frames)
        inputs, attention_inputs = inputs._replace(x=inputs.x.to(kept)), attention_inputs.kept_as(kept)
        ctx.save_for_backward(*inputs, *attention_inputs, *keep, *narrowed(kept, tape), *attention.tape.kept_as(kept))
        return frames, stop_logits, attention.tape.weights().clone()

    @staticmethod
    @own_backward
    def backward(ctx: Any, d_frames: Tensor, d_stop: Tensor, d_alignments: Tensor) -> tuple[Tensor | None, ...]:
        steps, options = ctx.steps, ctx.options
        inputs, attention_inputs, keep, tape, attention_tape = regroup(
            map(widened, ctx.saved_tensors), _Inputs, AttentionInputs, KeepMasks, _Tape, AttentionTape
        )
        scale = _scales(keep, options, inputs.x)
        query_size, hidden_size = options.attention_lstm_size, options.decoder_lstm_size
        first = LstmBackward(steps, tape.attention_gates, tape.attention_cells, scale.query, scale.attention_cell)
        second = LstmBackward(steps, tape.decoder_gates, tape.decoder_cells, scale.hidden, None)
        state = torch.cat([first.hidden, tape.contexts], 1)

        d_stop_weight = d_stop @ _stop_input(second.hidden, tape.frames, scale.stop_input)
        d_stop_input = None
        if not options.separate_stop_net:
            d_stop_input = d_stop[:, None] * inputs.stop
            if scale.stop_input is not None:
                d_stop_input.mul_(scale.stop_input)
            d_frames = d_frames + d_stop_input[:, hidden_size:]
        d_projection = weight_gradient(d_frames, torch.cat([second.hidden, tape.contexts], 1))
        d_hidden, d_contexts = linear(d_frames, inputs.projection.T).tensor_split([hidden_size], 1)
        if d_stop_input is not None:
            d_hidden.add_(d_stop_input[:, :hidden_size])

        d_decoder_recurrent = lstm_backward(steps, second, inputs.decoder_recurrent, d_hidden)
        d_decoder_input, d_decoder_bias = weight_gradient(second.d_gates, state), second.d_gates.sum(0)
        d_state = linear(second.d_gates, inputs.decoder_input.T)
        d_state[:, query_size:] += d_contexts
        del second, d_hidden, d_contexts, d_stop_input  # lowers the peak

        input_weight, recurrent = inputs.split_attention_weights()
        attention = AttentionBackward(steps, options.attention, attention_inputs, attention_tape, d_alignments, d_state)
        d_query = steps.split(d_state[:, :query_size])
        attend_backward(steps, lambda t: first.step(t, d_query[t]), attention, recurrent, first.d_gates, d_state)
        d_on_x = weight_gradient(first.d_gates, inputs.x)
        d_on_query, d_on_context = weight_gradient(first.d_gates, steps.previous(state)).tensor_split([query_size], 1)

        gradients = _Inputs(
            x=linear(first.d_gates, input_weight.T),
            attention_input=torch.cat([d_on_x, d_on_context], 1),
            attention_recurrent=d_on_query,
            attention_bias=first.d_gates.sum(0),
            decoder_input=d_decoder_input,
            decoder_recurrent=d_decoder_recurrent,
            decoder_bias=d_decoder_bias,
            projection=d_projection,
            projection_bias=d_frames.sum(0),
            stop=d_stop_weight,
            stop_bias=d_stop.sum(0, keepdim=True),
        )
        return None, None, None, None, None, *gradients, *attention.gradients(state)


def decode_fused(
    cell: DecoderCell, inputs: Tensor, memory: Tensor, visible: Tensor, keep: KeepMasks, steps: RaggedSteps
) -> DecoderOutput:
    """`decode_reference`, except that steps which `steps` skips are zero."""
    first, second = cell.attention_lstm, cell.decoder_lstm
    tensors = _Inputs(
        steps.pack(inputs),
        first.weight_ih,
        first.weight_hh,
        first.bias_ih + first.bias_hh,
        second.weight_ih,
        second.weight_hh,
        second.bias_ih + second.bias_hh,
        cell.projection.weight,
        cell.projection.bias,
        cell.stop.weight[0],
        cell.stop.bias,
    )
    attention = AttentionInputs.of(cell.attention, memory.index_select(0, steps.order))
    packed_keep = KeepMasks(*(None if mask is None else steps.pack(mask) for mask in keep))
    kept = product_dtype(inputs)
    outputs = _FusedDecoder.apply(steps, cell.options, kept, visible[steps.order], packed_keep, *tensors, *attention)
    return DecoderOutput(*(steps.unpack(output) for output in outputs))
