"""Several speakers in one model. `speakers` is their ids (batch,), or None in a voice with no names."""

from typing import Any

from pydantic import Field, field_validator
from torch import Tensor, nn

from stretto.model import ModelSettings


class SpeakerSettings(ModelSettings):
    speakers: tuple[str, ...] = Field((), description="The speakers, in the order of their ids. Training fills it in.")
    speaker: str = Field("", description='Who speaks when no name is given; "" is the first.')

    @field_validator("speakers")
    @classmethod
    def _distinct(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if len(set(names)) < len(names) or not all(names):
            raise ValueError("Give each speaker a name of its own")
        return names

    def speaker_names(self) -> tuple[str, ...]:
        return self.speakers

    def fixed(self) -> dict[str, Any]:
        return {key: value for key, value in super().fixed().items() if key != "speaker"}

    def default_speaker(self) -> str:
        return self.speaker


class SpeakerOffsets(nn.Embedding):
    """A vector for each speaker. All start at zero, so a voice that gains speakers sounds as it did."""

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.weight)


def speaker_offsets(count: int, size: int) -> SpeakerOffsets | None:
    return SpeakerOffsets(count, size) if count else None


def with_speaker(x: Tensor, offsets: SpeakerOffsets | None, speakers: Tensor | None) -> Tensor:
    """`x` is (batch, length, size)."""
    return x if offsets is None or speakers is None else x + offsets(speakers)[:, None]


def of_speakers(statistic: Tensor, speakers: Tensor | None, dims: int) -> Tensor:
    """Each clip's row of a statistic (speakers, size), shaped to broadcast over a batch with this many dimensions."""
    return statistic if speakers is None else statistic[speakers].view(-1, *[1] * (dims - 2), statistic.shape[1])
