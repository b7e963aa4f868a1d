"""Multi-band MelGAN's losses and sizes. Its phase says whether the discriminator is on."""

from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, Field, NonNegativeFloat, NonNegativeInt
from torch import Tensor

from stretto.audio.features import log_mel
from stretto.audio.settings import AudioSettings
from stretto.data.batches import Batch, BatchSource, Lengths
from stretto.data.dataset import Needs
from stretto.models.adversarial import discriminator_terms, generator_terms
from stretto.models.mb_melgan.discriminator import FIRST_KERNEL, Discriminator
from stretto.models.mb_melgan.model import MbMelGan
from stretto.models.mb_melgan.settings import MbMelGanSettings
from stretto.ops.common.mixed_precision import widened
from stretto.ops.common.tuned import Tunable
from stretto.ops.spectral_loss.module import SpectralLoss
from stretto.ops.spectral_loss.reference import Resolution
from stretto.runs.checkpoints import Checkpoint
from stretto.text.symbols import Vocabulary
from stretto.training.recipe import Part, Recipe, Terms
from stretto.training.schedule import Position
from stretto.training.settings import OptimizerSettings, TrainSettings


def _usable(resolutions: tuple[Resolution, ...]) -> tuple[Resolution, ...]:
    if not resolutions or not all(hop > 0 and 1 < window <= size for size, hop, window in resolutions):
        raise ValueError("List [FFT size, hop, window length] triples, with no window longer than its FFT")
    return resolutions


Resolutions = Annotated[tuple[Resolution, ...], AfterValidator(_usable)]


