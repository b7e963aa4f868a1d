"""The fused attention's backward pass, on packed rows.

With a = softmax(e), prior = lerp(reached, moved, u) + floor, and w = a * prior / total:

    d_raw = (d_w - sum(d_w * w)) / total      d_a = d_raw * prior + d_cumulative      d_prior = d_raw * a
    d_e = a * (d_a - sum(d_a * a))            and, for sigmoid attention, times sigmoid(-e)
    d_z = d_e * s * (1 - s) * 4v              for e = v . tanh(z) and s = sigmoid(2z)

The factor 4v is the same at every step, so it is folded into the weights and applied to the sums at the end.
"""

import torch
from torch import Tensor

from stretto.ops.attention.fused.forward import AttentionInputs, AttentionTape, Scores, forward_attention_start
from stretto.ops.attention.reference import FIRST_TRANSITION, FORWARD_FLOOR, AttentionOptions
from stretto.ops.common.matmul import weight_gradient
from stretto.ops.common.pointwise import sigmoid_backward
from stretto.ops.common.ragged import RaggedSteps


class _WindowFolder:
    """Sums the gradients of all shifts of a sequence back onto the sequence."""

    def __init__(self, steps: RaggedSteps, like: Tensor, kernel: int, tokens: int) -> None:
        # Shift k is written k places to the right, so a plain sum over the shifts lines them up.
        padded = like.new_zeros(2, kernel, steps.batch, tokens + kernel - 1)
        channel, shift, row, _ = padded.stride()
        skewed = padded.as_strided((2, kernel, steps.batch, tokens), (channel, shift + 1, row, 1))
        centre = padded.narrow(3, kernel // 2, tokens)
        self._views = {rows: (skewed[:, :, :rows], centre[:, :, :rows]) for rows in set(steps.sizes)}

    def fold(self, d_windows: Tensor, rows: int) -> Tensor:
        """(2 * kernel, rows * tokens) -> (2, rows, tokens)."""
        skewed, centre = self._views[rows]
        skewed.copy_(d_windows.view(skewed.shape))
        return centre.sum(1)


class _ForwardAttentionBackward:
    """The part of a step between the normalised weights and the final ones."""

    def __init__(self, steps: RaggedSteps, tape: AttentionTape, d_weights: Tensor, has_agent: bool) -> None:
        first_reached, first_moved = forward_attention_start(d_weights, d_weights.shape[1])
        reached = steps.previous(tape.weights(), first_reached)
        moved = steps.previous(tape.weights(shift=1), first_moved)
        transition = steps.previous(tape.transitions, FIRST_TRANSITION)
        to_prior = tape.normalised / tape.totals
        self._weights = steps.split(tape.weights())
        self._to_normalised = steps.split((torch.lerp(reached, moved, transition) + FORWARD_FLOOR) / tape.totals)
        self._to_reached = steps.split(to_prior * (1 - transition))
        self._to_moved = steps.split((to_prior * transition)[:, 1:])
        self._d_reached = steps.lagged(d_weights, d_weights[:0])
        self._d_moved = steps.lagged(d_weights[:, :-1], d_weights[:0])

        self.d_agent_logits = torch.zeros_like(tape.transitions)  # (N, 1)
        self._d_logit_before = steps.lagged(self.d_agent_logits, d_weights[:0])
        self._to_logit = None
        if has_agent:
            self._to_logit = steps.split(to_prior * (moved - reached) * transition * (1 - transition))

    def step(self, t: int, d_weights: Tensor) -> Tensor:
        """Pass gradients to step t - 1, and return that of the normalised weights."""
        centred = d_weights - (d_weights * self._weights[t]).sum(1, keepdim=True)
        if t:
            self._d_reached[t].addcmul_(centred, self._to_reached[t])
            self._d_moved[t].addcmul_(centred[:, 1:], self._to_moved[t])
            if self._to_logit is not None:
                torch.sum(centred * self._to_logit[t], 1, keepdim=True, out=self._d_logit_before[t])
        return centred.mul_(self._to_normalised[t])


class AttentionBackward:
    """Reads each step's context gradient from `d_state`, and adds the query's gradient beside it."""

    def __init__(
        self,
        steps: RaggedSteps,
        options: AttentionOptions,
        inputs: AttentionInputs,
        tape: AttentionTape,
        d_weights: Tensor,
        d_state: Tensor,
    ) -> None:
        self._steps, self._inputs, self._tape, self._d_state = steps, inputs, tape, d_state
        batch, tokens, size = inputs.keys.shape
        query_size = inputs.query.shape[1]
        self._scores = Scores(steps, inputs, tape.history, tape.doubled_queries)
        self._folder = _WindowFolder(steps, d_state, options.location_kernel, tokens)
        self._factor = 4 * inputs.energy
        self._query_weight = inputs.query * self._factor[:, None]
        self._location_weight = inputs.location.T * self._factor
        self._memory_transposed = steps.prefixes(inputs.memory.transpose(1, 2))
        self._normalised = steps.split(tape.normalised)
        self._sigmoid_slope = steps.split(torch.sigmoid(-tape.energies)) if options.norm == "sigmoid" else None

        # Sums over the steps, all still without the factor.
        self._d_keys = d_state.new_zeros(batch, tokens, size)
        self._d_location = d_state.new_zeros(2 * options.location_kernel, size)
        self._d_energy_weight = d_state.new_zeros(size)
        self._d_queries = torch.empty_like(tape.doubled_queries)
        self._d_energies = torch.empty_like(tape.energies)

        d_weights = d_weights.clone(memory_format=torch.contiguous_format)
        self._d_weights_at = steps.split(d_weights)
        self._d_weights_before = steps.lagged(d_weights, d_weights[:0])
        self._d_cumulative = steps.prefixes(d_state.new_zeros(batch, tokens))
        self._d_keys_at = steps.prefixes(self._d_keys)
        self._d_queries_at = steps.split(self._d_queries)
        self._d_energies_at = steps.split(self._d_energies)
        self._d_state_at = steps.split(d_state)
        self._d_query_at = steps.split(d_state[:, :query_size])
        self._d_context_at = steps.split(d_state[:, None, query_size:])
        self._forward_attention = None
        if options.forward_attention:
            self._forward_attention = _ForwardAttentionBackward(steps, tape, d_weights, inputs.agent is not None)
            self._d_agent_logit_at = steps.split(self._forward_attention.d_agent_logits)

    def step(self, t: int) -> None:
        """Steps come in descending order."""
        if self._inputs.agent is not None:
            self._d_state_at[t].addcmul_(self._d_agent_logit_at[t], self._inputs.agent)
        d_weights = self._d_weights_at[t].add_(torch.bmm(self._d_context_at[t], self._memory_transposed[t])[:, 0])
        if self._forward_attention is not None:
            d_weights = self._forward_attention.step(t, d_weights)
        d_weights.add_(self._d_cumulative[t])
        d_energies = torch._softmax_backward_data(
            d_weights, self._normalised[t], 1, d_weights.dtype, grad_input=self._d_energies_at[t]
        )
        if self._sigmoid_slope is not None:
            d_energies.mul_(self._sigmoid_slope[t])

        scores, flat_scores, windows = self._scores.at(t)
        self._d_energy_weight.addmv_(flat_scores.T, d_energies.view(-1))
        sigmoid_backward(d_energies[..., None], scores, out=scores)  # both views now hold d_z without the factor
        self._d_keys_at[t].add_(scores)
        self._d_query_at[t].addmm_(torch.sum(scores, 1, out=self._d_queries_at[t]), self._query_weight)
        if t:
            self._d_location.addmm_(windows, flat_scores)
            d_history = self._folder.fold(self._location_weight @ flat_scores.T, len(scores))
            self._d_weights_before[t].add_(d_history[0])
            self._d_cumulative[t].add_(d_history[1])

    def gradients(self, state: Tensor) -> AttentionInputs:
        """The gradient of each input, after the last step. `state` is the forward pass's queries and contexts."""
        steps, inputs = self._steps, self._inputs
        query_size = inputs.query.shape[1]
        d_memory = steps.unpack(self._tape.weights()).transpose(1, 2) @ steps.unpack(self._d_state[:, query_size:])
        d_offset = self._d_energies.sum()
        d_agent = d_agent_bias = None
        if self._forward_attention is not None and inputs.agent is not None:
            d_logits = self._forward_attention.d_agent_logits
            d_agent, d_agent_bias = d_logits[:, 0] @ state, d_logits.sum(0)
        return AttentionInputs(
            memory=d_memory[steps.order],
            keys=self._d_keys * self._factor,
            query=weight_gradient(self._d_queries, state[:, :query_size]) * self._factor[:, None],
            location=(self._d_location * self._factor).T,
            energy=2 * self._d_energy_weight - d_offset,
            energy_bias=None if inputs.energy_bias is None else d_offset[None],
            agent=d_agent,
            agent_bias=d_agent_bias,
        )
