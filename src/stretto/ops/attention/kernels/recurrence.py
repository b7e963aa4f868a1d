"""The loop that both Tacotrons share: a cell makes a query, and the query's context feeds the cell's next step."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from stretto.ops.attention.fused.forward import AttentionInputs
from stretto.ops.attention.kernels.host import AttentionBackward, AttentionForward, Operands, Tape, padded_taps
from stretto.ops.attention.reference import AttentionOptions, LocationAttention
from stretto.ops.common.decoding import regroup
from stretto.ops.common.mixed_precision import no_autocast, own_backward
from stretto.ops.rnn.kernels.recurrence import Cell, CellsBackward, CellsForward, four_gates

_ALIGNED_ROWS = 8  # the fast half-precision products need widths in multiples of this


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        cell: Cell,
        options: AttentionOptions,
        token_counts: Tensor,
        from_input: Tensor,
        recurrent: Tensor,
        *operands: Any,
    ) -> tuple[Tensor, Tensor]:
        cells = CellsForward(cell, from_input, recurrent)
        attention = AttentionForward(options, Operands(*operands), token_counts, cells)
        for t in range(from_input.shape[1]):
            cells.step(t)
            attention.step(t)
        ctx.constants, ctx.joined, ctx.options = cells.constants, cell.joined, options
        ctx.save_for_backward(cells.gates, cells.befores, recurrent, cells.state, *operands, *attention.tape)
        return cells.state, attention.tape.history[:, :, 0].clone()

    @staticmethod
    @own_backward
    def backward(ctx: Any, d_state: Tensor, d_alignments: Tensor) -> tuple[Tensor | None, ...]:
        gates, befores, recurrent, state, *rest = ctx.saved_tensors
        operands, tape = regroup(rest, Operands, Tape)
        cells = CellsBackward(ctx.constants, ctx.joined, gates, befores, recurrent, d_state)
        attention = AttentionBackward(ctx.options, operands, tape, d_alignments, cells)
        for t in reversed(range(state.shape[1])):
            attention.step(t)
            cells.step(t)
        return None, None, None, *cells.gradients(state), *attention.gradients(state)


def attend(
    cell: Cell, weights: torch.nn.RNNCellBase, attention: LocationAttention, x: Tensor, memory: Tensor, counts: Tensor
) -> tuple[Tensor, Tensor]:
    """For x (steps, rows, inputs): each step's query beside its context, and its weights (steps, rows, tokens)."""
    weight, recurrent, bias = four_gates(*weights.parameters())
    on_input, on_context = weight.split([x.shape[2], memory.shape[2]], 1)
    from_input, given = F.linear(x, on_input, bias), AttentionInputs.of(attention, memory)
    recurrent, dtype = torch.cat([recurrent, on_context], 1), from_input.dtype
    if given.agent is not None:  # it reads what the next step's gates read, so it joins their product
        recurrent = torch.cat([recurrent, F.pad(given.agent[None], (0, 0, 0, _ALIGNED_ROWS - 1))])
    spare_taps = padded_taps(attention.options) - given.location.shape[1]
    operands = Operands(
        given.memory.contiguous(),
        given.keys.contiguous(),
        given.query.to(dtype),
        F.pad(given.location, (0, spare_taps)).T.contiguous(),
        given.energy,
        given.energy_bias,
        given.agent_bias,
    )
    with no_autocast(x):
        state, alignments = _Attend.apply(
            cell, attention.options, counts.contiguous(), from_input[None], recurrent.to(dtype)[None], *operands
        )
    return state.squeeze(0), alignments
