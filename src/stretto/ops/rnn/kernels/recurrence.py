"""LSTMs and GRUs as a matrix product and a cell at each step. Sequences are (groups, steps, rows, width).

Groups are recurrences with weights of their own, such as two directions, that share their launches.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from stretto.ops.common.kernels import Launcher, block, cdiv, dot_precision
from stretto.ops.common.mixed_precision import exact_dtype, own_backward, product_dtype
from stretto.ops.rnn.fused.gru import gate_weights
from stretto.ops.rnn.kernels.cells import cell_backward, cell_forward

_BLOCK = 256  # small, since a step is short of parallel work
_STEPS_TRIED = 48


class Cell(NamedTuple):
    """The kind of cell, and an LSTM's dropout: masks (steps, rows, size) of what is kept."""

    lstm: bool
    joined: bool  # the cell's kernel forms the product too, and not a library
    rate: float = 0.0
    keep_hidden: Tensor | None = None
    keep_cell: Tensor | None = None

    def constants(self, size: int, recurrent: Tensor) -> dict[str, Any]:
        return {
            "LSTM": self.lstm,
            "SIZE": size,
            "PRODUCT_WIDTH": recurrent.shape[1],
            "STATE_WIDTH": recurrent.shape[2],
            "HIDDEN_SCALE": 1.0 if self.keep_hidden is None else 1 / (1 - self.rate),
            "CELL_SCALE": 1.0 if self.keep_cell is None else 1 / (1 - self.rate),
        }


