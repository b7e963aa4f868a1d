from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from stretto.models.scaler import ScaledModelSettings
from stretto.models.sizes import Kernel, Rate, Width
from stretto.models.speakers import SpeakerSettings
from stretto.ops.attention.reference import AttentionOptions

Reduction = Annotated[int, Field(ge=1, le=64)]
_LARGEST_R_SUGGESTED = 4


class AttentionModelSettings(SpeakerSettings, ScaledModelSettings):
    """What both Tacotrons have."""

    speaker_size: int = Field(
        0, ge=0, le=8192, description="Width of a speaker's vector, joined to the encoder's output; 0 adds it instead."
    )
    r: Reduction = Field(1, description="Frames predicted at each decoder step.")
    r_schedule: tuple[tuple[NonNegativeInt, Reduction], ...] = Field(
        (), description="Pairs of [step, r]: r changes once that many steps are done."
    )
    prenet_size: int = Field(256, ge=2, le=8192, description="Width of the prenet; Tacotron's second layer has half.")
    prenet: Literal["plain", "batch_norm"] = Field("plain", description="The kind of prenet.")
    attention_size: Width = Field(128, description="Width of the attention's hidden layer.")
    location_filters: Width = Field(32, description="Filters over the previous attention weights.")
    location_kernel: Kernel = Field(31, description="Their length in tokens.")
    attention_norm: Literal["softmax", "sigmoid"] = Field("softmax", description="How energies become weights.")
    forward_attention: bool = Field(False, description="Let attention only stay or move on by one token.")
    transition_agent: bool = Field(False, description="Learn when forward attention moves on.")
    separate_stop_net: bool = Field(True, description="Keep the stop loss from training the rest of the model.")
    prenet_dropout: Rate = Field(0.5, description="Dropout in the prenet.")
    decoder_dropout: Rate = Field(0.1, description="Dropout on the stop net's input and any LSTM's states.")
    prenet_dropout_at_synthesis: bool = Field(True, description="Keep the prenet's dropout on when speaking.")
    windowing: bool = Field(False, description="When speaking, attend only near the previous peak.")
    window_back: NonNegativeInt = Field(2, description="Tokens that the window reaches behind the peak.")
    window_ahead: Width = Field(5, description="Tokens that it reaches ahead.")
    stop_threshold: float = Field(0.5, gt=0, le=1, description="Speech ends when the stop probability exceeds this.")
    max_frames_per_token: Width = Field(20, description="Speech that has not ended by this length is cut off.")

    adjustable: ClassVar[frozenset[str]] = frozenset(
        {"r", "r_schedule", "separate_stop_net", "prenet_dropout", "decoder_dropout"}
        | {"prenet_dropout_at_synthesis", "windowing", "window_back", "window_ahead", "stop_threshold"}
        | {"max_frames_per_token"}
    )

    @property
    def max_r(self) -> int:
        return max([self.r, *(r for _, r in self.r_schedule)])

    def r_at(self, steps_done: int) -> int:
        return next((r for step, r in reversed(self.r_schedule) if step <= steps_done), self.r)

    def r_after(self, trained_steps: int) -> int:
        """That of the last step that was trained."""
        return self.r_at(max(trained_steps - 1, 0))

    def frames_per_step(self) -> int:
        return self.r_at(0)

    def faster(self) -> dict[str, Any]:
        unscheduled: dict[str, Any] = {"r_schedule": ()} if self.r_schedule else {}
        return {"r": 2 * self.r_at(0)} | unscheduled if 2 * self.r_at(0) <= _LARGEST_R_SUGGESTED else {}

    def lags(self, r: int) -> list[int]:
        """The frames that a step's prenet sees, counted back from the step's first."""
        return [1]

    def fixed(self) -> dict[str, Any]:
        return super().fixed() | {"r (its largest value, with r_schedule)": self.max_r}

    def attention_options(self) -> AttentionOptions:
        return AttentionOptions(
            self.attention_size,
            self.location_filters,
            self.location_kernel,
            self.attention_norm,
            self.forward_attention,
            self.transition_agent,
        )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.transition_agent and not self.forward_attention:
            raise ValueError("transition_agent needs forward_attention = true")
        if any(before[0] >= after[0] for before, after in pairwise(self.r_schedule)):
            raise ValueError("List r_schedule's steps in rising order")
        return self
