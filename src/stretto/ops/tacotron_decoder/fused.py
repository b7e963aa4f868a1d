"""The teacher-forced decoder as three recurrences, one after another, with every other product out of the loops."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from stretto.ops.attention.fused.backward import AttentionBackward
from stretto.ops.attention.fused.forward import AttentionForward, AttentionInputs, AttentionTape
from stretto.ops.attention.fused.recurrence import attend, attend_backward
from stretto.ops.attention.reference import AttentionOptions
from stretto.ops.common.decoding import DecoderOutput, regroup
from stretto.ops.common.matmul import weight_gradient
from stretto.ops.common.mixed_precision import in_fp32, narrowed, own_backward, product_dtype, widened
from stretto.ops.common.ragged import RaggedSteps
from stretto.ops.dense.fused import dense
from stretto.ops.rnn.fused.gru import GruBackward, GruForward, fused_gru, gate_weights, start_gates
from stretto.ops.tacotron_decoder.reference import GruDecoderCell


class _AttentionGru(torch.autograd.Function):
    """Returns each step's query and context (N, size + memory size), and its attention weights."""

    @staticmethod
    @in_fp32
    def forward(
        ctx: Any,
        steps: RaggedSteps,
        options: AttentionOptions,
        kept: torch.dtype,
        visible: Tensor,
        from_input: Tensor,
        last_bias: Tensor,
        recurrent: Tensor,
        *attention_inputs: Any,
    ) -> tuple[Tensor, Tensor]:
        gates = start_gates(from_input, last_bias)
        state = gates.new_empty(len(gates), recurrent.shape[1])
        inputs = AttentionInputs(*attention_inputs)
        attention = AttentionForward(steps, options, inputs, visible, state)
        attend(steps, GruForward(steps, gates, state[:, : len(last_bias)]).step, attention, recurrent, gates, state)
        ctx.steps, ctx.options = steps, options
        gates, state = narrowed(kept, (gates, state))
        ctx.save_for_backward(recurrent, gates, state, *inputs.kept_as(kept), *attention.tape.kept_as(kept))
        return state, attention.tape.weights().clone()

    @staticmethod
    @own_backward
    def backward(ctx: Any, d_state: Tensor, d_alignments: Tensor) -> tuple[Tensor | None, ...]:
        (recurrent, gates, state, *rest), steps = map(widened, ctx.saved_tensors), ctx.steps
        inputs, tape = regroup(rest, AttentionInputs, AttentionTape)
        size, state_before = gates.shape[1] // 4, steps.previous(state)
        d_state = d_state.to(state.dtype, memory_format=torch.contiguous_format, copy=True)
        cell = GruBackward(steps, gates, state_before[:, :size], d_state[:, :size])
        attention = AttentionBackward(steps, ctx.options, inputs, tape, d_alignments, d_state)
        attend_backward(steps, cell.step, attention, recurrent, cell.d_gates, d_state)
        d_from_input, d_from_hidden = cell.d_gates.tensor_split([3 * size], 1)
        d_recurrent = weight_gradient(cell.d_gates, state_before)
        return None, None, None, None, d_from_input, d_from_hidden.sum(0), d_recurrent, *attention.gradients(state)


def decode_fused(
    cell: GruDecoderCell, inputs: Tensor, memory: Tensor, visible: Tensor, keep: Tensor | None, steps: RaggedSteps
) -> DecoderOutput:
    """`decode_reference`, except that steps which `steps` skips are zero."""
    options, first = cell.options, cell.attention_gru
    weight, bias, last_bias = gate_weights(first.weight_ih, first.bias_ih, first.bias_hh)
    on_input, on_context = weight.tensor_split([options.input_size], 1)
    # The query reaches the last three gates, and the context the first three.
    blocks = F.pad(first.weight_hh, (0, 0, options.size, 0)), F.pad(on_context, (0, 0, 0, options.size))
    state, alignments = _AttentionGru.apply(
        steps,
        options.attention,
        product_dtype(inputs),
        visible[steps.order],
        dense(steps.pack(inputs), on_input, bias),
        last_bias,
        torch.cat(blocks, 1),
        *AttentionInputs.of(cell.attention, memory.index_select(0, steps.order)),
    )
    x = dense(state, cell.join.weight, cell.join.bias)
    for gru in cell.grus:
        x = x + fused_gru(steps, x, *gru.parameters())
    frames = dense(x, cell.projection.weight, cell.projection.bias)
    stop_logits = cell.stop_logits(x, frames, None if keep is None else steps.pack(keep))
    return DecoderOutput(steps.unpack(frames), steps.unpack(stop_logits), steps.unpack(alignments))
