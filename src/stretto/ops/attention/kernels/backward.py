"""The attention's backward kernels. `../fused/backward.py` derives the formulas.

A step hands these to the step before it:

    d_windows     (rows, TAPS, tokens)   through the location filters
    d_reached     (rows, 2, tokens)      through forward attention's prior, by staying and by moving on
    d_cumulative  (2, rows, tokens)      steps write its two halves in turn
"""

import triton
import triton.language as tl

from stretto.ops.attention.kernels.forward import forward_prior, hidden_layer, load_layer, load_windows
from stretto.ops.common.kernels import sigmoid


@triton.jit(do_not_specialize=["t", "tokens"])
def attention_weights_backward(
    d_alignments,
    d_state,
    product,
    memory,
    d_windows,
    d_reached,
    d_cumulative,
    d_weights,
    d_contexts,
    t,
    tokens,
    QUERY: tl.constexpr,
    MEMORY: tl.constexpr,
    KERNEL: tl.constexpr,
    TAPS: tl.constexpr,
    CHUNK: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """Gathers the gradients of the weights and of their running sum. A program for each row and chunk of tokens."""
    row, rows = tl.program_id(0).to(tl.int64), tl.num_programs(0)
    now, token = t.to(tl.int64) * rows + row, tl.program_id(1) * CHUNK + tl.arange(0, CHUNK)
    live = token < tokens
    total = tl.load(d_alignments + now * tokens + token, live, other=0)
    if d_reached is not None:
        total += tl.load(d_reached + 2 * row * tokens + token, live, other=0)
        total += tl.load(d_reached + (2 * row + 1) * tokens + token + 1, token + 1 < tokens, other=0)
    later = tl.load(d_cumulative + ((t + 1) % 2 * rows + row) * tokens + token, live, other=0)
    tap = tl.arange(0, TAPS)[:, None]
    reader = token[None, :] - (tap % KERNEL - KERNEL // 2)
    exists = (tap < 2 * KERNEL) & (reader >= 0) & (reader < tokens)
    folded = tl.load(d_windows + row * TAPS * tokens + (tap * tokens + reader), exists, other=0)

    for start in range(0, MEMORY, COLUMNS):
        column = start + tl.arange(0, COLUMNS)
        inside = column < MEMORY
        place = row * tokens * MEMORY + (token[:, None] * MEMORY + column[None, :])
        values = tl.load(memory + place, live[:, None] & inside[None, :], other=0)
        d_context = tl.load(d_state + now * (QUERY + MEMORY) + QUERY + column, inside, other=0).to(total.dtype)
        d_context += tl.load(product + row * (QUERY + MEMORY) + QUERY + column, inside, other=0).to(total.dtype)
        total += tl.sum(values.to(total.dtype) * d_context[None, :], 1)
        tl.store(d_contexts + now * MEMORY + column, d_context, inside & (tl.program_id(1) == 0))
    tl.store(d_weights + row * tokens + token, total + tl.sum(tl.where(tap < KERNEL, folded, 0), 0), live)
    later += tl.sum(tl.where(tap < KERNEL, 0, folded), 0)
    tl.store(d_cumulative + (t % 2 * rows + row) * tokens + token, later, live)


@triton.jit(do_not_specialize=["t", "tokens"])
def attention_energies_backward(
    history,
    queries,
    keys,
    location,
    energy,
    energies,
    normalised,
    transitions,
    d_weights,
    d_cumulative,
    d_reached,
    d_gates,
    d_energies,
    d_queries,
    exact_d_queries,
    d_windows,
    t,
    tokens,
    QUERY: tl.constexpr,
    PRODUCT_WIDTH: tl.constexpr,
    ROW: tl.constexpr,
    SIZE: tl.constexpr,
    KERNEL: tl.constexpr,
    TAPS: tl.constexpr,
    CHUNK: tl.constexpr,
    UNITS: tl.constexpr,
    PRECISION: tl.constexpr,
):
    """A program for each row and chunk of tokens, which leaves its share of the query's gradient in `d_queries`.

    The shares nearly cancel, so the weight's gradient is summed from their fp32 copies in `exact_d_queries`.
    `energies` is None for softmax attention, and `d_gates` without a transition agent.
    """
    row, rows, chunk = tl.program_id(0).to(tl.int64), tl.num_programs(0), tl.program_id(1)
    now, every, token = t.to(tl.int64) * rows + row, tl.arange(0, ROW), chunk * CHUNK + tl.arange(0, CHUNK)
    live = every < tokens
    windows = load_windows(history, token, t, now, rows, tokens, KERNEL, TAPS)
    weights = tl.load(history + now * 2 * tokens + every, live, other=0)
    d = tl.load(d_weights + row * tokens + every, live, other=0)
    d_sum = tl.load(d_cumulative + (t % 2 * rows + row) * tokens + every, live, other=0)
    if normalised is not None:
        d -= tl.sum(d * weights, 0)
        weights, transition = tl.load(normalised + now * tokens + every, live, other=0), tl.load(transitions + now)
        prior, slope = forward_prior(history, transition, every, t, now, rows, tokens)
        d /= tl.sum(weights * prior, 0)
        d_prior = d * weights
        tl.store(d_reached + 2 * row * tokens + every, d_prior * (1 - transition), live & (chunk == 0))
        tl.store(d_reached + (2 * row + 1) * tokens + every, d_prior * transition, live & (chunk == 0))
        if d_gates is not None:
            d_logit = tl.sum(d_prior * slope, 0) * transition * (1 - transition)
            tl.store(d_gates + now * PRODUCT_WIDTH + 4 * QUERY, d_logit, (chunk == 0) & (t > 0))
        d *= prior
    d += d_sum
    d = weights * (d - tl.sum(d * weights, 0))
    if energies is not None:
        d *= sigmoid(-tl.load(energies + now * tokens + every, live, other=0))
    own = tl.arange(0, ROW // CHUNK)[:, None] == chunk
    d_energy = tl.sum(tl.where(own, tl.reshape(d, [ROW // CHUNK, CHUNK]), 0), 0)
    tl.store(d_energies + now * tokens + token, d_energy, token < tokens)

    d_window = tl.full([CHUNK, TAPS], 0, d.dtype)
    for start in range(0, SIZE, UNITS):
        unit = start + tl.arange(0, UNITS)
        key, filters, weight = load_layer(keys, location, energy, row, token, unit, tokens, SIZE, TAPS)
        hidden = hidden_layer(windows, filters, key, queries, now, unit, SIZE, PRECISION)
        d_layer = d_energy[:, None] * weight[None, :] * (1 - hidden * hidden)
        d_window = tl.dot(d_layer, tl.trans(filters), d_window, input_precision=PRECISION, out_dtype=d.dtype)
        share, d_query = (now * tl.num_programs(1) + chunk) * SIZE + unit, tl.sum(d_layer, 0)
        tl.store(d_queries + share, d_query, unit < SIZE)
        tl.store(exact_d_queries + share, d_query, unit < SIZE)
    place = row * TAPS * tokens + (tl.arange(0, TAPS)[None, :] * tokens + token[:, None])
    tl.store(d_windows + place, d_window, token[:, None] < tokens)


@triton.jit(do_not_specialize=["steps", "span", "rows", "tokens"])
def attention_sums_backward(
    history,
    queries,
    keys,
    location,
    energy,
    d_energies,
    d_keys,
    d_location,
    d_energy,
    steps,
    span,
    rows,
    tokens,
    SIZE: tl.constexpr,
    KERNEL: tl.constexpr,
    TAPS: tl.constexpr,
    CHUNK: tl.constexpr,
    UNITS: tl.constexpr,
    PRECISION: tl.constexpr,
):
    """The gradients that no other step waits for, summed in registers rather than in memory at every step.

    A program for each `span` of steps and row, chunk of tokens, and block of units. The caller adds up their shares.
    """
    part, row = tl.program_id(0) // rows, tl.program_id(0) % rows
    token, unit = tl.program_id(1) * CHUNK + tl.arange(0, CHUNK), tl.program_id(2) * UNITS + tl.arange(0, UNITS)
    key, filters, weight = load_layer(keys, location, energy, row, token, unit, tokens, SIZE, TAPS)
    d_key, d_weight = tl.full([CHUNK, UNITS], 0, weight.dtype), tl.full([CHUNK, UNITS], 0, weight.dtype)
    # Transposed: with TAPS rows the product compiles to wgmma on sm_90, which has been miscompiled in small kernels.
    d_filters = tl.full([UNITS, TAPS], 0, weight.dtype)
    t, end = part * span, tl.minimum((part + 1) * span, steps)
    while t < end:
        now = t.to(tl.int64) * rows + row
        windows = load_windows(history, token, t, now, rows, tokens, KERNEL, TAPS)
        d = tl.load(d_energies + now * tokens + token, token < tokens, other=0)[:, None]
        hidden = hidden_layer(windows, filters, key, queries, now, unit, SIZE, PRECISION)
        d_layer = d * weight[None, :] * (1 - hidden * hidden)
        d_key += d_layer
        d_weight += d * hidden
        d_filters = tl.dot(tl.trans(d_layer), windows, d_filters, input_precision=PRECISION, out_dtype=weight.dtype)
        t += 1

    first, live = tl.program_id(0).to(tl.int64), unit[None, :] < SIZE
    share = first * tl.num_programs(1) + tl.program_id(1)
    tl.store(d_keys + (first * tokens + token[:, None]) * SIZE + unit[None, :], d_key, (token[:, None] < tokens) & live)
    place = (share * TAPS + tl.arange(0, TAPS)[None, :]) * SIZE + unit[:, None]
    tl.store(d_location + place, d_filters, unit[:, None] < SIZE)
    tl.store(d_energy + share * SIZE + unit, tl.sum(d_weight, 0), unit < SIZE)
