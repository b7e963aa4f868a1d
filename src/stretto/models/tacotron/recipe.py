"""Tacotron's sizes and spectrogram losses."""

from collections.abc import Mapping
from typing import Any, ClassVar

from torch import Tensor

from stretto.audio.features import log_magnitudes
from stretto.data.batches import Batch, BatchSource
from stretto.data.dataset import Needs
from stretto.models.attention.model import Prediction
from stretto.models.attention.recipe import AttentionRecipe
from stretto.models.tacotron.model import Tacotron
from stretto.models.tacotron.settings import TacotronSettings
from stretto.ops.common.ragged import length_mask
from stretto.training.recipe import Terms

_CLIPS_FOR_STATISTICS = 32


class TacotronRecipe(AttentionRecipe):
    model: Tacotron
    model_settings = TacotronSettings
    model_type = Tacotron
    # The linear spectrogram is made in the step: that costs little, and caching it would take twice the space.
    needs = Needs(waveforms=True)
    sizes: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "base": {"model.r": 2, "train.steps": 100_000, "train.optimizer.warmup_steps": 10},
        "small": {
            "model.r": 5,
            "model.encoder_size": 64,
            "model.encoder_bank": 8,
            "model.encoder_dropout": 0.1,
            "model.decoder_size": 160,
            "model.attention_size": 64,
            "model.location_filters": 16,
            "model.location_kernel": 15,
            "model.postnet_size": 32,
            "model.postnet_bank": 4,
            "model.highways": 2,
            "train.steps": 10_000,
            "train.frame_budget": 2400,
            "train.coverage": 0.3,
            "train.validate_every": 250,
            "train.optimizer.kind": "muon",
            "train.optimizer.lr": 5e-3,
            "train.optimizer.weight_decay": 0.05,
            "train.optimizer.warmup_steps": 30,
        },
        "tiny": {
            "model.r": 4,
            "model.encoder_size": 8,
            "model.encoder_bank": 3,
            "model.prenet_size": 16,
            "model.decoder_size": 32,
            "model.attention_size": 8,
            "model.location_filters": 4,
            "model.location_kernel": 7,
            "model.postnet_size": 8,
            "model.postnet_bank": 2,
            "model.highways": 1,
            "train.steps": 100,
            "train.frame_budget": 2000,
            "train.optimizer.lr": 3e-3,
        },
    }

    def _bins(self, batch: Batch) -> Tensor:
        return log_magnitudes(batch.waveforms, self.audio)[:, : batch.mels.shape[1]]

    def initialise(self, source: BatchSource) -> None:
        super().initialise(source)
        batch = source.sample(_CLIPS_FOR_STATISTICS)
        self.model.bin_scaler.fit(self._bins(batch)[length_mask(batch.frame_counts, batch.mels.shape[1])])

    def errors(self, prediction: Prediction, mels: Tensor, batch: Batch) -> Terms:
        bins = self.model.bin_scaler(self._bins(batch))
        return {"decoder": (prediction.coarse - mels).abs(), "postnet": (prediction.refined - bins).abs()}
