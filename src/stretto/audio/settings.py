import math
from typing import Self

from pydantic import Field, model_validator

from stretto.settings import Settings

# These decide which samples a clip has, not what its features mean.
CONDITIONING = frozenset({"trim_db", "trim_margin", "peak", "rms_db", "loudness"})


class AudioSettings(Settings):
    adjustable = frozenset({"loudness"})

    sample_rate: int = Field(22050, ge=4000, le=192000, description="Hz. Recordings are resampled to it.")
    fft_size: int = Field(1024, ge=16, le=16384, description="Samples in each Fourier transform.")
    window_length: int = Field(1024, ge=16, description="Samples in the Hann window.")
    hop_length: int = Field(256, ge=1, description="Samples between frames.")
    mel_bands: int = Field(80, ge=1, le=512, description="Mel filters (Slaney scale, equal area).")
    mel_min_hz: float = Field(0.0, ge=0, description="Lower edge of the mel filters.")
    mel_max_hz: float = Field(8000.0, gt=0, description="Upper edge, or half the sample rate if that is lower.")
    preemphasis: float = Field(0.0, ge=0, lt=1, description="Pre-emphasis coefficient; 0 is off.")
    trim_db: float = Field(40.0, ge=0, description="Trim ends this far below a clip's loudest part; 0 is off.")
    trim_margin: bool = Field(True, description="Leave 40 ms beside the sound. Off, clips are cut as Coqui cuts them.")
    peak: float = Field(0.0, ge=0, le=1, description="Scale each clip to this peak; 0 is off.")
    rms_db: float = Field(0.0, ge=-99, le=0, description="Or to this RMS level, in dB of full scale; 0 is off.")
    loudness: float = Field(
        -20.0, ge=-70, le=0, description="Without those, level each clip to these LUFS, short of clipping; 0 is off."
    )
    floor: float = Field(
        1e-5, ge=1e-30, le=1e4, description="Magnitudes are raised to this before their logarithm is taken."
    )
    ceiling: float = Field(0.0, ge=0, description="And lowered to this; 0 is off.")

    @property
    def log_floor(self) -> float:
        return math.log(self.floor)

    @property
    def log_ceiling(self) -> float:
        return math.log(self.ceiling) if self.ceiling else math.inf

    def waveform_key(self) -> str:
        """The settings that a clip's samples depend on."""
        framing = set() if self.trim_margin else {"window_length", "hop_length"}
        return self.model_dump_json(include={"sample_rate", *CONDITIONING, *framing})

    @property
    def mel_top_hz(self) -> float:
        return min(self.mel_max_hz, self.sample_rate / 2)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.hop_length < self.window_length <= self.fft_size:
            raise ValueError(
                f"Choose hop_length ({self.hop_length}) < window_length ({self.window_length})"
                f" <= fft_size ({self.fft_size})"
            )
        if self.mel_min_hz >= self.mel_top_hz:
            raise ValueError(f"Choose mel_min_hz below {self.mel_top_hz:g}")
        if 0 < self.ceiling <= self.floor:
            raise ValueError("Choose a ceiling above the floor")
        return self
