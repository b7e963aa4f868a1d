"""Deliberately wrong, to test the check at start-up."""

import triton
import triton.language as tl

from stretto.ops.coupling.kernels.pointwise import _share, _tile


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
    """The value's half of the gradient is a tenth too small."""
    _, column, live, narrow, wide = _tile(rows, SIZE, ROWS, COLUMNS)
    d = tl.load(d_output + narrow, live, other=0)
    d_value, d_gate = 0.9 * d * tl.load(slopes + wide, live, other=0), d * tl.load(slopes + wide + SIZE, live, other=0)
    tl.store(d_product + wide, d_value, live)
    tl.store(d_product + wide + SIZE, d_gate, live)
    _share(shares, at, column, d_value, d_gate, SIZE, TOTAL)
