"""An LSTM's cell, and a loop over inputs that are all known beforehand. Gates are in PyTorch's order: i, f, g, o.

    c = f * (c_before * cell_scale_before) + i * g        h = o * tanh(c) * hidden_scale

The scales are dropout factors. The caller owns the matrix products, so one cell serves any recurrence.
"""

from typing import Any

import torch
from torch import Tensor

from stretto.ops.common.matmul import RepeatedProduct, linear, weight_gradient
from stretto.ops.common.mixed_precision import in_fp32, narrowed, own_backward, product_dtype, widened
from stretto.ops.common.pointwise import sigmoid_backward, tanh, tanh_backward, tanh_from_sigmoid_
from stretto.ops.common.ragged import RaggedSteps


class LstmForward:
    """Activates `gates` (N, 4H) in place, step by step, and fills `cells` and `hidden` (N, H)."""

    def __init__(
        self, steps: RaggedSteps, gates: Tensor, hidden: Tensor, hidden_scale: Tensor | None, cell_scale: Tensor | None
    ) -> None:
        self.cells = gates.new_empty(hidden.shape)
        self.gates_at = steps.split(gates)
        self.hidden_at = steps.split(hidden)
        self._input, self._forget, self._candidate, self._output = (steps.split(part) for part in gates.chunk(4, 1))
        self._cell = steps.split(self.cells)
        start = gates.new_zeros(steps.batch, hidden.shape[1])
        self._cell_before = steps.lagged(self.cells, start)
        self._hidden_scale = None if hidden_scale is None else steps.split(hidden_scale)
        self._cell_scale_before = None if cell_scale is None else steps.lagged(cell_scale, start)

    def step(self, t: int) -> None:
        """Run step t, once `gates_at[t]` holds its whole pre-activation."""
        candidate = self._candidate[t]
        candidate.add_(candidate)  # so that one sigmoid serves all four gates
        self.gates_at[t].sigmoid_()
        tanh_from_sigmoid_(candidate)
        cell = torch.mul(self._forget[t], self._cell_before[t], out=self._cell[t])
        if self._cell_scale_before is not None:
            cell.mul_(self._cell_scale_before[t])
        cell.addcmul_(self._input[t], candidate)
        hidden = torch.mul(self._output[t], tanh(cell), out=self.hidden_at[t])
        if self._hidden_scale is not None:
            hidden.mul_(self._hidden_scale[t])


class LstmBackward:
    """Turns each step's hidden gradient into `d_gates` (N, 4H), and rebuilds `hidden` (N, H), which was not kept.

    Every factor that does not depend on the incoming gradient is formed here for all steps at once, which
    leaves four elementwise operations in the loop.
    """

    def __init__(
        self, steps: RaggedSteps, gates: Tensor, cells: Tensor, hidden_scale: Tensor | None, cell_scale: Tensor | None
    ) -> None:
        input_gate, forget, candidate, output = gates.chunk(4, 1)
        self.d_gates = torch.empty_like(gates)
        d_input, d_forget, d_candidate, d_output = self.d_gates.chunk(4, 1)
        sigmoid_backward(candidate, input_gate, out=d_input)
        tanh_backward(input_gate, candidate, out=d_candidate)
        sigmoid_backward(steps.previous(cells), forget, out=d_forget)
        cell_to_earlier_cell = forget
        if cell_scale is not None:
            scale_before = steps.previous(cell_scale)
            d_forget.mul_(scale_before)
            cell_to_earlier_cell = scale_before.mul_(forget)
        squashed = tanh(cells)
        hidden_to_cell = tanh_backward(output, squashed, out=torch.empty_like(cells))
        if hidden_scale is not None:
            hidden_to_cell.mul_(hidden_scale)
            squashed.mul_(hidden_scale)
        sigmoid_backward(squashed, output, out=d_output)
        self.hidden = squashed.mul_(output)

        self.d_gates_at = steps.split(self.d_gates)
        self._d_cell_gates = steps.split(self.d_gates.unflatten(1, (4, -1))[:, :3])
        self._d_output = steps.split(d_output)
        self._hidden_to_cell = steps.split(hidden_to_cell)
        self._cell_to_earlier_cell = steps.split(cell_to_earlier_cell)
        d_cell = cells.new_zeros(steps.batch, cells.shape[1])
        self._d_cell = steps.prefixes(d_cell)
        self._d_cell_per_gate = steps.prefixes(d_cell[:, None])

    def step(self, t: int, d_hidden: Tensor) -> None:
        """Complete `d_gates_at[t]`. Steps come in descending order."""
        d_cell = self._d_cell[t].addcmul_(d_hidden, self._hidden_to_cell[t])
        self._d_cell_gates[t].mul_(self._d_cell_per_gate[t])
        self._d_output[t].mul_(d_hidden)
        d_cell.mul_(self._cell_to_earlier_cell[t])


