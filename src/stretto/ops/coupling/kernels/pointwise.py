"""What lies between the products. Tensors are (rows, SIZE) or (rows, 2 * SIZE), and each kernel adds a product's bias.

A backward kernel leaves each tile's share of that bias's gradient in `shares` (tiles, TOTAL), from the column `at` on.
"""

import triton
import triton.language as tl

from stretto.ops.common.kernels import sigmoid, tanh


@triton.jit
def _tile(rows, SIZE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """Its rows and columns, what exists, and its places in a narrow tensor and in a wide one's first half."""
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    return row, column, (row < rows) & (column < SIZE), row * SIZE + column, row * (2 * SIZE) + column


@triton.jit
def _biased(product, bias, place, column, live, width):
    offset = tl.load(bias + column, column < width, other=0)
    return tl.load(product + place, live, other=0).to(offset.dtype) + offset


@triton.jit
def _share(shares, at, column, first, second, SIZE: tl.constexpr, TOTAL: tl.constexpr):
    place = shares + tl.program_id(0).to(tl.int64) * TOTAL + at + column
    tl.store(place, tl.sum(first, 0)[None, :], column < SIZE)
    tl.store(place + SIZE, tl.sum(second, 0)[None, :], column < SIZE)


@triton.jit(do_not_specialize=["rows"])
def gate_forward(
    product,
    bias,
    keep,
    output,
    slopes,
    rows,
    SIZE: tl.constexpr,
    SCALE: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """It keeps the output's two slopes, and so needs to keep no mask."""
    _, column, live, narrow, wide = _tile(rows, SIZE, ROWS, COLUMNS)
    value = _biased(product, bias, wide, column, live, SIZE)
    gate = _biased(product + SIZE, bias + SIZE, wide, column, live, SIZE)
    if keep is not None:
        on_value = tl.load(keep + wide, live).to(value.dtype) * SCALE
        on_gate = tl.load(keep + wide + SIZE, live).to(value.dtype) * SCALE
    else:
        on_value, on_gate = 1.0, 1.0
    value, gate = tanh(value * on_value), sigmoid(gate * on_gate)
    tl.store(output + narrow, value * gate, live)
    tl.store(slopes + wide, (1 - value * value) * gate * on_value, live)
    tl.store(slopes + wide + SIZE, value * gate * (1 - gate) * on_gate, live)


@triton.jit(do_not_specialize=["at", "rows"])
def gate_backward(
    d_output,
    slopes,
    d_product,
    shares,
    at,
    rows,
    SIZE: tl.constexpr,
    TOTAL: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    _, column, live, narrow, wide = _tile(rows, SIZE, ROWS, COLUMNS)
    d = tl.load(d_output + narrow, live, other=0).to(shares.dtype.element_ty)
    d_value = d * tl.load(slopes + wide, live, other=0).to(d.dtype)
    d_gate = d * tl.load(slopes + wide + SIZE, live, other=0).to(d.dtype)
    tl.store(d_product + wide, d_value, live)
    tl.store(d_product + wide + SIZE, d_gate, live)
    _share(shares, at, column, d_value, d_gate, SIZE, TOTAL)


@triton.jit(do_not_specialize=["rows"])
def branch_forward(
    product, bias, real, x, skip, new_x, new_skip, rows, SIZE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    """`product` is a masked residual for `x` beside a term for `skip`. Without a `new_x` or `new_skip`, it has one."""
    row, column, live, narrow, wide = _tile(rows, SIZE, ROWS, COLUMNS)
    BOTH: tl.constexpr = new_x is not None and new_skip is not None
    place = wide if BOTH else narrow
    if new_x is not None:
        total = _biased(product, bias, place, column, live, SIZE) * tl.load(real + row, row < rows)
        if x is not None:
            total += tl.load(x + narrow, live).to(total.dtype)
        tl.store(new_x + narrow, total, live)
    if new_skip is not None:
        START: tl.constexpr = SIZE if BOTH else 0
        total = _biased(product + START, bias + START, place, column, live, SIZE)
        if skip is not None:
            total += tl.load(skip + narrow, live).to(total.dtype)
        tl.store(new_skip + narrow, total, live)


@triton.jit(do_not_specialize=["at", "rows"])
def branch_backward(
    d_through_conv,
    d_new_x,
    d_skip,
    real,
    d_x,
    d_product,
    shares,
    at,
    rows,
    SIZE: tl.constexpr,
    TOTAL: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """Without `d_x` it is the first layer's, which has no skip. The second half of its shares then serves the last."""
    row, column, live, narrow, wide = _tile(rows, SIZE, ROWS, COLUMNS)
    d = tl.load(d_through_conv + narrow, live, other=0).to(shares.dtype.element_ty)
    if d_new_x is not None:
        d += tl.load(d_new_x + narrow, live, other=0).to(d.dtype)
    d_residual = d * tl.load(real + row, row < rows, other=0)
    d_term = tl.load(d_skip + narrow, live, other=0).to(d.dtype)
    if d_x is None:
        tl.store(d_product + narrow, d_residual, live)
    else:
        tl.store(d_x + narrow, d, live)
        tl.store(d_product + wide, d_residual, live)
        tl.store(d_product + wide + SIZE, d_term, live)
    _share(shares, at, column, d_residual, d_term, SIZE, TOTAL)


@triton.jit
def _log_scale(raw, SIGMOID: tl.constexpr):
    """And its slope."""
    slope = 1.0
    if SIGMOID:
        scale = sigmoid(raw + 2)
        floored = tl.full(raw.shape, 1e-6, raw.dtype) + scale
        raw, slope = tl.log(floored), scale * (1 - scale) / floored
    return raw, slope


@triton.jit(do_not_specialize=["rows"])
def affine_forward(
    product,
    bias,
    real,
    x,
    y,
    log_determinants,
    rows,
    SIZE: tl.constexpr,
    SIGMOID: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """`product` is the shift beside the log scale. `log_determinants` gets each program's share."""
    row, column, live, _, wide = _tile(rows, SIZE, ROWS, COLUMNS)
    shift = _biased(product, bias, wide, column, live, SIZE)
    log_scale = _log_scale(_biased(product + SIZE, bias + SIZE, wide, column, live, SIZE), SIGMOID)[0]
    log_scale = tl.where(live, log_scale * tl.load(real + row, row < rows), 0)
    tl.store(y + wide, tl.load(x + wide, live), live)
    tl.store(y + wide + SIZE, shift + tl.load(x + wide + SIZE, live) * tl.exp(log_scale), live)
    tl.store(log_determinants + tl.program_id(0) * tl.num_programs(1) + tl.program_id(1), tl.sum(log_scale))


@triton.jit(do_not_specialize=["at", "rows"])
def affine_backward(
    d_y,
    d_log_determinant,
    product,
    bias,
    real,
    x,
    d_x,
    d_product,
    shares,
    at,
    rows,
    SIZE: tl.constexpr,
    SIGMOID: tl.constexpr,
    TOTAL: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """It fills the second half of `d_x`."""
    row, column, live, _, wide = _tile(rows, SIZE, ROWS, COLUMNS)
    log_scale, slope = _log_scale(_biased(product + SIZE, bias + SIZE, wide, column, live, SIZE), SIGMOID)
    mask, d_shift = tl.load(real + row, row < rows, other=0), tl.load(d_y + wide + SIZE, live, other=0)
    d_second = d_shift * tl.exp(log_scale * mask)
    d_raw = (d_second * tl.load(x + wide + SIZE, live, other=0) + tl.load(d_log_determinant)) * mask * slope
    tl.store(d_x + wide + SIZE, d_second, live)
    tl.store(d_product + wide, d_shift, live)
    tl.store(d_product + wide + SIZE, d_raw, live)
    _share(shares, at, column, d_shift, d_raw, SIZE, TOTAL)
