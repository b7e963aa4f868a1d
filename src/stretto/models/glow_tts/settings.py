from typing import ClassVar, Self

from pydantic import Field, NonNegativeFloat, model_validator

from stretto.audio.settings import AudioSettings
from stretto.models.scaler import ScaledModelSettings
from stretto.models.sizes import Depth, Kernel, Rate, Width
from stretto.models.speakers import SpeakerSettings


class GlowTtsSettings(SpeakerSettings, ScaledModelSettings):
    """The defaults are the published size."""

    encoder_size: Width = Field(192, description="Width of the embedding and the transformer.")
    encoder_prenet: bool = Field(True, description="Three convolutions before the transformer.")
    encoder_layers: Depth = Field(6, description="Transformer layers.")
    heads: Depth = Field(2, description="Attention heads.")
    relative_window: int = Field(4, ge=0, le=256, description="Reach of the relative positions in tokens; 0 is off.")
    feed_forward_size: Width = Field(768, description="Width inside each transformer layer.")
    feed_forward_kernel: Width = Field(3, description="Length of its convolutions.")
    duration_size: Width = Field(256, description="Width of the duration predictor.")
    mean_only: bool = Field(True, description="Predict each token's mean but not its deviation.")
    flow_blocks: Depth = Field(12, description="Blocks of the flow decoder.")
    flow_size: Width = Field(192, description="Width of each block's WaveNet.")
    flow_layers: Depth = Field(4, description="Layers of each block's WaveNet.")
    flow_kernel: Kernel = Field(5, description="Length of its convolutions.")
    flow_dilation: int = Field(1, ge=1, le=4, description="Their dilation grows by this factor at each layer.")
    squeeze: Depth = Field(2, description="Frames that the flow takes as one position.")
    mixing_group: Depth = Field(4, description="Channels that each invertible 1x1 convolution mixes; even.")
    sigmoid_scale: bool = Field(False, description="Bound each coupling's scale by a sigmoid.")
    prenet_dropout: Rate = Field(0.5, description="Dropout in the encoder's prenet.")
    encoder_dropout: Rate = Field(0.1, description="Dropout in the transformer.")
    duration_dropout: Rate = Field(0.1, description="Dropout in the duration predictor.")
    flow_dropout: Rate = Field(0.05, description="Dropout in the WaveNets.")
    speed: float = Field(1.0, ge=0.1, le=10, description="Speaking rate; 2 is twice as fast.")
    noise: NonNegativeFloat = Field(0.33, le=2, description="Randomness when speaking; 0 is flat and clear.")
    round_durations_up: bool = Field(
        False, description="Round each token's length up, which slows speech, as Coqui does."
    )

    adjustable: ClassVar[frozenset[str]] = frozenset(
        {
            "prenet_dropout",
            "encoder_dropout",
            "duration_dropout",
            "flow_dropout",
            "speed",
            "noise",
            "round_durations_up",
        }
    )

    def conflict_with(self, audio: AudioSettings) -> str | None:
        if audio.mel_bands * self.squeeze % self.mixing_group:
            return f"model.mixing_group must divide audio.mel_bands x model.squeeze ({audio.mel_bands * self.squeeze})"
        return super().conflict_with(audio)

    def frames_needed(self, tokens: int) -> int:
        return -(-tokens // self.squeeze) * self.squeeze

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.encoder_size % self.heads:
            raise ValueError("Choose a number of heads that divides encoder_size")
        if self.mixing_group % 2:
            raise ValueError("Choose an even mixing_group")
        return self
