"""The fused attention's forward pass, on packed rows. `../reference.py` states the computation plainly."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from stretto.ops.attention.reference import (
    FIRST_TRANSITION,
    FORWARD_FLOOR,
    FORWARD_START,
    AttentionOptions,
    LocationAttention,
)
from stretto.ops.common.mixed_precision import lowered, no_autocast
from stretto.ops.common.ragged import RaggedSteps


class AttentionInputs(NamedTuple):
    """What the fused passes differentiate, with rows in sorted order."""

    memory: Tensor  # (batch, tokens, memory size)
    keys: Tensor  # (batch, tokens, size)
    query: Tensor  # (size, query size)
    location: Tensor  # (size, 2 * kernel): the convolution and the layer after it, multiplied out
    energy: Tensor  # (size,)
    energy_bias: Tensor | None  # (1,)
    agent: Tensor | None  # (query size + memory size,)
    agent_bias: Tensor | None  # (1,)

    @classmethod
    def of(cls, attention: LocationAttention, memory: Tensor) -> "AttentionInputs":
        agent, memory = attention.agent, lowered(memory)
        with no_autocast(memory):
            location = attention.location.weight @ attention.location_conv.weight.flatten(1)
        return cls(
            memory,
            attention.keys(memory),
            attention.query.weight,
            location,
            attention.energy.weight[0],
            attention.energy.bias,
            None if agent is None else agent.weight[0],
            None if agent is None else agent.bias,
        )

    def kept_as(self, dtype: torch.dtype) -> "AttentionInputs":
        return self._replace(memory=self.memory.to(dtype), keys=self.keys.to(dtype))


class Scores:
    """The hidden layer, s = sigmoid(2z) for z = query + location + keys, in buffers that every step reuses.

    It is the largest tensor in the decoder and too large to keep, so the backward pass computes it again.
    tanh(z) = 2s - 1, and the factors of 2 are folded into the weights on either side.
    """

    def __init__(self, steps: RaggedSteps, inputs: AttentionInputs, history: Tensor, doubled_queries: Tensor) -> None:
        batch, tokens, size = inputs.keys.shape
        kernel = inputs.location.shape[1] // 2
        self._location = (2 * inputs.location).T.contiguous()
        self._keys = steps.prefixes(2 * inputs.keys)
        self._queries = steps.split(doubled_queries[:, None])
        # (rows, 2, kernel, tokens): every shift of the weights and of their running sum.
        shifts = history.unfold(2, tokens, 1)
        self._shifts = steps.lagged(shifts, history.new_zeros(batch, 2, kernel, tokens))

        scores = history.new_empty(batch, tokens, size)
        windows = history.new_empty(2 * kernel * batch * tokens)
        self._sizes = steps.sizes
        self._buffers = {}
        for rows in set(steps.sizes):
            flat = windows[: 2 * kernel * rows * tokens].view(2 * kernel, rows * tokens)
            by_row = flat.view(2, kernel, rows, tokens).permute(2, 0, 1, 3)
            self._buffers[rows] = (scores[:rows], scores[:rows].flatten(0, 1), by_row, flat, flat.T)

    def at(self, t: int) -> tuple[Tensor, Tensor, Tensor]:
        """s as (rows, tokens, size) and as (rows * tokens, size), and the windows (2 * kernel, rows * tokens)."""
        scores, flat_scores, windows_by_row, windows, windows_transposed = self._buffers[self._sizes[t]]
        windows_by_row.copy_(self._shifts[t])
        torch.add(self._keys[t], self._queries[t], out=scores)
        flat_scores.addmm_(windows_transposed, self._location).sigmoid_()
        return scores, flat_scores, windows


class AttentionTape(NamedTuple):
    """What the backward pass needs."""

    doubled_queries: Tensor  # (N, size)
    history: Tensor  # (N, 2, tokens + kernel - 1): the weights and their running sum, zero-padded for the convolution
    normalised: Tensor  # (N, tokens): the weights before forward attention
    energies: Tensor  # (N, tokens)
    totals: Tensor  # (N, 1): what forward attention divided by
    transitions: Tensor  # (N, 1)

    def weights(self, shift: int = 0) -> Tensor:
        """(N, tokens); with `shift=1`, moved on by one token."""
        tokens = self.energies.shape[1]
        return self.history[:, 0].narrow(1, (self.history.shape[2] - tokens) // 2 - shift, tokens)

    def kept_as(self, dtype: torch.dtype) -> "AttentionTape":
        """The weights stay as they are: forward attention's are too small for half precision."""
        return self._replace(doubled_queries=self.doubled_queries.to(dtype))


