"""A few clips, and what the model in training makes of them."""

import copy
import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import soundfile
from torch import Tensor, nn

from stretto.audio.griffin_lim import PHASE_ROUNDS
from stretto.audio.settings import AudioSettings
from stretto.audio.waveform import Samples, load_recording
from stretto.data.batches import Batch, BatchSource
from stretto.data.dataset import Example
from stretto.models.attention.model import AttentionModel
from stretto.models.base import AcousticModel, Spoken, Vocoder
from stretto.voice.vocoding import to_samples

_CLIPS, _CANDIDATES = 3, 16
_IDEAL_SECONDS, _MAX_SECONDS = 3.0, 12.0
_MAX_STRETCH = 1.5  # of the recording's length
_STEPS_OF_NOISE, _ROUNDS_FOR_NOISE = 100, 4  # so early, better phases would not make it speech


@dataclass(frozen=True)
class Clip:
    example: Example
    batch: Batch  # this clip alone, on the CPU

    @property
    def name(self) -> str:
        """For a folder, whatever the id holds; a changed recording gets another."""
        return re.sub(r"[^A-Za-z0-9_-]", "_", f"{self.example.id[-40:]}-{self.example.key[:6]}")


def _alone(batch: Batch, row: int) -> Batch:
    frames, tokens = int(batch.frame_counts[row]), int(batch.token_counts[row])
    one = replace(batch.map(lambda tensor: tensor[row : row + 1]), ids=(batch.ids[row],), real_frames=frames, shards=())
    return replace(one, mels=one.mels[:, :frames], tokens=one.tokens[:, :tokens])


def choose_clips(source: BatchSource, examples: Sequence[Example]) -> list[Clip]:
    """Short ones, the same each time. `examples` are the source's."""
    batch = source.sample(_CANDIDATES)
    rows = sorted(range(len(batch.ids)), key=lambda row: abs(examples[row].seconds - _IDEAL_SECONDS))
    return [Clip(examples[row], _alone(batch, row).map(Tensor.clone)) for row in rows[:_CLIPS]]


def recording(clip: Clip, audio: AudioSettings) -> Samples:
    return load_recording(clip.example.path.read_bytes(), audio).samples[: round(_MAX_SECONDS * audio.sample_rate)]


def _speak(model: AcousticModel, tokens: Tensor, step: int, frames: int) -> Spoken:
    """At most `frames`, on the CPU."""
    if isinstance(model, AttentionModel):  # until it learns to stop, it runs to its limit
        model = copy.copy(model)
        model.settings = model.settings.model_copy(update={"max_frames_per_token": math.ceil(frames / len(tokens))})
    log_mel, cut_off, magnitudes = model.speak(tokens, step)
    return Spoken(log_mel[:frames].cpu(), cut_off, None if magnitudes is None else magnitudes[:frames].cpu())


def synthesise(model: nn.Module, clip: Clip, audio: AudioSettings, step: int) -> Samples:
    """A voice reads the clip's text, through Griffin-Lim. A vocoder remakes the clip from its mels."""
    batch = clip.batch.to(next(model.parameters()).device)
    frames = math.ceil(min(_MAX_STRETCH * batch.real_frames, _MAX_SECONDS * audio.sample_rate / audio.hop_length))
    if isinstance(model, Vocoder):
        samples = model.waveform(batch.mels[0, :frames]).cpu().numpy()
    else:
        assert isinstance(model, AcousticModel)
        rounds = PHASE_ROUNDS if step >= _STEPS_OF_NOISE else _ROUNDS_FOR_NOISE
        samples = to_samples(_speak(model, batch.tokens[0], step, frames), audio, None, rounds).numpy()
    if not np.isfinite(samples).all():
        raise ValueError("the model's output is not finite")
    return samples


def as_wav(samples: Samples, rate: int) -> bytes:
    encoded = io.BytesIO()
    soundfile.write(encoded, samples / max(np.abs(samples).max(), 1.0), rate, subtype="PCM_16", format="WAV")
    return encoded.getvalue()
