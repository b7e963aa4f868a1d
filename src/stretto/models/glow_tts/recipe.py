"""Glow-TTS's losses and sizes. Its phase says whether the alignment still comes from the flat start."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, ClassVar

import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor
from torch.nn import functional as F

from stretto.audio.settings import AudioSettings
from stretto.data.batches import Batch, BatchSource, Lengths
from stretto.model import Request
from stretto.models.glow_tts.model import GlowTts
from stretto.models.glow_tts.settings import GlowTtsSettings
from stretto.ops.common.mixed_precision import widened
from stretto.ops.common.ragged import length_mask
from stretto.runs.checkpoints import Checkpoint
from stretto.text.symbols import Vocabulary
from stretto.training.recipe import Part, Recipe, Terms
from stretto.training.schedule import Position
from stretto.training.settings import TrainSettings

_CLIPS_FOR_INITIALISATION = 16


class GlowTtsTraining(TrainSettings):
    flat_start_steps: NonNegativeInt = Field(1000, description="Align by each symbol's mean for this many steps.")
    flat_start_share: float = Field(0.5, ge=0, le=1, description="Or for this share of `minutes`, if that is less.")


class GlowTtsRecipe(Recipe):
    model: GlowTts
    train_settings = GlowTtsTraining
    sizes: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "base": {
            "train.steps": 100_000,
            "train.optimizer.kind": "radam",
            "train.optimizer.betas": (0.9, 0.998),
            "train.optimizer.clip_norm": 5.0,
            "train.optimizer.schedule": "noam",
            "train.optimizer.warmup_steps": 4000,
        },
        "small": {
            "model.encoder_size": 128,
            "model.encoder_layers": 3,
            "model.feed_forward_size": 256,
            "model.duration_size": 64,
            "model.flow_blocks": 4,
            "model.flow_size": 64,
            "model.flow_layers": 3,
            "model.prenet_dropout": 0.2,
            "train.steps": 10_000,
            "train.frame_budget": 3000,
            "train.optimizer.kind": "muon",
            "train.optimizer.muon_rounds": 3,
            "train.optimizer.muon_rows": 64,
            "train.optimizer.lr": 3e-3,
            "train.optimizer.betas": (0.9, 0.98),
            "train.optimizer.weight_decay": 0.05,
            "train.optimizer.warmup_steps": 50,
        },
        "tiny": {
            "model.encoder_size": 16,
            "model.encoder_layers": 1,
            "model.feed_forward_size": 32,
            "model.duration_size": 16,
            "model.flow_blocks": 2,
            "model.flow_size": 16,
            "model.flow_layers": 2,
            "train.steps": 100,
            "train.frame_budget": 2000,
            "train.optimizer.lr": 3e-3,
        },
    }

    def __init__(
        self, model: GlowTtsSettings, train: GlowTtsTraining, audio: AudioSettings, vocabulary: Vocabulary
    ) -> None:
        self.model, self.settings = GlowTts(model, audio, vocabulary), train
        self.parts = {"model": Part(self.model, train.optimizer)}

    @classmethod
    def fine_tuning(cls, model: Any, train: Any, checkpoint: Checkpoint, given: Collection[str]) -> dict[str, Any]:
        return {"train.flat_start_steps": 0}

    def initialise(self, source: BatchSource) -> None:
        frames = source.sample_frames()
        self.model.scaler.fit(frames)
        batch = source.sample(_CLIPS_FOR_INITIALISATION)
        mels, counts = self.model.whole_positions(batch.mels, batch.frame_counts)
        self.model.flow.fit(mels, length_mask(counts, mels.shape[1]), self.model.speaker(batch.speaker_ids))

    def phase(self, position: Position) -> bool:
        settings = self.settings
        return position.steps_done < settings.flat_start_steps and position.time_spent < settings.flat_start_share

    def counts(self, lengths: Lengths, phase: bool) -> dict[str, int]:
        return {"": int((lengths.frames // self.model.settings.squeeze).sum()), "duration": int(lengths.tokens.sum())}

    def losses(self, batch: Batch, phase: bool) -> Iterator[tuple[str, Terms]]:
        with self.parts["model"].autocast():
            fit = self.model(batch.tokens, batch.token_counts, batch.mels, batch.frame_counts, phase, batch.speaker_ids)
        duration = (widened(fit.log_durations) - fit.durations.log1p()).square().sum() / batch.token_counts.sum()
        yield "model", {"likelihood": fit.negative_log_likelihood, "duration": duration}

    def pictures(self, batch: Batch, phase: bool) -> dict[str, Tensor]:
        fit = self.model(batch.tokens, batch.token_counts, batch.mels, batch.frame_counts, phase, batch.speaker_ids)
        tokens = int(batch.token_counts[0])
        return {
            "alignment": F.one_hot(torch.repeat_interleave(fit.durations[0, :tokens].long()), tokens),
            "mel": self.model.synthesise(
                batch.tokens[0, :tokens], Request(speakers=batch.map(lambda tensor: tensor[:1]).speaker_ids)
            ).mels,
        }