class MbMelGanTraining(TrainSettings):
    segment_frames: int = Field(64, ge=1, le=4096, description="Frames in the random cut from each clip.")
    discriminator_start: NonNegativeInt = Field(200_000, description="Steps before the discriminator starts.")
    discriminator_share: float = Field(0.25, ge=0, le=1, description="It is on for at least this share of `minutes`.")
    adversarial_weight: NonNegativeFloat = Field(2.5, description="Weight of the generator's adversarial loss.")
    feature_weight: NonNegativeFloat = Field(25.0, description="Weight of feature matching; 0 is off.")
    full_band_weight: NonNegativeFloat = Field(0.5, description="Weight of the STFT loss on the waveform.")
    sub_band_weight: NonNegativeFloat = Field(0.5, description="Weight of the STFT loss on the sub-bands.")
    full_band_stft: Resolutions = Field(
        ((1024, 120, 600), (2048, 240, 1200), (512, 50, 240)), description="Its [FFT size, hop, window] triples."
    )
    sub_band_stft: Resolutions = Field(
        ((384, 30, 150), (683, 60, 300), (171, 10, 60)), description="The same for the sub-bands."
    )
    discriminator_optimizer: OptimizerSettings = OptimizerSettings()

    def conflict_with(self, model: MbMelGanSettings, audio: AudioSettings) -> str | None:
        margins = [size // 2 for size, _, _ in self.full_band_stft]
        margins += [size // 2 * model.sub_bands for size, _, _ in self.sub_band_stft]
        margins.append(FIRST_KERNEL * 2**model.discriminator_scales)
        least = max(model.min_frames, max(margins) // audio.hop_length + 1)
        if self.segment_frames < least:
            return f"train.segment_frames is too short for the convolutions and STFT losses. Choose {least} or more"
        return None


def _both_optimizers(**settings: Any) -> dict[str, Any]:
    tables = ("optimizer", "discriminator_optimizer")
    return {f"train.{table}.{key}": value for table in tables for key, value in settings.items()}


class MbMelGanRecipe(Recipe):
    train_settings = MbMelGanTraining
    needs = Needs(text=False, waveforms=True)
    sizes: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "base": {
            "train.steps": 1_000_000,
            "train.frame_budget": 4096,
            "train.validate_every": 5000,
            "train.save_every": 5000,
            **_both_optimizers(lr=1e-4, schedule="halving", betas=(0.8, 0.99), weight_decay=0.0, clip_norm=10.0),
        },
        "small": {
            "model.channels": 192,
            "model.upsampling": (4, 4, 4),
            "model.stack_layers": 3,
            "model.discriminator_max_channels": 128,
            "train.steps": 20_000,
            "train.segment_frames": 32,
            "train.frame_budget": 256,
            "train.discriminator_start": 15_000,
            "train.validate_every": 1000,
            "train.save_every": 1000,
            **_both_optimizers(betas=(0.8, 0.99), weight_decay=0.0, clip_norm=10.0),
            "train.optimizer.kind": "muon",
            "train.optimizer.lr": 2e-3,
            "train.optimizer.warmup_steps": 50,
            "train.discriminator_optimizer.lr": 5e-4,
        },
        "tiny": {
            "model.channels": 32,
            "model.stack_layers": 2,
            "model.discriminator_scales": 2,
            "model.discriminator_channels": 4,
            "model.discriminator_max_channels": 32,
            "train.steps": 100,
            "train.segment_frames": 16,
            "train.frame_budget": 64,
            "train.discriminator_start": 50,
        },
    }

    def __init__(
        self, model: MbMelGanSettings, train: MbMelGanTraining, audio: AudioSettings, vocabulary: Vocabulary
    ) -> None:
        self.model = self.generator = MbMelGan(model, audio, vocabulary)
        self.discriminator = Discriminator(model)
        self.settings, self.audio, self.segment_frames = train, audio, train.segment_frames
        self.full_band_loss, self.sub_band_loss = SpectralLoss(train.full_band_stft), SpectralLoss(train.sub_band_stft)
        self.parts = {
            "model": Part(self.generator, train.optimizer, makes_audio=True),
            "discriminator": Part(self.discriminator, train.discriminator_optimizer),
        }

    @classmethod
    def fine_tuning(cls, model: Any, train: Any, checkpoint: Checkpoint, given: Collection[str]) -> dict[str, Any]:
        started = any(tensor.any() for tensor in checkpoint.tensors("optimizer/discriminator/").values())
        return {
            "train.discriminator_start": 0 if started else max(train.discriminator_start - checkpoint.state.step, 0)
        }

    def initialise(self, source: BatchSource) -> None:
        self.generator.scaler.fit(source.sample_frames())

    def tunables(self, clips: int) -> dict[str, list[Tunable]]:
        return {"discriminator": self.discriminator.tunables(clips, self.segment_frames * self.audio.hop_length)}

    def counts(self, lengths: Lengths, phase: bool) -> dict[str, int]:
        return {"": len(lengths.frames)}  # a short clip's silence is learnt too

    def phase(self, position: Position) -> bool:
        late = position.time_spent > 1 - self.settings.discriminator_share
        return late or position.steps_done >= self.settings.discriminator_start

    def losses(self, batch: Batch, phase: bool) -> Iterator[tuple[str, Terms]]:
        settings, pqmf, real, judge = self.settings, self.generator.pqmf, batch.waveforms, self.parts["discriminator"]
        with self.parts["model"].autocast():
            made_bands = widened(self.generator(batch.mels))
        made = pqmf.join(made_bands)
        if phase:
            yield "discriminator", discriminator_terms(judge, made.detach(), real)
        rows = made_bands.flatten(0, 1), pqmf.split(real).flatten(0, 1)
        terms = {
            "full_band": settings.full_band_weight * self.full_band_loss(made, real),
            "sub_band": settings.sub_band_weight * self.sub_band_loss(*rows),
        }
        if phase:
            weights = settings.adversarial_weight, settings.feature_weight
            terms |= generator_terms(judge, made, real, *weights, self.discriminator.feature_loss)
        yield "model", terms

    def score(self, losses: Mapping[str, float]) -> float:
        # The adversarial terms move with the discriminator, and are absent before it starts.
        return losses["full_band_loss"] + losses["sub_band_loss"]

    def pictures(self, batch: Batch, phase: bool) -> dict[str, Tensor]:
        return {"mel": log_mel(self.generator.waveform(batch.mels[:1])[0], self.audio)}
