"""How much arithmetic a step needs, and how much this machine can do."""

import time
from unittest.mock import patch

import torch
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.stretto_side import StrettoSide
from stretto.ops.common.matmul import linear
from stretto.ops.frame_filter.module import FrameFilter


@torch.no_grad()
def matrix_product_rate(device="cpu", size=2048, repeats=8) -> float:
    """FLOP/s of a large product, with whichever of PyTorch's libraries is faster: in fp32, or on a GPU in fp16."""
    a, b = torch.randn(2, size, size, device=device, dtype=torch.float32 if device == "cpu" else torch.float16)
    seconds = []
    for product in (linear, torch.mm) * repeats:
        started = time.perf_counter()
        product(a, b)[0, 0].item()  # which waits for a GPU
        seconds.append(time.perf_counter() - started)
    return 2 * size**3 / min(seconds)


@torch.no_grad()
def flops_per_frame(family: str, frames: int, tokens: int, size: str = "base") -> float:
    """The reference path's products and convolutions in a forward pass, times three for the backward pass."""
    side = StrettoSide(family, "cpu", {"size": size, "train.reference": True, "train.precision": "fp32"})
    batch = side.batch(frame_counts=[frames], token_counts=[tokens], frames=frames, tokens=tokens)
    # The reference filters with matrix products where FFTs would do, so counting those would flatter the share.
    for module in side.recipe.model.modules():
        if isinstance(module, FrameFilter):
            module.tuned = True
    with FlopCounterMode(display=False) as counter, patch("stretto.ops.frame_filter.fused.linear", F.linear):
        side.loss(batch)
    return 3 * counter.get_total_flops() / frames
