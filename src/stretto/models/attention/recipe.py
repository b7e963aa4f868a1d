"""What the Tacotrons' recipes share. Their phase is the reduction factor."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping
from statistics import fmean
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn import functional as F

from stretto.audio.settings import AudioSettings
from stretto.data.batches import Batch, BatchSource, Lengths
from stretto.models.attention.model import AttentionModel, Prediction
from stretto.models.attention.scores import score_attention
from stretto.models.attention.settings import AttentionModelSettings
from stretto.models.layers import diagonal_distance
from stretto.ops.common.mixed_precision import widened
from stretto.ops.common.ragged import length_mask
from stretto.runs.checkpoints import Checkpoint
from stretto.text.symbols import Vocabulary
from stretto.training.recipe import Milestone, Part, Recipe, Terms
from stretto.training.schedule import Position
from stretto.training.settings import TrainSettings

_DUE_GUIDED, _DUE_UNGUIDED = 5000, 20_000  # steps by which attention should have aligned
_HIGH_R = 5
_EARLIEST_DUE = 1000  # in a run that is half over
ALIGNED = Milestone("Attention", "aligned", {"focus": 0.7, "monotonicity": 0.8, "coverage": 0.7})
SMALL = {
    "model.r": 5,
    "model.attention_size": 64,
    "model.location_filters": 16,
    "model.location_kernel": 15,
    "train.steps": 10_000,
    "train.frame_budget": 2400,
    "train.coverage": 0.3,
    "train.validate_every": 250,
    "train.optimizer.kind": "muon",
    "train.optimizer.lr": 5e-3,
    "train.optimizer.weight_decay": 0.05,
    "train.optimizer.warmup_steps": 30,
}
TINY = {
    "model.r": 4,
    "model.attention_size": 8,
    "model.location_filters": 4,
    "model.location_kernel": 7,
    "train.steps": 100,
    "train.frame_budget": 2000,
    "train.optimizer.lr": 3e-3,
}


class AttentionTraining(TrainSettings):
    loss_masking: bool = Field(True, description="Leave padding out of the losses. Off, it is learnt as silence.")
    decoder_weight: PositiveFloat = Field(1.0, description="Weight of the loss on the decoder's frames.")
    postnet_weight: PositiveFloat = Field(1.0, description="Weight of the loss on the postnet's frames.")
    stop_positive_weight: PositiveFloat = Field(5.0, description="Weight of the last step in the stop loss.")
    guided_attention: NonNegativeFloat = Field(0.3, description="Weight of the loss on off-diagonal attention.")
    guided_attention_width: PositiveFloat = Field(0.2, description="Its tolerance, as a share of the text.")
    coverage: NonNegativeFloat = Field(0.0, description="Weight of the loss on tokens that attention skips.")

    def faster(self) -> dict[str, Any]:
        return {} if self.loss_masking else {"loss_masking": True}


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum()


def off_diagonal_mass(alignments: Tensor, step_counts: Tensor, token_counts: Tensor, width: float) -> Tensor:
    """Guided attention (Tachibana et al., 2018): each real step's attention, weighted by distance from the diagonal."""
    _, steps, tokens = alignments.shape
    penalty = 1 - torch.exp(diagonal_distance(step_counts, steps, token_counts, tokens).square() / (-2 * width**2))
    return masked_mean((alignments * penalty).sum(2), length_mask(step_counts, steps))


def skipped_share(alignments: Tensor, step_counts: Tensor, token_counts: Tensor) -> Tensor:
    """How far the tokens fall short of half an even share of the attention, from 0 to 1."""
    real_steps = length_mask(step_counts, alignments.shape[1])[..., None]
    received = (alignments * real_steps).sum(1) * (token_counts / step_counts)[:, None]
    return masked_mean(torch.relu(1 - 2 * received).square(), length_mask(token_counts, alignments.shape[2]))


