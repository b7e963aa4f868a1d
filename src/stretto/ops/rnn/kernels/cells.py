"""One step of an LSTM or a GRU. Sequences are (groups, steps, rows, width).

    LSTM, gates i, f, g, o:                c = f * before + i * g            h = o * tanh(c)
    GRU, gates n_input, r, z, n_hidden:    n = tanh(n_input + r * n_hidden)  h = n + z * (before - n)

`carry` (2, groups, rows, SIZE) takes c or h to the next step in fp32; steps write its two halves in turn. Gates are
kept before their activations, where half precision loses less. Dropping an LSTM's h closes o, and dropping its c closes
the next f, so the backward pass needs no masks.

Given a `weight`, a kernel forms a matrix product itself. Otherwise a library has left it in `product`.
"""

import triton
import triton.language as tl

from stretto.ops.common.kernels import add_product, sigmoid, tanh

_CLOSED = tl.constexpr(float("-inf"))


@triton.jit
def _locate(t, steps, rows, SIZE: tl.constexpr, ROWS: tl.constexpr, UNITS: tl.constexpr):
    """The tile's units, which of its rows exist, their places within a step and a sequence, and its two carries."""
    unit = tl.program_id(0) * UNITS + tl.arange(0, UNITS)[None, :]
    row, group = tl.program_id(1) * ROWS + tl.arange(0, ROWS)[:, None], tl.program_id(2)
    in_step = group * rows + row
    in_sequence = (group * steps + t).to(tl.int64) * rows + row
    half = tl.num_programs(2) * rows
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
    weight,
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
    ROWS: tl.constexpr,
    UNITS: tl.constexpr,
    DEPTH: tl.constexpr,
    PRECISION: tl.constexpr,
):
    """`weight` is (groups, PRODUCT_WIDTH, STATE_WIDTH). If it has a row after the gates', `product` gets that one's."""
    exact: tl.constexpr = carry.dtype.element_ty
    unit, has_row, in_step, now, old, new = _locate(t, steps, rows, SIZE, ROWS, UNITS)
    live = has_row & (unit < SIZE)
    a, b, c, d = _load_gates(from_input + now * (4 * SIZE) + unit, SIZE, live, exact)
    if weight is None:
        more_a, more_b, more_c, more_d = _load_gates(product + in_step * PRODUCT_WIDTH + unit, SIZE, live, exact)
        a, b, c, d = a + more_a, b + more_b, c + more_c, d + more_d
    else:
        own, extra = weight + tl.program_id(2) * (PRODUCT_WIDTH * STATE_WIDTH), tl.full([ROWS], 0, exact)
        for start in range(0, STATE_WIDTH, DEPTH):
            k = start + tl.arange(0, DEPTH)
            inside = k < STATE_WIDTH
            x = tl.load(state + (now - rows) * STATE_WIDTH + k[None, :], has_row & (t > 0) & inside[None, :], other=0)
            place, exists = own + (unit * STATE_WIDTH + k[:, None]), inside[:, None] & (unit < SIZE)
            a = add_product(a, x, tl.load(place, exists, other=0), PRECISION)
            b = add_product(b, x, tl.load(place + SIZE * STATE_WIDTH, exists, other=0), PRECISION)
            c = add_product(c, x, tl.load(place + 2 * SIZE * STATE_WIDTH, exists, other=0), PRECISION)
            d = add_product(d, x, tl.load(place + 3 * SIZE * STATE_WIDTH, exists, other=0), PRECISION)
            if PRODUCT_WIDTH > 4 * SIZE:
                last = tl.load(own + 4 * SIZE * STATE_WIDTH + k, inside, other=0)
                extra += tl.sum(x.to(exact) * last.to(exact)[None, :], 1)
        if PRODUCT_WIDTH > 4 * SIZE:
            tl.store(product + in_step * PRODUCT_WIDTH + 4 * SIZE, extra[:, None], has_row & (tl.program_id(0) == 0))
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


@triton.jit(do_not_specialize=["t", "steps", "rows", "parts"])
def cell_backward(
    d_state,
    product,
    operand,
    weight,
    gates,
    befores,
    carry,
    d_gates,
    t,
    steps,
    rows,
    parts,
    LSTM: tl.constexpr,
    SIZE: tl.constexpr,
    PRODUCT_WIDTH: tl.constexpr,
    STATE_WIDTH: tl.constexpr,
    HIDDEN_SCALE: tl.constexpr,
    CELL_SCALE: tl.constexpr,
    OPERAND_WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    UNITS: tl.constexpr,
    DEPTH: tl.constexpr,
    PRECISION: tl.constexpr,
):
    """h's gradient is `d_state`'s, plus `product`'s, plus that of each of `operand`'s parts times `weight`.

    `operand` is a sequence (..., parts, OPERAND_WIDTH). With no `product`, it is the gates' gradient, a step later.
    """
    exact: tl.constexpr = carry.dtype.element_ty
    unit, has_row, in_step, now, old, new = _locate(t, steps, rows, SIZE, ROWS, UNITS)
    live, d_hidden = has_row & (unit < SIZE), tl.full([ROWS, UNITS], 0, exact)
    if weight is not None:
        own, source, exists = weight + tl.program_id(2) * (OPERAND_WIDTH * SIZE) + unit, now, has_row
        if product is None:
            source, exists = now + rows, has_row & (t + 1 < steps)
        part = 0
        while part < parts:
            for start in range(0, OPERAND_WIDTH, DEPTH):
                k = start + tl.arange(0, DEPTH)
                inside = k < OPERAND_WIDTH
                x = tl.load(
                    operand + (source * parts + part) * OPERAND_WIDTH + k[None, :], exists & inside[None, :], other=0
                )
                weights = tl.load(own + k[:, None] * SIZE, inside[:, None] & (unit < SIZE), other=0)
                d_hidden = add_product(d_hidden, x, weights, PRECISION)
            part += 1
    a, b, c, d = _load_gates(gates + now * (4 * SIZE) + unit, SIZE, live, exact)
    before = tl.load(befores + now * SIZE + unit, live).to(exact)
    d_hidden += tl.load(d_state + now * STATE_WIDTH + unit, live).to(exact)
    if product is not None:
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
