"""Sequences of unequal length: padding masks, and the packed layout of the fused recurrences."""

from collections.abc import Sequence

import torch
from torch import Tensor


def length_mask(lengths: Tensor, size: int) -> Tensor:
    """(batch, size), True at real positions."""
    return torch.arange(size, device=lengths.device) < lengths[:, None]


class RaggedSteps:
    """Which rows of a batch run at each step. A packed tensor (N, ...) holds step 0's rows, then step 1's, and so on.

    On a CPU, rows are sorted by length and leave the loop as they end. Elsewhere every row runs every step:
    reading the lengths would make the host wait for the device. Every length is at least 1.
    """

    def __init__(self, lengths: Tensor, steps: int, *, skip_ended: bool | None = None) -> None:
        self.batch, self.padded_steps = len(lengths), steps
        rows = torch.arange(self.batch, device=lengths.device)
        times = torch.arange(steps, device=lengths.device)[:, None]
        if lengths.device.type == "cpu" if skip_ended is None else skip_ended:
            sorted_lengths, self.order = lengths.sort(descending=True, stable=True)
            running = times < sorted_lengths  # (steps, batch)
            counts = running.sum(1)
            self.sizes: list[int] = counts[counts > 0].tolist()
            self._source = (self.order * steps + times)[running]
            self._earlier = ((counts.cumsum(0) - counts)[:-1, None] + rows)[running[1:]]
        else:
            self.order = rows
            self.sizes = [self.batch] * steps
            self._source = (rows * steps + times).flatten()
            self._earlier = torch.arange((steps - 1) * self.batch, device=lengths.device)

    def __len__(self) -> int:
        return len(self.sizes)

    def pack(self, padded: Tensor) -> Tensor:
        """(batch, steps, ...) in the caller's row order -> (N, ...)."""
        return padded.flatten(0, 1).index_select(0, self._source)

    def unpack(self, packed: Tensor) -> Tensor:
        """The inverse of `pack`, with zeros at steps that did not run."""
        flat = packed.new_zeros(self.batch * self.padded_steps, *packed.shape[1:])
        flat.index_put_((self._source,), packed)
        return flat.unflatten(0, (self.batch, self.padded_steps))

    def split(self, packed: Tensor) -> Sequence[Tensor]:
        """A view for each step."""
        return packed.split_with_sizes(self.sizes)

    def lagged(self, packed: Tensor, initial: Tensor) -> list[Tensor]:
        """For each step, a view of its rows one step earlier; `initial` stands before step 0."""
        earlier = zip(self.split(packed), self.sizes, self.sizes[1:], strict=False)
        return [initial, *(view if size == kept else view[:kept] for view, size, kept in earlier)]

    def previous(self, packed: Tensor, initial: Tensor | float = 0.0) -> Tensor:
        """`lagged`, copied into one packed tensor."""
        result = torch.empty_like(packed, memory_format=torch.contiguous_format)
        result[: self.batch] = initial if isinstance(initial, Tensor) else packed.new_full((), initial)
        torch.index_select(packed, 0, self._earlier, out=result[self.batch :])
        return result

    def prefixes(self, per_row: Tensor) -> list[Tensor]:
        """For each step, the running rows of a (batch, ...) tensor that is in sorted order."""
        views = {size: per_row[:size] for size in set(self.sizes)}
        return [views[size] for size in self.sizes]
