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
    best = np.full((batch, tokens + 1), -np.inf)  # column 0 stands before the first token
    stay, move = best[:, 1:], best[:, :-1]
    stay[:, 0] = by_frame[0, :, 0]
    moved = np.zeros((frames, batch, tokens), np.bool_)
    with np.errstate(invalid="ignore"):  # a non-finite batch is skipped after its gradient is seen
        for t in range(1, frames):
            np.greater(move, stay, out=moved[t])
            np.add(np.maximum(move, stay), by_frame[t], out=stay)

    running = np.arange(frames)[:, None] < frame_counts.numpy()
    moved &= running[..., None]
    paths, rows, token = np.empty((frames, batch), np.int64), np.arange(batch), token_counts.numpy() - 1
    for t in reversed(range(frames)):
        paths[t] = token
        token -= moved[t, rows, token]
    return torch.from_numpy((paths * running).T.copy())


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