class AttentionRecipe(Recipe):
    milestone = ALIGNED
    model: AttentionModel
    train_settings = AttentionTraining
    model_type: ClassVar[type[AttentionModel]]

    def __init__(
        self, model: AttentionModelSettings, train: AttentionTraining, audio: AudioSettings, vocabulary: Vocabulary
    ) -> None:
        self.model, self.settings, self.audio = self.model_type(model, audio, vocabulary), train, audio
        self.parts = {"model": Part(self.model, train.optimizer)}

    @abstractmethod
    def errors(self, prediction: Prediction, mels: Tensor, batch: Batch) -> Terms:
        """Each spectrogram's error (batch, frames, bands), given the scaled `mels`."""

    @classmethod
    def fine_tuning(cls, model: Any, train: Any, checkpoint: Checkpoint, given: Collection[str]) -> dict[str, Any]:
        r, widest = model.r_after(checkpoint.state.step), model.max_r
        return {"model.r": widest, "model.r_schedule": [] if "model.r" in given or r == widest else [[0, r]]}

    def initialise(self, source: BatchSource) -> None:
        self.model.scaler.fit(source.sample_frames())

    def phase(self, position: Position) -> int:
        return self.model.settings.r_at(position.steps_done)

    def _predict(self, batch: Batch, frame_counts: Tensor, r: int) -> tuple[Prediction, Tensor]:
        target = self.model.scaler(batch.mels)
        with self.parts["model"].autocast():
            prediction = self.model(batch.tokens, batch.token_counts, target, frame_counts, r, batch.speaker_ids)
        return Prediction(*map(widened, prediction)), target

    def counts(self, lengths: Lengths, phase: int) -> dict[str, int]:
        scored = lengths.frames if self.settings.loss_masking else np.full_like(lengths.frames, lengths.padded_frames)
        return {
            "": int(scored.sum()),
            "stop": int((-(-scored // phase)).sum()),
            "attention": int((-(-lengths.frames // phase)).sum()),
            "coverage": int(lengths.tokens.sum()),
        }

    def losses(self, batch: Batch, phase: int) -> Iterator[tuple[str, Terms]]:
        settings, r, frames = self.settings, phase, batch.mels.shape[1]
        scored_frames = batch.frame_counts if settings.loss_masking else torch.full_like(batch.frame_counts, frames)
        prediction, target = self._predict(batch, scored_frames, r)

        frame_mask = length_mask(scored_frames, frames)
        steps, real_steps = prediction.stop_logits.shape[1], (batch.frame_counts + r - 1) // r
        stop_losses = F.binary_cross_entropy_with_logits(
            prediction.stop_logits,
            (~length_mask(real_steps - 1, steps)).to(target.dtype),
            pos_weight=target.new_full((), settings.stop_positive_weight),
            reduction="none",
        )
        errors = self.errors(prediction, target, batch)
        weights = {"decoder": settings.decoder_weight, "postnet": settings.postnet_weight}
        terms = {name: weights[name] * masked_mean(error.mean(2), frame_mask) for name, error in errors.items()}
        terms["stop"] = masked_mean(stop_losses, length_mask((scored_frames + r - 1) // r, steps))
        if settings.guided_attention:
            terms["attention"] = settings.guided_attention * off_diagonal_mass(
                prediction.alignments, real_steps, batch.token_counts, settings.guided_attention_width
            )
        if settings.coverage:
            terms["coverage"] = settings.coverage * skipped_share(prediction.alignments, real_steps, batch.token_counts)
        yield "model", terms

    def measures(self, batch: Batch, phase: int) -> dict[str, float]:
        prediction, _ = self._predict(batch, batch.frame_counts, phase)
        clips = zip(prediction.alignments, batch.frame_counts.tolist(), batch.token_counts.tolist(), strict=True)
        scores = [score_attention(weights[: -(-frames // phase), :tokens].cpu()) for weights, frames, tokens in clips]
        return {name: fmean(getattr(each, name) for each in scores) for name in ALIGNED.marks}

    def overdue(self, figures: Mapping[str, float], step: int, run_fraction: float, phase: int) -> list[str]:
        due = _DUE_GUIDED if self.settings.guided_attention else _DUE_UNGUIDED
        if step < (min(_EARLIEST_DUE, due) if run_fraction >= 0.5 else due):
            return []
        remedies = ["Check that transcripts match their clips, and cut long silences."]
        if not self.settings.guided_attention:
            remedies.append("Resume with --set train.guided_attention=0.3 to pull it to the diagonal.")
        if not self.settings.coverage and figures["coverage"] < ALIGNED.marks["coverage"]:
            remedies.append("Resume with --set train.coverage=0.3 to stop it skipping tokens.")
        if phase < _HIGH_R:
            remedies.append(f"Start a new run with --set model.r={_HIGH_R}, which aligns sooner.")
        remedies.append("Start a new run with --model glow-tts, which needs no attention.")
        return remedies

    def pictures(self, batch: Batch, phase: int) -> dict[str, Tensor]:
        prediction, _ = self._predict(batch, batch.frame_counts, phase)
        frames, tokens = int(batch.frame_counts[0]), int(batch.token_counts[0])
        return {
            "alignment": prediction.alignments[0, : -(-frames // phase), :tokens],
            "mel": self.model.output(prediction.coarse[0, :frames], prediction.refined[0, :frames]).mels,
        }
