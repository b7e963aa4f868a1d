"""The adjoint of cutting a signal into overlapping frames."""

from torch import Tensor


def overlap_add(frames: Tensor, hop: int) -> Tensor:
    """(..., count, length) -> (..., samples), which end in at least one hop of zeros. It records no gradient."""
    *rows, count, _ = frames.shape
    pieces = frames.split(hop, -1)
    total = frames.new_zeros(*rows, count + len(pieces), hop)
    for shift, piece in enumerate(pieces):
        total[..., shift : shift + count, : piece.shape[-1]].add_(piece)
    return total.flatten(-2)
