"""One step of an LSTM or a GRU, given its matrix products. Sequences are (groups, steps, rows, width).

    LSTM, gates i, f, g, o:                c = f * before + i * g            h = o * tanh(c)
    GRU, gates n_input, r, z, n_hidden:    n = tanh(n_input + r * n_hidden)  h = n + z * (before - n)

`carry` (2, groups, rows, SIZE) takes c or h to the next step in fp32; steps write its two halves in turn. Gates are
kept before their activations, where half precision loses less. Dropping an LSTM's h closes o, and dropping its c closes
the next f, so the backward pass needs no masks.
"""

import triton
import triton.language as tl

from stretto.ops.common.kernels import sigmoid, tanh

_CLOSED = tl.constexpr(float("-inf"))


@triton.jit
def _locate(t, steps, rows, SIZE: tl.constexpr, BLOCK: tl.constexpr):
    """For each element: its unit, whether it exists, its row within a step and a sequence, and its two carries."""
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    group, row, unit = tl.program_id(1), index // SIZE, index % SIZE
    in_step = group * rows + row
    in_sequence = (group * steps + t).to(tl.int64) * rows + row
    half = tl.num_programs(1) * rows
    old, new = (t % 2 * half + in_step) * SIZE + unit, ((t + 1) % 2 * half + in_step) * SIZE + unit
    return unit, row < rows, in_step, in_sequence, old, new


@triton.jit
def _load_gates(pointer, SIZE: tl.constexpr, live, dtype: tl.constexpr):
    return (
        tl.load(pointer, live).to(dtype),
        tl.load(pointer + SIZE, live).to(dtype),
        tl.load(pointer + 2 * SIZE, live).to(dtype),
        tl.load(pointer + 3 * SIZE, live).to(dtype),
    )


@triton.jit
def _store_gates(pointer, SIZE: tl.constexpr, live, first, second, third, fourth):
    tl.store(pointer, first, live)
    tl.store(pointer + SIZE, second, live)
    tl.store(pointer + 2 * SIZE, third, live)
    tl.store(pointer + 3 * SIZE, fourth, live)


@triton.jit(do_not_specialize=["t", "steps", "rows"])
def cell_forward(
    from_input,
    product,
    keep_hidden,
    keep_cell,
    carry,
    gates,
    befores,
    state,
    t,
    steps,
    rows,
    LSTM: tl.constexpr,
    SIZE: tl.constexpr,
    PRODUCT_WIDTH: tl.constexpr,
    STATE_WIDTH: tl.constexpr,
    HIDDEN_SCALE: tl.constexpr,
    CELL_SCALE: tl.constexpr,
    BLOCK: tl.constexpr,
):
    exact: tl.constexpr = carry.dtype.element_ty
    unit, live, in_step, now, old, new = _locate(t, steps, rows, SIZE, BLOCK)
    a, b, c, d = _load_gates(from_input + now * (4 * SIZE) + unit, SIZE, live, exact)
    more_a, more_b, more_c, more_d = _load_gates(product + in_step * PRODUCT_WIDTH + unit, SIZE, live, exact)
    a, b, c, d = a + more_a, b + more_b, c + more_c, d + more_d
    before = tl.load(carry + old, live)
    if LSTM:
        if keep_cell is not None:
            kept = tl.load(keep_cell + (now - rows) * SIZE + unit, live & (t > 0), other=1)
            b = tl.where(kept, b, _CLOSED)
            before *= CELL_SCALE
        if keep_hidden is not None:
            d = tl.where(tl.load(keep_hidden + now * SIZE + unit, live), d, _CLOSED)
        after = sigmoid(b) * before + sigmoid(a) * tanh(c)
        hidden = sigmoid(d) * tanh(after) * HIDDEN_SCALE
    else:
        candidate = tanh(a + sigmoid(b) * d)
        after = candidate + sigmoid(c) * (before - candidate)
        hidden = after
    tl.store(carry + new, after, live)
    tl.store(state + now * STATE_WIDTH + unit, hidden, live)
    tl.store(befores + now * SIZE + unit, before, live)
    _store_gates(gates + now * (4 * SIZE) + unit, SIZE, live, a, b, c, d)


@triton.jit(do_not_specialize=["t", "steps", "rows"])
def cell_backward(
    d_state,
    product,
    gates,
    befores,
    carry,
    d_gates,
    t,
    steps,
    rows,
    LSTM: tl.constexpr,
    SIZE: tl.constexpr,
    PRODUCT_WIDTH: tl.constexpr,
    STATE_WIDTH: tl.constexpr,
    HIDDEN_SCALE: tl.constexpr,
    CELL_SCALE: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """h's gradient is `d_state`'s plus `product`'s, which came through the next step's gates."""
    exact: tl.constexpr = carry.dtype.element_ty
    unit, live, in_step, now, old, new = _locate(t, steps, rows, SIZE, BLOCK)
    a, b, c, d = _load_gates(gates + now * (4 * SIZE) + unit, SIZE, live, exact)
    before = tl.load(befores + now * SIZE + unit, live).to(exact)
    d_hidden = tl.load(d_state + now * STATE_WIDTH + unit, live).to(exact)
    d_hidden += tl.load(product + in_step * STATE_WIDTH + unit, live).to(exact)
    d_after = tl.load(carry + old, live)
    if LSTM:
        write, forget, candidate, output = sigmoid(a), sigmoid(b), tanh(c), sigmoid(d)
        squashed = tanh(forget * before + write * candidate)
        d_hidden *= HIDDEN_SCALE
        d_after += d_hidden * output * (1 - squashed * squashed)
        d_a = d_after * candidate * write * (1 - write)
        d_b = d_after * before * forget * (1 - forget)
        d_c = d_after * write * (1 - candidate * candidate)
        d_d = d_hidden * squashed * output * (1 - output)
        d_before = d_after * forget * CELL_SCALE
    else:
        reset, update = sigmoid(b), sigmoid(c)
        candidate = tanh(a + reset * d)
        d_after += d_hidden
        d_a = d_after * (1 - update) * (1 - candidate * candidate)
        d_b = d_a * d * reset * (1 - reset)
        d_c = d_after * (before - candidate) * update * (1 - update)
        d_d = d_a * reset
        d_before = d_after * update
    tl.store(carry + new, d_before, live)
    _store_gates(d_gates + now * PRODUCT_WIDTH + unit, SIZE, live, d_a, d_b, d_c, d_d)
