"""The attention kernels' buffers, block sizes and launches."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from stretto.ops.attention.kernels.backward import (
    attention_energies_backward,
    attention_sums_backward,
    attention_weights_backward,
)
from stretto.ops.attention.kernels.forward import attention_context, attention_energies
from stretto.ops.attention.reference import AttentionOptions
from stretto.ops.common.kernels import Launcher, block, cdiv, dot_precision, launch
from stretto.ops.rnn.kernels.recurrence import CellsBackward, CellsForward

_TILE = 1 << 13  # elements of the largest operand that a program holds
_SUM_PROGRAMS, _LEAST_SPAN = 1024, 4  # enough to fill any GPU, and the fewest steps that are worth one


class Operands(NamedTuple):
    """What the kernels differentiate. The first three are in the products' type."""

    memory: Tensor  # (rows, tokens, memory size)
    keys: Tensor  # (rows, tokens, size)
    query: Tensor  # (size, query size)
    location: Tensor  # (taps, size)
    energy: Tensor  # (size,)
    energy_bias: Tensor | None
    agent_bias: Tensor | None


class Tape(NamedTuple):
    history: Tensor
    queries: Tensor
    energies: Tensor | None  # for sigmoid attention
    normalised: Tensor | None  # these two for forward attention
    transitions: Tensor | None


def padded_taps(options: AttentionOptions) -> int:
    return block(2 * options.location_kernel, 16, 512)


