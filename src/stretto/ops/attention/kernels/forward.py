"""The attention's forward kernels, and the pieces that the backward kernels compute again."""

import triton
import triton.language as tl

from stretto.ops.attention import reference
from stretto.ops.common.kernels import sigmoid, tanh

_START = tl.constexpr(reference.FORWARD_START)
_FLOOR = tl.constexpr(reference.FORWARD_FLOOR)
_FIRST_TRANSITION = tl.constexpr(reference.FIRST_TRANSITION)


@triton.jit
def load_windows(history, token, t, now, rows, tokens, KERNEL: tl.constexpr, TAPS: tl.constexpr):
    """(tokens, TAPS): the previous step's weights around each token, and then their running sum."""
    tap = tl.arange(0, TAPS)[None, :]
    source = token[:, None] + (tap % KERNEL - KERNEL // 2)
    exists = (tap < 2 * KERNEL) & (source >= 0) & (source < tokens) & (t > 0)
    return tl.load(history + (now - rows) * 2 * tokens + (tap // KERNEL * tokens + source), exists, other=0)


@triton.jit
def load_layer(keys, location, energy, row, token, unit, tokens, SIZE: tl.constexpr, TAPS: tl.constexpr):
    """For these tokens and units, what is the same at every step."""
    live = unit[None, :] < SIZE
    place = row.to(tl.int64) * tokens * SIZE + (token[:, None] * SIZE + unit[None, :])
    key = tl.load(keys + place, (token[:, None] < tokens) & live, other=0)
    filters = tl.load(location + tl.arange(0, TAPS)[:, None] * SIZE + unit[None, :], live, other=0)
    return key, filters, tl.load(energy + unit, unit < SIZE, other=0)


@triton.jit
def hidden_layer(windows, filters, key, queries, now, unit, SIZE: tl.constexpr, PRECISION: tl.constexpr):
    query = tl.load(queries + now * SIZE + unit, unit < SIZE, other=0).to(filters.dtype)
    located = tl.dot(windows, filters, input_precision=PRECISION, out_dtype=filters.dtype)
    return tanh(located + key.to(filters.dtype) + query[None, :])


@triton.jit
def forward_prior(history, transition, token, t, now, rows, tokens):
    """Forward attention's prior, and its slope in the transition."""
    earlier, live = history + (now - rows) * 2 * tokens + token, (token < tokens) & (t > 0)
    reached, moved = tl.load(earlier, live, other=0), tl.load(earlier - 1, live & (token > 0), other=0)
    if t == 0:
        reached = (token == 0).to(reached.dtype) + (token > 0).to(reached.dtype) * _START
        moved = (token == 1).to(moved.dtype) + (token > 1).to(moved.dtype) * _START
    return (1 - transition) * reached + transition * moved + _FLOOR, moved - reached


@triton.jit(do_not_specialize=["t", "tokens"])
def attention_energies(
    history,
    queries,
    keys,
    location,
    energy,
    energy_bias,
    energies,
    t,
    tokens,
    SIZE: tl.constexpr,
    KERNEL: tl.constexpr,
    TAPS: tl.constexpr,
    CHUNK: tl.constexpr,
    UNITS: tl.constexpr,
    PRECISION: tl.constexpr,
):
    """A program for each row and chunk of tokens."""
    row, rows = tl.program_id(0), tl.num_programs(0)
    now, token = t.to(tl.int64) * rows + row, tl.program_id(1) * CHUNK + tl.arange(0, CHUNK)
    windows = load_windows(history, token, t, now, rows, tokens, KERNEL, TAPS)
    total = tl.full([CHUNK], 0, windows.dtype)
    for start in range(0, SIZE, UNITS):
        unit = start + tl.arange(0, UNITS)
        key, filters, weight = load_layer(keys, location, energy, row, token, unit, tokens, SIZE, TAPS)
        total += tl.sum(hidden_layer(windows, filters, key, queries, now, unit, SIZE, PRECISION) * weight[None, :], 1)
    if energy_bias is not None:
        total += tl.load(energy_bias)
    tl.store(energies + now * tokens + token, total, token < tokens)


@triton.jit(do_not_specialize=["t", "tokens"])
def attention_context(
    energies,
    token_counts,
    memory,
    product,
    agent_bias,
    history,
    normalised,
    transitions,
    state,
    t,
    tokens,
    QUERY: tl.constexpr,
    MEMORY: tl.constexpr,
    PRODUCT_WIDTH: tl.constexpr,
    SIGMOID: tl.constexpr,
    ROW: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """A program for each row and block of the context. All of a row's programs form its weights; the first keeps them.

    `normalised` and `transitions` are None without forward attention. The agent's logit follows the gates in `product`.
    """
    row, rows, token = tl.program_id(0), tl.num_programs(0), tl.arange(0, ROW)
    now, column = t.to(tl.int64) * rows + row, tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    real, keeps = token < tl.load(token_counts + row), (token < tokens) & (tl.program_id(1) == 0)
    place = row.to(tl.int64) * tokens * MEMORY + (token[:, None] * MEMORY + column[None, :])
    values = tl.load(memory + place, (token[:, None] < tokens) & (column[None, :] < MEMORY), other=0)
    cumulative = tl.load(history + ((now - rows) * 2 + 1) * tokens + token, keeps & (t > 0), other=0)

    scores = tl.load(energies + now * tokens + token, token < tokens, other=0)
    if SIGMOID:
        scores = tl.where(scores > 0, 0, scores) - tl.log(1 + tl.exp(-tl.abs(scores)))
    scores = tl.where(real, scores, float("-inf"))
    weights = tl.exp(scores - tl.max(scores, 0))
    weights /= tl.sum(weights, 0)
    tl.store(history + (now * 2 + 1) * tokens + token, cumulative + weights, keeps)

    if normalised is not None:
        transition = tl.full([], _FIRST_TRANSITION, weights.dtype)
        if agent_bias is not None:
            logit = tl.load(product + row * PRODUCT_WIDTH + 4 * QUERY).to(weights.dtype) + tl.load(agent_bias)
            transition = tl.where(t > 0, sigmoid(logit), transition)
        tl.store(transitions + now, transition, tl.program_id(1) == 0)
        tl.store(normalised + now * tokens + token, weights, keeps)
        prior, _ = forward_prior(history, transition, token, t, now, rows, tokens)
        weights *= prior
        weights /= tl.sum(weights, 0)
    tl.store(history + now * 2 * tokens + token, weights, keeps)
    context = tl.sum(weights[:, None] * values.to(weights.dtype), 0)
    tl.store(state + now * (QUERY + MEMORY) + QUERY + column, context, column < MEMORY)
