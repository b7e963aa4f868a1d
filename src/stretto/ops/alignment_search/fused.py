"""The search vectorised over the batch and the text."""

import math

import numpy as np
import torch
from torch import Tensor

from stretto.ops.common.ragged import length_mask


def search_batched(scores: Tensor, frame_counts: Tensor, token_counts: Tensor) -> Tensor:
    """One loop over the frames for all rows and tokens, in NumPy, whose calls cost less than torch's.

    A path only ever comes from earlier frames and tokens, so padding needs no mask.
    """
    batch, frames, tokens = scores.shape
    by_frame = scores.detach().numpy().transpose(1, 0, 2)
    best = np.full((frames, batch, tokens + 1), -np.inf)  # column 0 stands before the first token
    stay, move = best[..., 1:], best[..., :-1]
    stay[0, :, 0] = by_frame[0, :, 0]
    with np.errstate(invalid="ignore"):  # a non-finite batch is skipped after its gradient is seen
        for stayed, moved, own, total in zip(stay, move, by_frame[1:], stay[1:], strict=False):
            np.add(np.maximum(moved, stayed), own, out=total)
        # For each token, a byte for each frame: 1 if the best way into the next frame is from the token before.
        moves = (move > stay).transpose(1, 2, 0).tobytes()

    paths = np.zeros((batch, frames), np.int64)
    for row, (end, count) in enumerate(zip(frame_counts.tolist(), token_counts.tolist(), strict=True)):
        for token in range(count - 1, 0, -1):
            first = (row * tokens + token) * frames
            start = max(moves.rfind(1, first, first + max(end - 1, 0)) + 1 - first, 0)
            paths[row, start:end], end = token, start
    return torch.from_numpy(paths)


def search_on_device(scores: Tensor, frame_counts: Tensor, token_counts: Tensor) -> Tensor:
    """`search_batched` in PyTorch, for a GPU without Triton: slower than a trip to the host, but fit for a graph."""
    batch, frames, tokens = scores.shape
    by_frame = scores.detach().unbind(1)
    best = scores.new_full((frames, batch, tokens + 1), -math.inf, dtype=torch.float64)
    stay, move = best[..., 1:], best[..., :-1]
    stay[0, :, 0] = by_frame[0][:, 0]
    for t in range(1, frames):
        torch.maximum(move[t - 1], stay[t - 1], out=stay[t]).add_(by_frame[t])

    running = length_mask(frame_counts, frames)
    moved = ((move[:-1] > stay[:-1]) & running.T[1:, :, None]).view(torch.uint8)  # into frame 1, 2 and so on
    path = [token_counts[:, None] - 1]
    for moves in reversed(moved.unbind()):
        path.append(path[-1] - moves.gather(1, path[-1]))
    return torch.cat(path[::-1], 1) * running