def _layer_constants(options: AttentionOptions, like: Tensor, most_units: int = 128) -> dict[str, Any]:
    taps, precision = padded_taps(options), dot_precision(like)
    if precision == "ieee":  # without tensor cores, a product's operands all pass through registers
        most_units //= 4
    return {
        "SIZE": options.size,
        "KERNEL": options.location_kernel,
        "TAPS": taps,
        "CHUNK": 32 if taps <= 64 else 16,
        "UNITS": block(options.size, 16, min(most_units, _TILE // taps)),
        "PRECISION": precision,
        "num_warps": 8,
        "num_stages": 1,
    }


def _row_block(tokens: int) -> int:
    """Texts of up to 256 tokens share one compilation."""
    return block(tokens, 256, 1 << 20)


class AttentionForward:
    """Reads each step's query from `cells.state`, and writes the context beside it."""

    def __init__(self, options: AttentionOptions, given: Operands, token_counts: Tensor, cells: CellsForward) -> None:
        (rows, tokens, memory_size), state, new = given.memory.shape, cells.state[0], given.energy.new_empty
        steps, query_size, forward = len(state), given.query.shape[1], options.forward_attention
        energies = new(steps, rows, tokens)
        self.tape = tape = Tape(
            history=new(steps, rows, 2, tokens),
            queries=state.new_empty(steps, rows, options.size),
            energies=energies if options.norm == "sigmoid" else None,
            normalised=new(steps, rows, tokens) if forward else None,
            transitions=new(steps, rows) if forward else None,
        )
        self._tokens, self._weight = tokens, given.query.T
        self._hidden_at, self._query_at = state[..., :query_size].unbind(), tape.queries.unbind()

        layer = _layer_constants(options, state)
        self._energies = Launcher(
            attention_energies,
            (rows, cdiv(tokens, layer["CHUNK"])),
            (tape.history, tape.queries, given.keys, given.location, given.energy, given.energy_bias, energies),
            layer,
        )
        columns = block(memory_size, 1, 2 * _TILE // _row_block(tokens))
        inputs = (energies, token_counts, given.memory, cells.product, given.agent_bias)
        self._context = Launcher(
            attention_context,
            (rows, cdiv(memory_size, columns)),
            (*inputs, tape.history, tape.normalised, tape.transitions, state),
            {
                "QUERY": query_size,
                "MEMORY": memory_size,
                "PRODUCT_WIDTH": cells.product.shape[2],
                "SIGMOID": options.norm == "sigmoid",
                "ROW": _row_block(tokens),
                "COLUMNS": columns,
                "num_warps": 8,
            },
        )

    def step(self, t: int) -> None:
        torch.mm(self._hidden_at[t], self._weight, out=self._query_at[t])
        self._energies(t, self._tokens)
        self._context(t, self._tokens)


class AttentionBackward:
    """Reads each step's context gradient from `cells`, and has them add the query's gradient."""

    def __init__(
        self, options: AttentionOptions, given: Operands, tape: Tape, d_alignments: Tensor, cells: CellsBackward
    ) -> None:
        self._options, self._given, self._tape, self._d_gates = options, given, tape, cells.d_gates
        (steps, rows, tokens), (size, query_size) = d_alignments.shape, given.query.shape
        memory_size, layer, zeros = given.memory.shape[2], _layer_constants(options, given.keys), given.energy.new_zeros
        self._tokens, chunks = tokens, cdiv(tokens, layer["CHUNK"])
        d_windows, d_cumulative, d_weights = (
            zeros(rows, layer["TAPS"], tokens),
            zeros(2, rows, tokens),
            zeros(rows, tokens),
        )
        d_reached = zeros(rows, 2, tokens) if options.forward_attention else None
        self._d_energies = given.energy.new_empty(steps, rows, tokens)
        self._d_contexts = given.keys.new_empty(steps, rows, memory_size)
        self._d_queries = given.energy.new_empty(steps, rows, chunks * size)
        d_queries = torch.empty_like(self._d_queries, dtype=given.keys.dtype)  # for the cells' products
        cells.add_through(d_queries, given.query)

        inputs = (d_alignments.contiguous(), cells.d_state, cells.product, given.memory, d_windows, d_reached)
        self._weights = Launcher(
            attention_weights_backward,
            (rows, chunks),
            (*inputs, d_cumulative, d_weights, self._d_contexts),
            {name: layer[name] for name in ("KERNEL", "TAPS", "CHUNK", "num_warps", "num_stages")}
            | {"QUERY": query_size, "MEMORY": memory_size, "COLUMNS": block(memory_size, 16, 512)},
        )
        self._layer = (tape.history, tape.queries, given.keys, given.location, given.energy)
        of_row = (tape.energies, tape.normalised, tape.transitions, d_weights, d_cumulative, d_reached)
        d_gates = None if given.agent_bias is None else cells.d_gates
        self._energies = Launcher(
            attention_energies_backward,
            (rows, chunks),
            (*self._layer, *of_row, d_gates, self._d_energies, d_queries, self._d_queries, d_windows),
            layer | {"QUERY": query_size, "PRODUCT_WIDTH": cells.d_gates.shape[3], "ROW": _row_block(tokens)},
        )

    def step(self, t: int) -> None:
        self._weights(t, self._tokens)
        self._energies(t, self._tokens)

    def gradients(self, state: Tensor) -> Operands:
        """After the last step."""
        given, (steps, rows, tokens) = self._given, self._d_energies.shape
        (size, query_size), layer = given.query.shape, _layer_constants(self._options, state, most_units=32)
        chunks, unit_blocks, new = cdiv(tokens, layer["CHUNK"]), cdiv(size, layer["UNITS"]), given.energy.new_empty
        span = max(cdiv(steps, cdiv(_SUM_PROGRAMS, rows * chunks * unit_blocks)), _LEAST_SPAN)
        parts = cdiv(steps, span)
        programs = parts * rows * chunks
        shares = new(parts, rows, tokens, size), new(programs, layer["TAPS"], size), new(programs, size)
        grid, counts = (parts * rows, chunks, unit_blocks), (steps, span, rows, tokens)
        launch(attention_sums_backward, grid, *self._layer, self._d_energies, *shares, *counts, **layer)
        d_keys, d_location, d_energy = (share.sum(0) for share in shares)

        weights = self._tape.history[:, :, 0].to(state.dtype)
        d_queries = self._d_queries.view(steps * rows, chunks, size).sum(1).to(state.dtype)
        d_logits = self._d_gates[..., 4 * query_size : 4 * query_size + 1]
        return Operands(
            memory=weights.permute(1, 2, 0) @ self._d_contexts.transpose(0, 1),
            keys=d_keys,
            query=d_queries.T @ state.flatten(0, 2)[:, :query_size],
            location=d_location,
            energy=d_energy,
            energy_bias=None if given.energy_bias is None else self._d_energies.sum()[None],
            agent_bias=None if given.agent_bias is None else d_logits.sum(dtype=given.agent_bias.dtype)[None],
        )
