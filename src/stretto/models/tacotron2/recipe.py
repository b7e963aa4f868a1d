"""Tacotron2's sizes and spectrogram losses."""

from collections.abc import Mapping
from typing import Any, ClassVar

from torch import Tensor

from stretto.data.batches import Batch
from stretto.models.attention.model import Prediction
from stretto.models.attention.recipe import SMALL, TINY, AttentionRecipe
from stretto.models.tacotron2.model import Tacotron2
from stretto.training.recipe import Terms


class Tacotron2Recipe(AttentionRecipe):
    model_type = Tacotron2
    sizes: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "base": {"train.steps": 100_000, "train.optimizer.warmup_steps": 10},
        "small": {
            **SMALL,
            "model.encoder_size": 128,
            "model.prenet_size": 128,
            "model.attention_lstm_size": 192,
            "model.decoder_lstm_size": 192,
            "model.postnet_size": 64,
            "model.postnet_layers": 2,
            "model.conv_dropout": 0.1,
        },
        "tiny": {
            **TINY,
            "model.encoder_size": 16,
            "model.encoder_layers": 1,
            "model.prenet_size": 16,
            "model.attention_lstm_size": 32,
            "model.decoder_lstm_size": 32,
            "model.postnet_size": 16,
            "model.postnet_layers": 2,
        },
    }

    def errors(self, prediction: Prediction, mels: Tensor, batch: Batch) -> Terms:
        return {"decoder": (prediction.coarse - mels).square(), "postnet": (prediction.refined - mels).square()}
