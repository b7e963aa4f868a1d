"""A GRU's cell, and a loop over inputs that are all known beforehand.

    n = tanh(n_input + r * n_hidden)        h = n + z * (h_before - n)

Gates are (N, 4H), in the order n_input, r, z, n_hidden: the input adds to the first three and the hidden state to the
last three, so each is a single product.
"""

from typing import Any

import torch
from torch import Tensor

from stretto.ops.common.matmul import RepeatedProduct, weight_gradient
from stretto.ops.common.mixed_precision import narrowed, no_autocast, own_backward, widened
from stretto.ops.common.pointwise import sigmoid_backward, tanh_backward, tanh_from_sigmoid_
from stretto.ops.common.ragged import RaggedSteps
from stretto.ops.dense.fused import dense


def gate_weights(weight: Tensor, input_bias: Tensor, hidden_bias: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """From PyTorch's order (r, z, n): the weight and bias of the first three gates, and the bias of the fourth."""
    size = len(weight) // 3
    shared_bias, last_bias = hidden_bias.split([2 * size, size])
    bias = input_bias.roll(size, 0) + torch.cat([torch.zeros_like(last_bias), shared_bias])
    return weight.roll(size, 0), bias, last_bias


def start_gates(from_input: Tensor, last_bias: Tensor) -> Tensor:
    return torch.cat([from_input, last_bias.expand(len(from_input), -1)], 1)


class GruForward:
    """Activates `gates` in place, step by step, so that n takes n_input's place, and fills `hidden` (N, H)."""

    def __init__(self, steps: RaggedSteps, gates: Tensor, hidden: Tensor) -> None:
        size = hidden.shape[1]
        self._new, self._reset, self._update, self._from_hidden = (steps.split(part) for part in gates.chunk(4, 1))
        self._reset_and_update = steps.split(gates[:, size : 3 * size])
        self._hidden = steps.split(hidden)
        self.hidden_before = steps.lagged(hidden, hidden.new_zeros(steps.batch, size))

    def step(self, t: int) -> None:
        self._reset_and_update[t].sigmoid_()
        new = self._new[t].addcmul_(self._reset[t], self._from_hidden[t])
        tanh_from_sigmoid_(new.add_(new).sigmoid_())
        torch.lerp(new, self.hidden_before[t], self._update[t], out=self._hidden[t])


class GruBackward:
    """Every gate's gradient is the hidden gradient times a factor that is formed here, for all steps at once."""

    def __init__(self, steps: RaggedSteps, gates: Tensor, hidden_before: Tensor, d_hidden: Tensor) -> None:
        new, reset, update, from_hidden = gates.chunk(4, 1)
        self.d_gates = torch.empty_like(gates)
        d_new, d_reset, d_update, d_from_hidden = self.d_gates.chunk(4, 1)
        tanh_backward(1 - update, new, out=d_new)
        sigmoid_backward(d_new * from_hidden, reset, out=d_reset)
        sigmoid_backward(hidden_before - new, update, out=d_update)
        torch.mul(d_new, reset, out=d_from_hidden)
        self._d_gates = steps.split(self.d_gates.unflatten(1, (4, -1)))
        self._update = steps.split(update)
        self._d_hidden, self._d_hidden_per_gate = steps.split(d_hidden), steps.split(d_hidden[:, None])
        self.d_hidden_before = steps.lagged(d_hidden, d_hidden[:0])

    def step(self, t: int) -> None:
        """Complete step t's `d_gates`, and pass on the share of `d_hidden` that skips the gates."""
        self._d_gates[t].mul_(self._d_hidden_per_gate[t])
        if t:
            self.d_hidden_before[t].addcmul_(self._d_hidden[t], self._update[t])


class _FusedGru(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, steps: RaggedSteps, from_input: Tensor, last_bias: Tensor, recurrent: Tensor) -> Tensor:
        size, gates = len(last_bias), start_gates(widened(from_input), last_bias)
        hidden = gates.new_empty(len(gates), size)
        cell, product = GruForward(steps, gates, hidden), RepeatedProduct(recurrent, steps.batch)
        for t, recurrent_gates in enumerate(steps.split(gates[:, size:])):
            if t:
                product.add_to(recurrent_gates, cell.hidden_before[t])
            cell.step(t)
        ctx.steps = steps
        gates, hidden = narrowed(from_input.dtype, (gates, hidden))
        ctx.save_for_backward(recurrent, gates, hidden)
        return hidden

    @staticmethod
    @own_backward
    def backward(ctx: Any, d_hidden: Tensor) -> tuple[Tensor | None, ...]:
        (recurrent, gates, hidden), steps = map(widened, ctx.saved_tensors), ctx.steps
        size, hidden_before = hidden.shape[1], steps.previous(hidden)
        d_hidden = d_hidden.to(hidden.dtype, memory_format=torch.contiguous_format, copy=True)
        cell = GruBackward(steps, gates, hidden_before, d_hidden)
        d_recurrent_gates = cell.d_gates[:, size:]
        product, d_recurrent_gates_at = RepeatedProduct(recurrent.T, steps.batch), steps.split(d_recurrent_gates)
        for t in reversed(range(len(steps))):
            cell.step(t)
            if t:
                product.add_to(cell.d_hidden_before[t], d_recurrent_gates_at[t])
        d_from_input, d_from_hidden = cell.d_gates.tensor_split([3 * size], 1)
        return None, d_from_input, d_from_hidden.sum(0), weight_gradient(d_recurrent_gates, hidden_before)


def fused_gru(
    steps: RaggedSteps, x: Tensor, weight: Tensor, recurrent: Tensor, input_bias: Tensor, hidden_bias: Tensor
) -> Tensor:
    """Packed inputs (N, in) -> packed hidden states (N, H), with PyTorch's GRU weights."""
    weight, bias, last_bias = gate_weights(weight, input_bias, hidden_bias)
    from_input = dense(x, weight, bias)
    with no_autocast(x):
        return _FusedGru.apply(steps, from_input, last_bias, recurrent)
