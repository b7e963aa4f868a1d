"""The GPU benchmark's baseline where Coqui is absent: the step that a competent user would write in eager PyTorch."""

from benchmarks.stretto_side import StrettoSide
from stretto.ops.alignment_search.fused import search_batched
from stretto.ops.alignment_search.module import AlignmentSearch


def _search_on_the_host(scores, frame_counts, token_counts):
    """Glow-TTS's authors copy the scores to the host and search in compiled code. The reference's loop is Python."""
    return search_batched(scores.cpu(), frame_counts.cpu(), token_counts.cpu()).to(scores.device)


def build(family, device, settings):
    side = StrettoSide(family, device, settings | {"train.reference": True, "train.precision": "fp32"})
    for module in side.recipe.model.modules():
        if isinstance(module, AlignmentSearch):
            module.forward = _search_on_the_host
    return side
