"""Adding up a part's gradients over batches and ranks, in one flat buffer."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from stretto.ranks.group import Ranks

_ALIGNMENT = 16  # elements; fused Adam is slower on tensors that start anywhere


class Statistics:
    """A module's buffers, such as batch norm's running means, and their values before the step."""

    def __init__(self, module: nn.Module) -> None:
        saved = module.state_dict()  # the others are constants
        self.now = [buffer for name, buffer in module.named_buffers() if name in saved]
        self.before = [buffer.clone() for buffer in self.now]

    def remember(self) -> None:
        if self.now:
            torch._foreach_copy_(self.before, self.now)

    def keep_if(self, applied: Tensor) -> None:
        """A skipped batch must leave no trace here either."""
        for buffer, before in zip(self.now, self.before, strict=True):
            torch.where(applied, buffer, before, out=buffer)


class GradientBuffer:
    """The statistics ride along, as their change in the step: constants then stay exact, even when sent in bf16."""

    def __init__(self, parameters: Sequence[Tensor], statistics: Statistics) -> None:
        self._statistics = [
            pair for pair in zip(statistics.now, statistics.before, strict=True) if pair[0].is_floating_point()
        ]
        shaped = [*parameters, *(buffer for buffer, _ in self._statistics)]
        sizes = [-(-tensor.numel() // _ALIGNMENT) * _ALIGNMENT for tensor in shaped]
        self.flat = parameters[0].new_zeros(sum(sizes))
        views = [
            piece.as_strided(tensor.shape, torch.empty_like(tensor, device="meta").stride())
            for piece, tensor in zip(self.flat.split(sizes), shaped, strict=True)
        ]
        self.gradients, self._changes = views[: len(parameters)], views[len(parameters) :]

    def add(self, gradients: Sequence[Tensor]) -> None:
        torch._foreach_add_(self.gradients, list(gradients))

    def offer_statistics(self, share: Tensor) -> None:
        for (buffer, before), change in zip(self._statistics, self._changes, strict=True):
            torch.sub(buffer, before, out=change).mul_(share)

    def exchange(self, ranks: Ranks, in_bf16: bool) -> None:
        sent = self.flat.bfloat16() if in_bf16 else self.flat
        ranks.all_reduce_(sent)
        if in_bf16:
            self.flat.copy_(sent)

    def adopt_statistics(self) -> None:
        for (buffer, before), change in zip(self._statistics, self._changes, strict=True):
            torch.add(before, change, out=buffer)
