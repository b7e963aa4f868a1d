from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from stretto.models.attention.settings import AttentionModelSettings
from stretto.models.sizes import Depth, Kernel, Rate, Width


class Tacotron2Settings(AttentionModelSettings):
    """The defaults are the published size."""

    encoder_size: Width = Field(512, description="Width of the embedding and the encoder; even.")
    encoder_layers: Depth = Field(3, description="Convolutions in the encoder.")
    attention_lstm_size: Width = Field(1024, description="Width of the LSTM that queries the attention.")
    decoder_lstm_size: Width = Field(1024, description="Width of the LSTM after the attention.")
    postnet_size: Width = Field(512, description="Width of the postnet.")
    postnet_layers: Depth = Field(5, description="Convolutions in the postnet.")
    kernel: Kernel = Field(5, description="Length of the encoder's and postnet's convolutions.")
    conv_dropout: Rate = Field(0.5, description="Dropout in the encoder and the postnet.")
    postnet_dropout: Rate | Literal["same"] = Field("same", description="Another rate for the postnet.")
    embedding_dropout: Rate = Field(0.0, description="Dropout on the embedding.")

    adjustable: ClassVar[frozenset[str]] = AttentionModelSettings.adjustable | {
        "conv_dropout",
        "postnet_dropout",
        "embedding_dropout",
    }

    @property
    def postnet_rate(self) -> float:
        return self.conv_dropout if self.postnet_dropout == "same" else self.postnet_dropout

    @model_validator(mode="after")
    def _even_encoder(self) -> Self:
        if self.encoder_size % 2:
            raise ValueError("Choose an even encoder_size: each direction of its LSTM gets half")
        return self
