"""Tacotron's sizes and spectrogram losses."""

from collections.abc import Mapping
from typing import Any, ClassVar

from torch import Tensor

from stretto.audio.features import log_magnitudes
from stretto.data.batches import Batch, BatchSource
from stretto.data.dataset import Needs
from stretto.models.attention.model import Prediction
from stretto.models.attention.recipe import SMALL, TINY, AttentionRecipe
from stretto.models.tacotron.model import Tacotron
from stretto.ops.common.ragged import length_mask
from stretto.training.recipe import Terms

_CLIPS_FOR_STATISTICS = 32


class TacotronRecipe(AttentionRecipe):
    model: Tacotron
    model_type = Tacotron
    # The linear spectrogram is made in the step: that costs little, and caching it would take twice the space.
    needs = Needs(waveforms=True)
    sizes: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "base": {"model.r": 2, "train.steps": 100_000, "train.optimizer.warmup_steps": 10},
        "small": {
            **SMALL,
            "model.encoder_size": 64,
            "model.encoder_bank": 8,
            "model.encoder_dropout": 0.1,
            "model.decoder_size": 160,
            "model.postnet_size": 32,
            "model.postnet_bank": 4,
            "model.highways": 2,
        },
        "tiny": {
            **TINY,
            "model.encoder_size": 8,
            "model.encoder_bank": 3,
            "model.prenet_size": 16,
            "model.decoder_size": 32,
            "model.postnet_size": 8,
            "model.postnet_bank": 2,
            "model.highways": 1,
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
