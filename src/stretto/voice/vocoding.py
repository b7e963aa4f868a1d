"""From a model's output to samples, by a trained vocoder or by Griffin-Lim."""

from pathlib import Path

import torch
from torch import Tensor

from stretto.audio.griffin_lim import PHASE_ROUNDS, griffin_lim, magnitudes_from_log_mel
from stretto.audio.settings import CONDITIONING, AudioSettings
from stretto.errors import InputError
from stretto.model import Output, Request
from stretto.models.families import names
from stretto.voice.loading import Stored, open_voice

# A full-scale sine is near 5.5. A barely trained model can stray so far above that exp() overflows.
_MAX_LOG_MAGNITUDE = 8.0


def _feature_fields(audio: AudioSettings) -> dict[str, object]:
    return audio.model_dump(exclude={*CONDITIONING, "floor", "ceiling"}) | {"mel_max_hz": audio.mel_top_hz}


def differing_features(voice: AudioSettings, vocoder: AudioSettings) -> tuple[str, str]:
    """A line for each field that cannot be converted, and the options that would give a vocoder the voice's values.

    Models meet in natural log mels, each scaling and clipping them its own way. Nothing else converts exactly.
    """
    ours, theirs = _feature_fields(voice), _feature_fields(vocoder)
    differing = [field for field in ours if ours[field] != theirs[field]]
    return (
        "".join(f"\n  audio.{field}: voice {ours[field]}, vocoder {theirs[field]}" for field in differing),
        "".join(f" --set audio.{field}={ours[field]}" for field in differing),
    )


def log_mel_range(*readers: AudioSettings) -> tuple[float, float]:
    """The values that all of these know."""
    ceilings = (audio.log_ceiling for audio in readers)
    return max(audio.log_floor for audio in readers), min(_MAX_LOG_MAGNITUDE, *ceilings)


def load_vocoder(path: Path | None, voice: Stored) -> Stored | None:
    """The one at `path`, or else any that came in the voice's own file."""
    if path is None:
        return voice.vocoder
    if voice.model.gives != "mels":
        what = "a vocoder already" if voice.model.takes == "mels" else f"a {voice.family}, which makes its own samples"
        raise InputError(f"{voice.path}: holds {what}. Leave out --vocoder, or give a voice that makes mels.")
    trained = open_voice(path)
    trained = trained.vocoder or trained
    if trained.model.takes != "mels":
        raise InputError(
            f"{path}: holds a {trained.family}, which is no vocoder. Train one with --model {names('mels', 'samples')}."
        )
    lines, options = differing_features(voice.audio, trained.audio)
    if lines:
        raise InputError(
            f"{path}: this vocoder reads other features than {voice.path} makes, and they cannot be converted."
            f"{lines}\nLeave out --vocoder, or train one with --audio-from {voice.path}, which is{options}"
        )
    return trained


def to_samples(
    made: Output,
    audio: AudioSettings,
    vocoder: Stored | None,
    rounds: int = PHASE_ROUNDS,
    generator: torch.Generator | None = None,
) -> Tensor:
    if vocoder is not None:
        made = vocoder.model.synthesise(
            made.mels.clamp(*log_mel_range(audio, vocoder.audio)), Request(vocoder.step, generator=generator)
        )
    if made.samples is not None:
        return made.samples
    if made.log_magnitudes is not None:
        return griffin_lim(made.log_magnitudes.clamp(*log_mel_range(audio)).exp(), audio, rounds, generator)
    return griffin_lim(magnitudes_from_log_mel(made.mels.clamp(*log_mel_range(audio)), audio), audio, rounds, generator)
