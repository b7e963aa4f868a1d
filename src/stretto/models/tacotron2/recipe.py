"""Tacotron2's sizes and spectrogram losses."""

from collections.abc import Mapping
from typing import Any, ClassVar

from torch import Tensor

from stretto.data.batches import Batch
from stretto.models.attention.model import Prediction
from stretto.models.attention.recipe import AttentionRecipe
from stretto.models.tacotron2.model import Tacotron2
from stretto.models.tacotron2.settings import Tacotron2Settings
from stretto.training.recipe import Terms


class Tacotron2Recipe(AttentionRecipe):
    model_settings = Tacotron2Settings
    model_type = Tacotron2
    sizes: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "base": {
            "train.steps": 100_000,
            "train.optimizer.warmup_steps": 10,
        },
        "small": {
            "model.r": 5,
            "model.encoder_size": 128,
            "model.prenet_size": 128,
            "model.attention_lstm_size": 192,
            "model.decoder_lstm_size": 192,
            "model.attention_size": 64,
            "model.location_filters": 16,
            "model.location_kernel": 15,
            "model.postnet_size": 64,
            "model.postnet_layers": 2,
            "model.conv_dropout": 0.1,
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
            "model.encoder_size": 16,
            "model.encoder_layers": 1,
            "model.prenet_size": 16,
            "model.attention_lstm_size": 32,
            "model.decoder_lstm_size": 32,
            "model.attention_size": 8,
            "model.location_filters": 4,
            "model.location_kernel": 7,
            "model.postnet_size": 16,
            "model.postnet_layers": 2,
            "train.steps": 100,
            "train.frame_budget": 2000,
            "train.optimizer.lr": 3e-3,
        },
    }

    def errors(self, prediction: Prediction, mels: Tensor, batch: Batch) -> Terms:
        return {"decoder": (prediction.coarse - mels).square(), "postnet": (prediction.refined - mels).square()}
