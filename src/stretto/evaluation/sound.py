"""How speech sounds beside a speaker's recordings. Every score is a model's prediction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import torch
from torch import Tensor

from stretto.audio.waveform import Samples
from stretto.data.cache.locations import digest
from stretto.errors import InputError
from stretto.evaluation.aesthetics import Aesthetics
from stretto.evaluation.distance import whitening
from stretto.evaluation.likeness import VoiceEncoder, centre
from stretto.evaluation.naturalness import Naturalness
from stretto.events import Log

log = Log(__name__)

Scorer = TypeVar("Scorer")
_CLIPS_FOR_THE_SPEAKER = 10


@dataclass(frozen=True, eq=False)
class Sound:
    """Of one clip. What is None had no model, or nothing to be compared with."""

    naturalness: float | None = None
    enjoyment: float | None = None
    likeness: float | None = None
    frames: Tensor | None = None  # [frames, size]
    recorded_frames: Tensor | None = None  # of the same sentence; then both are whitened


@dataclass(frozen=True, eq=False)
class Reference:
    """A speaker's recordings."""

    sounds: list[Sound] = field(default_factory=list)
    centre: Tensor | None = None
    whitening: Tensor | None = None


def _load(kind: Callable[[], Scorer], scores: str) -> Scorer | None:
    """Word errors can be counted offline, and must not be lost for want of another model."""
    try:
        with torch.random.fork_rng(devices=[]):
            return kind()
    except InputError as error:
        log.warning("%s not scored. %s", scores, error)
        return None


class Scorers:
    def __init__(self) -> None:
        self._naturalness = _load(Naturalness, "Naturalness is")
        self._aesthetics = _load(Aesthetics, "Distance and enjoyment are")
        self._encoder = _load(VoiceEncoder, "Likeness is")
        self._recorded: dict[str, Sound] = {}

    def _hear(self, samples: Samples, rate: int) -> Sound:
        enjoyment, frames = (None, None) if self._aesthetics is None else self._aesthetics.hear(samples, rate)
        naturalness = None if self._naturalness is None else self._naturalness.score(samples, rate)
        return Sound(naturalness, enjoyment, frames=frames)

    def recording(self, samples: Samples, rate: int) -> Sound:
        """Each is heard once, however many voices are compared with it."""
        if (key := digest(samples.tobytes())) not in self._recorded:
            self._recorded[key] = self._hear(samples, rate)
        return self._recorded[key]

    def reference(self, recordings: Sequence[Samples], rate: int) -> Reference:
        sounds = [self.recording(samples, rate) for samples in recordings]
        frames = [sound.frames for sound in sounds if sound.frames is not None]
        clips = recordings[:_CLIPS_FOR_THE_SPEAKER]
        embeddings = [self._encoder.embed(samples, rate) for samples in clips if self._encoder is not None]
        return Reference(
            sounds, centre(embeddings) if embeddings else None, whitening(torch.cat(frames)) if frames else None
        )

    def speech(self, samples: Samples, rate: int, speaker: Reference, recorded: Sound | None) -> Sound:
        """`recorded` is the speaker's own reading of the sentence."""
        heard = self._hear(samples, rate)
        sound = replace(heard, frames=None)
        if self._encoder is not None and speaker.centre is not None:
            sound = replace(sound, likeness=float(self._encoder.embed(samples, rate) @ speaker.centre))
        if recorded is None or recorded.frames is None or heard.frames is None or speaker.whitening is None:
            return sound
        ours, theirs = heard.frames @ speaker.whitening, recorded.frames @ speaker.whitening
        return replace(sound, frames=ours, recorded_frames=theirs)
