"""Scaling log spectra to the range that a network works in."""

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from stretto.audio.settings import AudioSettings
from stretto.model import ModelSettings


class ScaledModelSettings(ModelSettings):
    feature_mean: tuple[float, ...] = Field(
        (), description="Taken from the log mels: one value, or one for each band. Empty fits it to the data."
    )
    feature_deviation: tuple[PositiveFloat, ...] = Field((), description="They are then divided by this.")
    scale_each_band: bool = Field(False, description="Fit a deviation for each band, instead of one for all.")

    def conflict_with(self, audio: AudioSettings) -> str | None:
        count = len(self.feature_mean)
        if count != len(self.feature_deviation) or count not in (0, 1, audio.mel_bands):
            return f"Give model.feature_mean and model.feature_deviation both 0, 1 or {audio.mel_bands} values"
        return None

    def outdated_weights(self, before: "ScaledModelSettings") -> tuple[str, ...]:
        same = (self.feature_mean, self.feature_deviation) == (before.feature_mean, before.feature_deviation)
        return () if same else ("scaler.", "bin_scaler.")


class FeatureScaler(nn.Module):
    """The statistics are saved with the weights."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, bands: int, settings: ScaledModelSettings) -> None:
        super().__init__()
        self._given, self._each_band = len(settings.feature_mean) in (1, bands), settings.scale_each_band
        self.register_buffer("mean", torch.zeros(bands))
        self.register_buffer("deviation", torch.ones(bands))
        if self._given:
            self.mean.copy_(torch.tensor(settings.feature_mean))
            self.deviation.copy_(torch.tensor(settings.feature_deviation))

    def fit(self, frames: Tensor) -> None:
        """Take the statistics from the data, unless the settings gave them."""
        if self._given:
            return
        variance = (frames - frames.mean(0)).square().mean(0)
        self.mean.copy_(frames.mean(0))
        # By default one deviation serves all bands: scaling each alone blows up the empty ones of band-limited audio.
        self.deviation.copy_((variance if self._each_band else variance.mean()).sqrt().clamp(min=0.1))

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.deviation

    def restore(self, scaled: Tensor) -> Tensor:
        return scaled * self.deviation + self.mean
