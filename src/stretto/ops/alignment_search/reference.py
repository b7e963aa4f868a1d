"""The search in plain Python, one utterance at a time."""

import math

import torch
from torch import Tensor


def _search_one(scores: list[list[float]]) -> list[int]:
    best = [[scores[0][0], *[-math.inf] * (len(scores[0]) - 1)]]
    for row in scores[1:]:
        stay, move = best[-1], [-math.inf, *best[-1][:-1]]
        best.append([score + max(pair) for score, *pair in zip(row, stay, move, strict=True)])
    path = [len(scores[0]) - 1]
    for before in reversed(best[:-1]):
        token = path[-1]
        path.append(token - (token > 0 and before[token - 1] > before[token]))
    return path[::-1]


def search_reference(scores: Tensor, frame_counts: Tensor, token_counts: Tensor) -> Tensor:
    paths = torch.zeros(scores.shape[:2], dtype=torch.int64)
    for row, (frames, tokens) in enumerate(zip(frame_counts.tolist(), token_counts.tolist(), strict=True)):
        paths[row, :frames] = torch.tensor(_search_one(scores[row, :frames, :tokens].tolist()))
    return paths.to(scores.device)