def lstm_forward(steps: RaggedSteps, gates: Tensor, recurrent: Tensor, scale: Tensor | None) -> tuple[Tensor, Tensor]:
    """Hidden states and cells (N, H), from `gates` (N, 4H) that hold the input's share; they are activated in place."""
    hidden = gates.new_empty(len(gates), recurrent.shape[1])
    cell = LstmForward(steps, gates, hidden, scale, None)
    product = RepeatedProduct(recurrent, steps.batch)
    hidden_before = steps.lagged(hidden, hidden[:0])
    for t in range(len(steps)):
        if t:
            product.add_to(cell.gates_at[t], hidden_before[t])
        cell.step(t)
    return hidden, cell.cells


def lstm_backward(steps: RaggedSteps, cell: LstmBackward, recurrent: Tensor, d_hidden: Tensor) -> Tensor:
    """Complete `cell.d_gates` and return the recurrent weight's gradient. `d_hidden` (N, H) is overwritten."""
    product = RepeatedProduct(recurrent.T, steps.batch)
    d_hidden_at, d_hidden_before = steps.split(d_hidden), steps.lagged(d_hidden, d_hidden[:0])
    for t in reversed(range(len(steps))):
        cell.step(t, d_hidden_at[t])
        if t:
            product.add_to(d_hidden_before[t], cell.d_gates_at[t])
    return weight_gradient(cell.d_gates, steps.previous(cell.hidden))


class _FusedLstm(torch.autograd.Function):
    @staticmethod
    @in_fp32
    def forward(
        ctx: Any, steps: RaggedSteps, kept: torch.dtype, x: Tensor, weight: Tensor, recurrent: Tensor, bias: Tensor
    ) -> Tensor:
        gates = linear(x, weight, bias)
        hidden, cells = lstm_forward(steps, gates, recurrent, None)
        ctx.steps = steps
        ctx.save_for_backward(weight, recurrent, *narrowed(kept, (x, gates, cells)))
        return hidden

    @staticmethod
    @own_backward
    def backward(ctx: Any, d_hidden: Tensor) -> tuple[Tensor | None, ...]:
        weight, recurrent, x, gates, cells = map(widened, ctx.saved_tensors)
        cell = LstmBackward(ctx.steps, gates, cells, None, None)
        d_recurrent = lstm_backward(ctx.steps, cell, recurrent, d_hidden.clone(memory_format=torch.contiguous_format))
        d_gates = cell.d_gates
        return None, None, linear(d_gates, weight.T), weight_gradient(d_gates, x), d_recurrent, d_gates.sum(0)


def fused_lstm(
    steps: RaggedSteps, x: Tensor, weight: Tensor, recurrent: Tensor, input_bias: Tensor, hidden_bias: Tensor
) -> Tensor:
    """Packed inputs (N, in) -> packed hidden states (N, H), with PyTorch's LSTM weights."""
    return _FusedLstm.apply(steps, product_dtype(x), x, weight, recurrent, input_bias + hidden_bias)
