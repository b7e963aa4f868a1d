"""The losses on tracks and on waveforms."""

import math

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from stretto.audio.settings import AudioSettings
from stretto.audio.tracks import ENVELOPE, PITCH, VOICING
from stretto.data.batches import Batch
from stretto.models.synthesiser.model import Filters, Synthesiser
from stretto.ops.common.ragged import length_mask
from stretto.ops.spectral_loss.module import SpectralLoss
from stretto.training.recipe import Terms
from stretto.training.settings import TrainSettings

CLIPS_FOR_STATISTICS = 64
_WINDOW_SECONDS = (0.016, 0.032, 0.064)
_UNVOICED_WEIGHT = 0.2  # the pitch there only bridges a gap


class SynthesiserTraining(TrainSettings):
    segment_frames: int = Field(48, ge=1, le=4096, description="Frames in the cut of each clip that is made as audio.")

    def conflict_with(self, model: object, audio: AudioSettings) -> str | None:
        least = 2 + math.ceil(_WINDOW_SECONDS[-1] * audio.sample_rate / audio.hop_length)
        if self.segment_frames < least:
            return f"train.segment_frames is too short for the STFT loss. Choose {least} or more"
        return None


class WaveformLoss(nn.Module):
    """The spectral energy distance (Gritsenko et al., 2020): the distance to the recording, less half that to a redraw.

    The first alone is least for a sound with no noise in it, since no noise matches another's. That voice buzzes.
    """

    def __init__(self, audio: AudioSettings) -> None:
        super().__init__()
        lengths, self.hop = [round(seconds * audio.sample_rate) for seconds in _WINDOW_SECONDS], audio.hop_length
        quick_sizes = sorted(factor << power for power in range(20) for factor in (2, 3))
        sizes = [next(size for size in quick_sizes if size >= length) for length in lengths]
        self.distance = SpectralLoss([(size, n // 2, n) for size, n in zip(sizes, lengths, strict=True)])

    def forward(
        self, synthesiser: Synthesiser, filters: Filters, recorded: Tensor, real: Tensor, draws: Tensor
    ) -> Tensor:
        """`recorded` is (rows, frames * hop), and `real` (rows, frames) says which frames count."""

        def counted(samples: Tensor) -> Tensor:  # the first and last frames lack their neighbours' sound
            return (samples.unflatten(1, (-1, self.hop)) * real[..., None])[:, 1:-1].flatten(1)

        made = counted(synthesiser(filters, draws))
        with torch.no_grad():
            redrawn = counted(synthesiser(filters, (0.25 + 1.5 * draws) % 1))
        spread = self.distance(made, redrawn)
        # The redraw's half of the gradient equals the first draw's on average, so that one counts twice instead.
        return self.distance(made, counted(recorded)) - spread + 0.5 * spread.detach()


def real_subframes(batch: Batch) -> Tensor:
    """(subframes, channels), without the padding."""
    return batch.tracks[length_mask(batch.frame_counts, batch.tracks.shape[1])].flatten(0, 1)


def track_terms(predicted: Tensor, target: Tensor, mask: Tensor) -> Terms:
    """Scaled tracks, with the predicted voicing as a logit. `mask` is (batch, frames, 1)."""
    voicing, count = target[..., VOICING], mask.sum() * target.shape[2]
    has_pitch = (voicing * mask).amax((1, 2), keepdim=True)  # a whisper has none to learn
    pitch = F.smooth_l1_loss(predicted[..., PITCH], target[..., PITCH], reduction="none", beta=0.1)
    errors = {
        "pitch": pitch * has_pitch * voicing.clamp(min=_UNVOICED_WEIGHT) * 0.5,
        "voicing": 0.3 * F.binary_cross_entropy_with_logits(predicted[..., VOICING], voicing, reduction="none"),
        "envelope": 2 * F.smooth_l1_loss(predicted, target, reduction="none", beta=0.2)[..., ENVELOPE].mean(3),
    }
    return {name: (error * mask).sum() / count for name, error in errors.items()}
