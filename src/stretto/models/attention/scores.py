"""How well attention reads a text, as three scores from 0 to 1. Each alone can be fooled."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

_LONGEST_MOVE = 3  # in reaches
_LEAST_SHARE = 0.2  # of a token's even share of the attention


class AttentionScores(NamedTuple):
    focus: float  # the weight near each step's peak, beyond what even attention would put there
    monotonicity: float  # the share of the peak's moves that go a short way forward
    coverage: float  # the share of the tokens that get some of the weight near the peaks


def score_attention(weights: Tensor) -> AttentionScores:
    """`weights` is one clip's (steps, tokens), without padding."""
    weights = weights.float().nan_to_num(0, 0, 0)
    steps, tokens = weights.shape
    reach = math.ceil(tokens / steps)  # with a high r, one step has several tokens to read
    peaks = weights.argmax(1)
    near = (torch.arange(tokens, device=weights.device) - peaks[:, None]).abs() <= reach
    focused = weights * near
    by_chance = near.sum().item() / near.numel()
    focus = (focused.sum().item() / steps - by_chance) / (1 - by_chance) if by_chance < 1 else 1.0
    moves = peaks.diff()
    forward = ((moves > 0) & (moves <= _LONGEST_MOVE * reach)).sum().item()
    covered = (focused.sum(0) >= _LEAST_SHARE * steps / tokens).sum().item()
    return AttentionScores(min(max(focus, 0.0), 1.0), forward / max(moves.count_nonzero().item(), 1), covered / tokens)
