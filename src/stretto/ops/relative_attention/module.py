"""The weights, the reference, and the choice of path. `real` is (batch, tokens, 1), 1 or 0."""

import torch
from torch import Tensor, nn

from stretto.ops.common.dropout import Dropout
from stretto.ops.common.mixed_precision import lowered, widened
from stretto.ops.common.tuned import TunedModule
from stretto.ops.dense.module import Dense


class RelativeAttention(TunedModule):
    """Self-attention with learnt keys and values for each nearby offset (Shaw et al., 2018), shared by the heads."""

    def __init__(self, size: int, heads: int, window: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.window = heads, window
        self.query, self.value, self.output = Dense(size, size), Dense(size, size), Dense(size, size)
        self.key = Dense(size, size, bias=False)  # the softmax would cancel a bias
        for layer in (self.query, self.key, self.value):
            nn.init.xavier_uniform_(layer.weight)
        if window:
            shape, deviation = (2 * window + 1, size // heads), (size // heads) ** -0.5
            self.offset_keys = nn.Parameter(torch.randn(shape) * deviation)
            self.offset_values = nn.Parameter(torch.randn(shape) * deviation)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        (batch, tokens, _), x = x.shape, lowered(x)
        if self.on_kernels:
            from stretto.ops.relative_attention.kernels import attend_on_kernels

            return self.output(attend_on_kernels(self, x, real))
        query, key, value = (
            layer(x).unflatten(2, (self.heads, -1)).transpose(1, 2) for layer in (self.query, self.key, self.value)
        )
        query = query * query.shape[3] ** -0.5
        scores = query @ key.mT  # (batch, heads, tokens, tokens)
        if self.window:
            offsets = torch.arange(-self.window, self.window + 1, device=x.device)
            wanted = torch.arange(tokens, device=x.device)[:, None] + offsets  # (tokens, offsets)
            neighbours = wanted.clamp(0, tokens - 1)
            exists, neighbours = neighbours == wanted, neighbours.expand(batch, self.heads, -1, -1)
            scores = scores.scatter_add(3, neighbours, query @ self.offset_keys.T * exists)
        weights = self.dropout(lowered(torch.softmax(widened(scores) + real.mT[:, None].log(), 3)))
        mixed = weights @ value
        if self.window:
            mixed = mixed + (weights.gather(3, neighbours) * exists) @ self.offset_values
        return self.output(mixed.transpose(1, 2).flatten(2))
