"""Monotonic alignment search with a program for each utterance. Sums are fp64, so paths equal the reference's."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from stretto.ops.common.kernels import block, launch

_IMPOSSIBLE = tl.constexpr(float("-inf"))


@triton.jit(do_not_specialize=["frames", "tokens"])
def search_moves(scores, frame_counts, moved, frames, tokens, ROW: tl.constexpr):
    """Marks each frame and token that is best reached from the token before."""
    row, token = tl.program_id(0).to(tl.int64), tl.arange(0, ROW)
    live, count = token < tokens, tl.load(frame_counts + row)
    scores, moved = scores + row * frames * tokens + token, moved + row * frames * tokens + token
    best = tl.where(token == 0, tl.load(scores, live, other=0).to(tl.float64), _IMPOSSIBLE)
    coming = tl.load(scores + tokens, live & (count > 1), other=0)
    t = 1
    while t < count:
        score = coming
        coming = tl.load(scores + (t + 1) * tokens, live & (t + 1 < count), other=0)  # ahead, to hide its latency
        move = tl.where(token > 0, tl.gather(best, tl.maximum(token - 1, 0), 0), _IMPOSSIBLE)
        moves = move > best
        tl.store(moved + t * tokens, moves.to(tl.int8), live)
        best = tl.where(moves, move, best) + score.to(tl.float64)
        t += 1


@triton.jit(do_not_specialize=["frames", "tokens"])
def search_path(moved, frame_counts, token_counts, paths, frames, tokens):
    """Follows the marks back from the last frame and token."""
    row = tl.program_id(0).to(tl.int64)
    t, token = tl.load(frame_counts + row) - 1, tl.load(token_counts + row) - 1
    while t > 0:
        tl.store(paths + row * frames + t, token)
        token -= tl.load(moved + (row * frames + t) * tokens + token)
        t -= 1
    tl.store(paths + row * frames, token)


def search_on_kernels(scores: Tensor, frame_counts: Tensor, token_counts: Tensor) -> Tensor:
    batch, frames, tokens = scores.shape
    frame_counts, token_counts = frame_counts.contiguous(), token_counts.contiguous()
    moved, paths = scores.new_empty(scores.shape, dtype=torch.int8), scores.new_zeros(batch, frames, dtype=torch.int64)
    row_block = block(tokens, 256, 1 << 20)
    launch(search_moves, (batch,), scores.contiguous(), frame_counts, moved, frames, tokens, ROW=row_block)
    launch(search_path, (batch,), moved, frame_counts, token_counts, paths, frames, tokens, num_warps=1)
    return paths
