"""How much arithmetic a step needs, and how much this machine can do."""

import time

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.stretto_side import StrettoSide
from stretto.ops.common.matmul import linear


@torch.no_grad()
def matrix_product_rate(size=2048, repeats=8) -> float:
    """FLOP/s of a large fp32 product, with whichever of PyTorch's libraries is faster here."""
    a, b = torch.randn(size, size), torch.randn(size, size)
    seconds = []
    for product in (linear, torch.mm) * repeats:
        started = time.perf_counter()
        product(a, b)
        seconds.append(time.perf_counter() - started)
    return 2 * size**3 / min(seconds)


@torch.no_grad()
def flops_per_frame(family: str, frames: int, tokens: int) -> float:
    """The reference path's products and convolutions in a forward pass, times three for the backward pass."""
    side = StrettoSide(family, "cpu", {"train.reference": True})
    batch = side.batch(frame_counts=[frames], token_counts=[tokens], frames=frames, tokens=tokens)
    with FlopCounterMode(display=False) as counter:
        side.loss(batch)
    return 3 * counter.get_total_flops() / frames
