"""What the Tacotrons' decoders have in common."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from torch import Tensor

from stretto.ops.common.mixed_precision import widened
from stretto.ops.common.ragged import length_mask


class DecoderOutput(NamedTuple):
    frames: Tensor  # (batch, steps, output size)
    stop_logits: Tensor  # (batch, steps)
    alignments: Tensor  # (batch, steps, tokens)

    def zeroed_past(self, step_counts: Tensor) -> "DecoderOutput":
        """With zeros past each row's last step, and in at least fp32 for the losses."""
        real = length_mask(step_counts, self.frames.shape[1])
        frames, stop_logits, alignments = map(widened, self)
        return DecoderOutput(frames * real[..., None], stop_logits * real, alignments * real[..., None])


def regroup(flat: Iterable[Any], *kinds: Any) -> list[Any]:
    """Autograd sees only flat argument lists; this restores the named tuples."""
    values = iter(flat)
    return [kind(*(next(values) for _ in kind._fields)) for kind in kinds]


def time_major(x: Tensor | None) -> Any:
    """(batch, steps, ...) -> (steps, batch, ...), so that a step's rows lie together, or back. None stays None."""
    return None if x is None else x.transpose(0, 1).contiguous()
