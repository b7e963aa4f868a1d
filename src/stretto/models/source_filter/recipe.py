"""The source-filter voice's losses and sizes. Its phase says whether the alignment still comes from the flat start.

The text side learns from whole clips, and the synthesiser from a short cut of each clip's own tracks.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import Any, ClassVar, NamedTuple

import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor
from torch.nn import functional as F

from stretto.audio.features import log_mel
from stretto.audio.settings import AudioSettings
from stretto.audio.tracks import ENVELOPE, PITCH, VOICING
from stretto.data.advice import MINUTES_WANTED
from stretto.data.batches import Batch, BatchSource, Lengths
from stretto.data.dataset import Needs
from stretto.model import Request
from stretto.models.layers import for_each_frame
from stretto.models.source_filter.adaptation import freedom
from stretto.models.source_filter.model import Encoded, SourceFilter
from stretto.models.source_filter.settings import SourceFilterSettings
from stretto.models.synthesiser.losses import (
    CLIPS_FOR_STATISTICS,
    WAVEFORM_TERMS,
    SynthesiserTraining,
    WaveformLoss,
    real_subframes,
    track_terms,
)
from stretto.models.synthesiser.model import Sources, with_envelope
from stretto.ops.common.lanes import Lanes
from stretto.ops.common.mixed_precision import widened
from stretto.ops.common.ragged import length_mask
from stretto.runs.checkpoints import Checkpoint
from stretto.text.symbols import Vocabulary
from stretto.training.recipe import Branch, BranchedRecipe, Part, Terms
from stretto.training.schedule import Position

_MUON = {
    "train.optimizer.kind": "muon",
    "train.optimizer.betas": (0.9, 0.98),
    "train.optimizer.weight_decay": 0.1,
    "train.optimizer.clip_norm": 5.0,
}


class SourceFilterTraining(SynthesiserTraining):
    flat_start_steps: NonNegativeInt = Field(600, description="Align by each symbol's mean for this many steps.")
    flat_start_share: float = Field(0.5, ge=0, le=1, description="Or for this share of `minutes`, if that is less.")
    text_pull: float = Field(
        1.0, ge=0, le=100, description="How many times harder an anchored run holds the weights that read the text."
    )


class _Recording(NamedTuple):
    tracks: Tensor  # scaled
    frames: Tensor  # (batch, frames, 1): 1 where a frame is real
    cepstra: Tensor


class _Cut(NamedTuple):
    """The frames of each clip that are made as audio."""

    places: tuple[Tensor, Tensor]  # indexes (batch, frames, ...)
    real: Tensor  # (batch, segment frames)
    sources: Sources


class _Fit(NamedTuple):
    recording: _Recording
    tokens: Tensor  # (batch, tokens): 1 where a token is real
    encoded: Encoded
    own_means: Tensor  # (batch, tokens, cepstra), from the encoder
    means: Tensor  # those that the frames were aligned by
    path: Tensor  # (batch, frames): each frame's token
    lengths: Tensor  # (batch, tokens), in frames
    pitch: Tensor  # (batch, tokens), as recorded
    tracks: Tensor  # as predicted in the recording's timing


class SourceFilterRecipe(BranchedRecipe):
    model: SourceFilter
    train_settings = SourceFilterTraining
    needs = Needs(waveforms=True, tracks=True, minutes=MINUTES_WANTED)
    suits_its_data = True
    sizes: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "base": {
            **_MUON,
            "train.steps": 50_000,
            "train.validate_every": 2000,
            "train.save_every": 2000,
            "train.optimizer.lr": 1.5e-3,
            "train.optimizer.warmup_steps": 200,
            "train.optimizer.schedule": "linear",
            "train.optimizer.milestones": ((20_000, 1.5e-3), (50_000, 5e-5)),
        },
        "small": {
            **_MUON,
            "model.encoder_size": 128,
            "model.encoder_layers": 3,
            "model.prosody_size": 64,
            "model.prosody_layers": 2,
            "model.decoder_size": 128,
            "model.decoder_layers": 4,
            "model.filter_size": 128,
            "model.filter_layers": 3,
            "train.steps": 10_000,
            "train.frame_budget": 2000,
            "train.segment_frames": 32,
            "train.validate_every": 1000,
            "train.save_every": 1000,
            "train.optimizer.lr": 4e-3,
            "train.optimizer.warmup_steps": 50,
        },
        "tiny": {
            "model.encoder_size": 16,
            "model.encoder_layers": 1,
            "model.prosody_size": 16,
            "model.prosody_layers": 1,
            "model.decoder_size": 16,
            "model.decoder_layers": 1,
            "model.filter_size": 16,
            "model.filter_layers": 1,
            "train.steps": 100,
            "train.frame_budget": 2000,
            "train.segment_frames": 16,
            "train.optimizer.lr": 3e-3,
        },
    }

    def __init__(
        self, model: SourceFilterSettings, train: SourceFilterTraining, audio: AudioSettings, vocabulary: Vocabulary
    ) -> None:
        self.model, self.settings, self.audio = SourceFilter(model, audio, vocabulary), train, audio
        self.waveform_loss, self.waveform_frames = WaveformLoss(model, audio), train.segment_frames
        self.parts = {"model": Part(self.model, train.optimizer, freedom=partial(freedom, train.text_pull))}

    @classmethod
    def fine_tuning(cls, model: Any, train: Any, checkpoint: Checkpoint, given: Collection[str]) -> dict[str, Any]:
        return {"train.flat_start_steps": 100}  # another speaker's means would align this one badly

    def initialise(self, source: BatchSource) -> None:
        aligner, scaler = self.model.aligner, self.model.synthesiser.scaler
        if not self.model.settings.speakers:
            aligner.fit(source.sample_frames())
            scaler.fit(real_subframes(source.sample(CLIPS_FOR_STATISTICS)))
        for speaker, batch in source.sample_of_each_speaker(CLIPS_FOR_STATISTICS):
            aligner.fit(batch.mels[length_mask(batch.frame_counts, batch.mels.shape[1])], speaker)
            scaler.fit(real_subframes(batch), speaker)

    def phase(self, position: Position) -> bool:
        settings = self.settings
        return position.steps_done < settings.flat_start_steps and position.time_spent < settings.flat_start_share

    def counts(self, lengths: Lengths, phase: bool) -> dict[str, int]:
        tokens = int(lengths.tokens.sum())
        return {
            "": int(lengths.frames.sum()),
            "duration": tokens,
            "intonation": tokens,
            **dict.fromkeys(WAVEFORM_TERMS, len(lengths.frames)),
        }

    def _recording(self, batch: Batch) -> _Recording:
        tracks = self.model.synthesiser.scaler(batch.tracks, batch.speaker_ids)
        frames = length_mask(batch.frame_counts, tracks.shape[1])[..., None].to(tracks.dtype)
        return _Recording(tracks, frames, self.model.aligner.cepstra(batch.mels, frames, batch.speaker_ids))

    def _cut(self, batch: Batch) -> _Cut:
        length, last = self.waveform_frames, batch.frame_counts[:, None] - 1
        starts = (batch.cuts[:, None] * (last + 1 - length).clamp(min=0)).long()  # where the loader cut the waveforms
        wanted = starts + torch.arange(length, device=last.device)
        places = torch.arange(len(last), device=last.device)[:, None], torch.minimum(wanted, last)
        sources = self.waveform_loss.sources(self.model.synthesiser, batch.tracks[places], batch.cuts)
        return _Cut(places, wanted <= last, sources)

    def _fit(self, batch: Batch, recorded: Callable[[], _Recording], flat_start: bool) -> _Fit:
        model, aligner, tokens, speakers = self.model, self.model.aligner, batch.tokens, batch.speaker_ids
        real = length_mask(batch.token_counts, tokens.shape[1]).to(batch.tracks.dtype)
        with self.parts["model"].autocast():
            encoded = model.encode(tokens, real[..., None], speakers)
            own_means = widened(model.to_means(encoded.hidden))

        target, frames, cepstra = recording = recorded()
        means = aligner.symbol_means(tokens) if flat_start else own_means.detach()
        path = aligner(
            cepstra, means, model.phrasing.may_pause[tokens], batch.frame_counts, batch.token_counts, speakers
        )
        durations = torch.zeros_like(real).scatter_add_(1, path, frames[..., 0])
        lengths = durations.clamp(min=1)
        pitch = torch.zeros_like(real).scatter_add_(1, path, target[..., PITCH].mean(2) * frames[..., 0]) / lengths
        with self.parts["model"].autocast():
            predicted = model.decode(encoded.hidden, durations, pitch, path, frames, speakers)
        return _Fit(recording, real, encoded, own_means, means, path, lengths, pitch, predicted)

    def _text_terms(self, fit: _Fit) -> Terms:
        (target, frames, cepstra), (_, log_durations, pitch), real = fit.recording, fit.encoded, fit.tokens
        # Poisson's deviance. Its best guess is the mean length, where a loss on the logarithm would hurry the speech.
        timing = log_durations.exp() - fit.lengths - fit.lengths * (log_durations - fit.lengths.log())
        has_pitch = (target[..., VOICING] * frames).amax((1, 2))[:, None]
        intonation = F.smooth_l1_loss(pitch, fit.pitch, reduction="none", beta=0.5) * has_pitch
        errors = for_each_frame(fit.own_means, fit.path) - cepstra
        return track_terms(fit.tracks, target, frames) | {
            "alignment": 0.3 * (errors.square() * frames).mean(2).sum() / frames.sum(),
            "duration": 0.2 * (timing * real).sum() / real.sum(),
            "intonation": 0.2 * (intonation * real).sum() / real.sum(),
        }

    def _waveform_terms(self, batch: Batch, fit: _Fit, prepared: Callable[[], _Cut]) -> Terms:
        synthesiser, cut = self.model.synthesiser, prepared()
        true, predicted = fit.recording.tracks[cut.places], fit.tracks.detach()[cut.places]
        with self.parts["model"].autocast():
            filters = synthesiser.filters(
                with_envelope(true, predicted[..., ENVELOPE]), true[..., ENVELOPE], batch.speaker_ids
            )
        recorded = batch.waveforms[:, : self.waveform_frames * self.audio.hop_length]
        real = cut.real * (1 - batch.cleaned[:, None])  # the synthesiser must not learn a room back
        return self.waveform_loss(synthesiser, cut.sources, filters, recorded, real)

    def _learn_statistics(self, batch: Batch, fit: _Fit) -> Terms:
        model, (target, frames, cepstra) = self.model, fit.recording
        if model.training:
            model.phrasing.learn(batch.tokens, fit.tokens)
            errors = cepstra - for_each_frame(fit.means, fit.path)
            model.aligner.learn(cepstra, batch.tokens.gather(1, fit.path), errors, frames)
            model.contrast.learn(fit.tracks[:, :, 0, ENVELOPE], target[:, :, 0, ENVELOPE], frames, batch.speaker_ids)
        return {}

    def branches(self, batch: Batch, phase: bool, lanes: Lanes) -> Iterator[tuple[str, list[Branch]]]:
        recording, cut = lanes.ahead(partial(self._recording, batch)), lanes.ahead(partial(self._cut, batch))
        fit = self._fit(batch, recording, phase)
        text, waveform = partial(self._text_terms, fit), partial(self._waveform_terms, batch, fit, cut)
        yield "model", [text, waveform, partial(self._learn_statistics, batch, fit)]

    def score(self, losses: Mapping[str, float]) -> float:
        # The other terms move with the alignment, and those of prosody rise while the voice still gets better.
        return losses["envelope_loss"] + sum(losses.get(f"{term}_loss", 0.0) for term in WAVEFORM_TERMS)

    def pictures(self, batch: Batch, phase: bool) -> dict[str, Tensor]:
        frames, tokens = int(batch.frame_counts[0]), int(batch.token_counts[0])
        path = self._fit(batch, partial(self._recording, batch), phase).path
        samples = self.model.synthesise(
            batch.tokens[0, :tokens], Request(speakers=batch.map(lambda tensor: tensor[:1]).speaker_ids)
        ).samples
        assert samples is not None
        return {
            "alignment": F.one_hot(path[0, :frames], tokens),
            "mel": log_mel(F.pad(samples, (0, self.audio.fft_size)), self.audio),
        }