def forward_attention_start(like: Tensor, tokens: int) -> tuple[Tensor, Tensor]:
    """Where forward attention stands before step 0, (1, tokens), and the same moved on by one token."""
    reached = F.pad(like.new_ones(1, 1), (0, tokens - 1), value=FORWARD_START)
    return reached, F.pad(reached[:, :-1], (1, 0))


class AttentionForward:
    """Reads each step's query from `state` (N, query size + memory size), and writes the context beside it."""

    def __init__(
        self, steps: RaggedSteps, options: AttentionOptions, inputs: AttentionInputs, visible: Tensor, state: Tensor
    ) -> None:
        self._options, self._inputs = options, inputs
        batch, tokens, size = inputs.keys.shape
        rows, margin, query_size = len(state), options.location_kernel // 2, inputs.query.shape[1]
        self.tape = tape = AttentionTape(
            doubled_queries=state.new_empty(rows, size),
            history=state.new_zeros(rows, 2, tokens + 2 * margin),
            normalised=state.new_empty(rows, tokens),
            energies=state.new_empty(rows, tokens),
            totals=state.new_ones(rows, 1),
            transitions=state.new_full((rows, 1), FIRST_TRANSITION),
        )
        self._scores = Scores(steps, inputs, tape.history, tape.doubled_queries)
        self._query_weight = (2 * inputs.query).T.contiguous()
        self._energy_weight = 2 * inputs.energy
        offset = -inputs.energy.sum() if inputs.energy_bias is None else inputs.energy_bias - inputs.energy.sum()
        self._energy_offset = steps.prefixes(torch.where(visible, offset, -torch.inf))
        self._memory = steps.prefixes(inputs.memory)

        self._state = steps.split(state)
        self._query = steps.split(state[:, :query_size])
        self._context = steps.split(state[:, None, query_size:])
        self._doubled_query = steps.split(tape.doubled_queries)
        self._energies = steps.split(tape.energies)
        self._normalised = steps.split(tape.normalised)
        self._weights = steps.split(tape.weights())
        cumulative = tape.history[:, 1, margin : margin + tokens]
        self._cumulative = steps.split(cumulative)
        self._cumulative_before = steps.lagged(cumulative, state.new_zeros(batch, tokens))
        if options.forward_attention:
            reached, moved = forward_attention_start(state, tokens)
            self._reached = steps.lagged(tape.weights(), reached)
            self._moved = steps.lagged(tape.weights(shift=1), moved)
            self._totals = steps.split(tape.totals)
            self._transition = steps.split(tape.transitions[:, 0])
            self._transition_before = steps.lagged(tape.transitions, state.new_full((1, 1), FIRST_TRANSITION))

    def step(self, t: int) -> None:
        torch.mm(self._query[t], self._query_weight, out=self._doubled_query[t])
        scores, _, _ = self._scores.at(t)
        energies = torch.add(self._energy_offset[t], scores @ self._energy_weight, out=self._energies[t])
        if self._options.norm == "sigmoid":
            energies = F.logsigmoid(energies)
        weights = torch.softmax(energies, 1, out=self._normalised[t])
        torch.add(self._cumulative_before[t], weights, out=self._cumulative[t])
        if self._options.forward_attention:
            prior = torch.lerp(self._reached[t], self._moved[t], self._transition_before[t]).add_(FORWARD_FLOOR)
            weights = weights * prior
            weights.div_(torch.sum(weights, 1, keepdim=True, out=self._totals[t]))
        self._weights[t].copy_(weights)
        self._context[t].copy_(torch.bmm(weights[:, None], self._memory[t]))
        agent, agent_bias = self._inputs.agent, self._inputs.agent_bias
        if agent is not None and agent_bias is not None:
            torch.addmv(agent_bias, self._state[t], agent, out=self._transition[t]).sigmoid_()