def _launcher(kernel: Any, tensors: tuple[Any, ...], joined: bool, constants: dict[str, Any], like: Tensor) -> Launcher:
    """`like` is a sequence of the cells'."""
    (groups, _, rows, _), size, precision = like.shape, constants["SIZE"], dot_precision(like)
    units = 16 if joined else block(size, 16, _BLOCK)
    # Without tensor cores, a product's operands all pass through registers.
    height, depth = (32, 64) if joined and precision == "tf32" else (_BLOCK // units, 16)
    tile = {"ROWS": height, "UNITS": units, "DEPTH": depth, "PRECISION": precision}
    return Launcher(kernel, (cdiv(size, units), cdiv(rows, height), groups), tensors, constants | tile)


def four_gates(weight: Tensor, recurrent: Tensor, input_bias: Tensor, hidden_bias: Tensor) -> tuple[Tensor, ...]:
    """From PyTorch's LSTM or GRU weights: the input weight, recurrent weight and bias of the kernels' four gates."""
    size = recurrent.shape[1]
    if len(weight) == 4 * size:
        return weight, recurrent, input_bias + hidden_bias
    weight, bias, last_bias = gate_weights(weight, input_bias, hidden_bias)
    return F.pad(weight, (0, 0, 0, size)), F.pad(recurrent, (0, 0, size, 0)), torch.cat([bias, last_bias])


class CellsForward:
    """Fills the first columns of `state`.

    `recurrent` is (groups, product width, state width). Columns of the state past the cell's size, and of the product
    past its gates, are the caller's.
    """

    def __init__(self, cell: Cell, from_input: Tensor, recurrent: Tensor) -> None:
        groups, steps, rows, width = from_input.shape
        size, new = width // 4, from_input.new_empty
        self.state = new(groups, steps, rows, recurrent.shape[2])
        self.gates, self.befores = new(from_input.shape), new(groups, steps, rows, size)
        self.product = from_input.new_zeros(groups, rows, recurrent.shape[1])
        self.constants = cell.constants(size, recurrent)
        carry = from_input.new_zeros(2, groups, rows, size, dtype=exact_dtype(from_input))
        weight, self._joined = recurrent.contiguous() if cell.joined else None, cell.joined
        inputs = (from_input.contiguous(), self.product, weight, cell.keep_hidden, cell.keep_cell)
        tensors = (*inputs, carry, self.gates, self.befores, self.state)
        self._cell = _launcher(cell_forward, tensors, cell.joined, self.constants, self.state)
        self._counts, self._weight, self._state_at = (steps, rows), recurrent.mT, self.state.unbind(1)

    def step(self, t: int) -> None:
        if t and not self._joined:
            torch.bmm(self._state_at[t - 1], self._weight, out=self.product)
        self._cell(t, *self._counts)


class CellsBackward:
    """Fills `d_gates`, in descending steps. `product` holds what the state's gradient owes to the next step."""

    def __init__(
        self,
        constants: dict[str, Any],
        joined: bool,
        gates: Tensor,
        befores: Tensor,
        recurrent: Tensor,
        d_state: Tensor,
    ) -> None:
        groups, steps, rows, size = befores.shape
        self.d_state = d_state.contiguous()
        self.d_gates = gates.new_empty(groups, steps, rows, recurrent.shape[1])
        if recurrent.shape[1] > 4 * size:
            self.d_gates[..., 4 * size :].zero_()
        self.product = gates.new_zeros(groups, rows, recurrent.shape[2])
        carry = gates.new_zeros(2, groups, rows, size, dtype=exact_dtype(gates))
        self._constants, self._joined, self._tape = constants, joined, (gates, befores, carry, self.d_gates)
        self._counts, self._weight, self._d_gates_at = (steps, rows), recurrent, self.d_gates.unbind(1)
        self._through: tuple[tuple[Tensor, ...], Tensor] | None = None
        if joined:
            self._plan(None, self.d_gates, recurrent.contiguous())
        else:
            self._plan(self.product, None, None)

    def _plan(self, product: Tensor | None, operand: Tensor | None, weight: Tensor | None) -> None:
        width = 0 if weight is None else weight.shape[-2]
        tensors, constants = (
            (self.d_state, product, operand, weight, *self._tape),
            self._constants | {"OPERAND_WIDTH": width},
        )
        self._cell = _launcher(cell_backward, tensors, self._joined, constants, self.d_gates)
        self._parts, self._needs_product = 0 if operand is None else operand.shape[-1] // width, product is not None

    def add_through(self, d_outputs: Tensor, weight: Tensor) -> None:
        """For a caller that reads `product` before each step, and puts h through `weight` (outputs, size).

        `d_outputs` (steps, rows, parts * outputs) holds shares of its gradient, by the time that a step is taken.
        """
        if self._joined:
            self._plan(self.product, d_outputs, weight.contiguous())
        else:  # with the weight repeated, the product also adds up the shares
            self._through = d_outputs.unbind(), weight.repeat(d_outputs.shape[2] // len(weight), 1)

    def step(self, t: int) -> None:
        if self._through:
            self.product[0, :, : self._constants["SIZE"]].addmm_(self._through[0][t], self._through[1])
        self._cell(t, *self._counts, self._parts)
        if t and self._needs_product:
            torch.bmm(self._d_gates_at[t], self._weight, out=self.product)

    def gradients(self, state: Tensor) -> tuple[Tensor, Tensor]:
        """Those of `from_input` and `recurrent`, after the last step."""
        d_recurrent = self.d_gates[:, 1:].flatten(1, 2).mT @ state[:, :-1].flatten(1, 2)
        return self.d_gates[..., : 4 * self._constants["SIZE"]], d_recurrent


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, cell: Cell, from_input: Tensor, recurrent: Tensor) -> Tensor:
        cells = CellsForward(cell, from_input, recurrent)
        for t in range(from_input.shape[1]):
            cells.step(t)
        ctx.constants, ctx.joined = cells.constants, cell.joined
        ctx.save_for_backward(cells.gates, cells.befores, recurrent, cells.state)
        return cells.state

    @staticmethod
    @own_backward
    def backward(ctx: Any, d_state: Tensor) -> tuple[Tensor | None, ...]:
        gates, befores, recurrent, state = ctx.saved_tensors
        cells = CellsBackward(ctx.constants, ctx.joined, gates, befores, recurrent, d_state)
        for t in reversed(range(state.shape[1])):
            cells.step(t)
        return None, *cells.gradients(state)


def run_rnn(cell: Cell, x: Tensor, *weights: Tensor) -> Tensor:
    """(steps, rows, inputs) -> (steps, rows, size), with the weights of one of PyTorch's cells, in its order."""
    weight, recurrent, bias = four_gates(*weights)
    from_input = F.linear(x, weight, bias)
    return _Recurrence.apply(cell, from_input[None], recurrent.to(from_input.dtype)[None]).squeeze(0)


def try_cells(cell: Cell, like: Tensor, groups: int, rows: int, size: int) -> None:
    """A short forward and backward pass, to be timed."""
    shapes = (groups, _STEPS_TRIED, rows, 4 * size), (groups, 4 * size, size)
    inputs = [like.new_zeros(shape, dtype=product_dtype(like)).requires_grad_() for shape in shapes]
    state = _Recurrence.apply(cell, *inputs)
    torch.autograd.grad(state, inputs, state.detach())


def run_bidirectional(rnn: torch.nn.RNNBase, x: Tensor, mirror: Tensor, joined: bool) -> Tensor:
    """(batch, length, inputs) -> (batch, length, 2 * size). `mirror` reverses each row within its own length."""
    (batch, length, _), device = x.shape, x.device
    weights = [four_gates(*direction) for direction in rnn.all_weights]
    weight, recurrent, bias = (torch.stack(pair) for pair in zip(*weights, strict=True))
    rows = torch.arange(batch, device=device)[:, None]
    times = torch.stack([torch.arange(length, device=device).expand_as(mirror), mirror])  # (2, batch, length)

    inputs = x.flatten(0, 1).index_select(0, (rows * length + times).mT.flatten()).unflatten(0, (2, -1))
    from_input = torch.baddbmm(bias[:, None], inputs, weight.mT).unflatten(1, (length, batch))
    hidden = _Recurrence.apply(Cell(rnn.mode == "LSTM", joined), from_input, recurrent.to(from_input.dtype))
    places = (torch.arange(2, device=device)[:, None, None] * length + times) * batch + rows
    return hidden.flatten(0, 2).index_select(0, places.permute(1, 2, 0).flatten()).view(batch, length, -1)
