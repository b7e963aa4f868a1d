from typing import ClassVar

from pydantic import Field

from stretto.models.attention.settings import AttentionModelSettings
from stretto.models.sizes import Depth, Rate, Width


class TacotronSettings(AttentionModelSettings):
    """The defaults, with r = 2, are the published size."""

    encoder_size: Width = Field(128, description="Width of the encoder's CBHG; the embedding is twice that.")
    encoder_bank: Depth = Field(16, description="Its bank has convolutions of each length up to this.")
    decoder_size: Width = Field(256, description="Width of the decoder's three GRUs.")
    memory_frames: int = Field(0, ge=0, le=64, description="Frames in the prenet's queue; 0 gives it the last alone.")
    postnet_size: Width = Field(128, description="Width of the CBHG that makes the linear spectrogram.")
    postnet_bank: Depth = Field(8, description="Its bank has convolutions of each length up to this.")
    highways: Depth = Field(4, description="Highway layers in each CBHG.")
    encoder_dropout: Rate = Field(0.5, description="Dropout in the encoder's prenet.")

    adjustable: ClassVar[frozenset[str]] = AttentionModelSettings.adjustable | {"encoder_dropout"}

    def lags(self, r: int) -> list[int]:
        # The queue holds the latest step's frames in order, then those of the step before, and so on.
        return [(place // r + 1) * r - place % r for place in range(self.memory_frames)] or super().lags(r)
