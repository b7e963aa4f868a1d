from typing import ClassVar

from pydantic import Field

from stretto.models.sizes import Depth, Kernel, Rate, Width
from stretto.models.speakers import SpeakerSettings
from stretto.models.synthesiser.settings import SynthesiserSettings


class SourceFilterSettings(SpeakerSettings, SynthesiserSettings):
    encoder_size: Width = Field(256, description="Width of the embedding and the encoder.")
    encoder_layers: Depth = Field(6, description="Blocks of the encoder.")
    encoder_kernel: Kernel = Field(5, description="Length of its convolutions.")
    prosody_size: Width = Field(128, description="Width of the network that predicts each token's length and pitch.")
    prosody_layers: Depth = Field(3, description="Its blocks.")
    prosody_kernel: Kernel = Field(15, description="Length of its convolutions.")
    decoder_size: Width = Field(
        384, description="Width of the network that predicts pitch and envelope for each frame."
    )
    decoder_layers: Depth = Field(8, description="Its blocks.")
    question_rise: float = Field(
        5.0, ge=0, le=12, description="Semitones by which a question ends higher, until the data teaches otherwise."
    )
    encoder_dropout: Rate = Field(0.2, description="Dropout in the encoder.")
    prosody_dropout: Rate = Field(0.3, description="Dropout in the prosody network.")
    decoder_dropout: Rate = Field(0.15, description="Dropout in the decoder.")
    speed: float = Field(1.0, ge=0.1, le=10, description="Speaking rate; 2 is twice as fast.")
    noise: float = Field(0.2, ge=0, le=2, description="Randomness of timing and pitch when speaking; 0 is none.")
    pitch: float = Field(0.0, ge=-24, le=24, description="Semitones by which speech is raised.")

    adjustable: ClassVar[frozenset[str]] = frozenset(
        {"encoder_dropout", "prosody_dropout", "decoder_dropout", "speed", "noise", "pitch", "sharpness"}
    )

    def frames_needed(self, tokens: int) -> int:
        return tokens

    def outdated_weights(self, before: SpeakerSettings) -> tuple[str, ...]:
        if before.speakers:  # each keeps their own, by name
            return ()
        # With the new speaker's own statistics, the voice is at the right pitch from the first step.
        return ("synthesiser.scaler.", "aligner.mean", "aligner.deviation", "aligner.silence")
