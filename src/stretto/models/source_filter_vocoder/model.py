import torch
from torch import Tensor
from torch.nn import functional as F

from stretto.audio.envelope import BANDS
from stretto.audio.settings import AudioSettings
from stretto.audio.tracks import CHANNELS, ENVELOPE, subframes
from stretto.model import ExportGraph, Model, Output, Request
from stretto.models.layers import zeroed
from stretto.models.scaler import FeatureScaler, ScaledModelSettings
from stretto.models.source_filter_vocoder.settings import SourceFilterVocoderSettings
from stretto.models.synthesiser.contrast import Contrast
from stretto.models.synthesiser.model import Synthesiser, with_hard_voicing
from stretto.ops.common.mixed_precision import widened
from stretto.ops.convnext.module import ConvNeXt
from stretto.ops.dense.module import Dense
from stretto.text.symbols import Vocabulary

_RIDGE = 0.01
_NEIGHBOURS = 5  # bands that a harmonic is set against
_RIPPLE_GAIN = 3.0


def smoothed(mels: Tensor, bands: int) -> Tensor:
    """Each band of (batch, frames, mel bands) as the mean of this odd number around it."""
    return F.avg_pool1d(mels, bands, 1, bands // 2, count_include_pad=False)


class SourceFilterVocoder(Model):
    settings_type = SourceFilterVocoderSettings
    takes, gives = "mels", "samples"
    to_envelope: Tensor

    def __init__(self, settings: SourceFilterVocoderSettings, audio: AudioSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, audio, vocabulary)
        self.settings, size = settings, settings.analyser_size
        self.scaler = FeatureScaler(audio.mel_bands, ScaledModelSettings())
        self.input = Dense(2 * audio.mel_bands, size)
        self.analyser = ConvNeXt(size, settings.analyser_layers, settings.kernel)
        self.to_tracks = zeroed(Dense(size, subframes(audio) * CHANNELS))
        self.register_buffer("to_envelope", torch.zeros(audio.mel_bands, BANDS))
        self.contrast = Contrast()
        self.synthesiser = Synthesiser(settings, audio)

    def fit(self, log_mels: Tensor, tracks: Tensor) -> None:
        """Start from the best linear map between some frames' mels and their tracks (frames, subframes, channels)."""
        self.scaler.fit(log_mels)
        self.synthesiser.scaler.fit(tracks.flatten(0, 1))
        mels, envelope = self.scaler(log_mels), self.synthesiser.scaler(tracks)[:, 0, ENVELOPE]
        gram = mels.T @ mels + _RIDGE * len(mels) * torch.eye(mels.shape[1])
        self.to_envelope.copy_(torch.linalg.solve(gram, mels.T @ envelope))

    def analyse(self, log_mels: Tensor) -> Tensor:
        """(batch, frames, mel bands) -> scaled tracks, with the voicing as a logit."""
        mels = self.scaler(log_mels)
        ripple = _RIPPLE_GAIN * (mels - smoothed(mels, _NEIGHBOURS))  # the pitch is in these small differences
        tracks = widened(self.to_tracks(self.analyser(self.input(torch.cat([mels, ripple], 2)))))
        return (
            tracks.unflatten(2, (-1, CHANNELS))
            + F.pad(widened(mels @ self.to_envelope), (ENVELOPE.start, 0))[:, :, None]
        )

    def waveform(self, log_mels: Tensor) -> Tensor:
        tracks = with_hard_voicing(self.analyse(log_mels))
        envelope = self.contrast(tracks[..., ENVELOPE], self.settings.sharpness)
        return self.synthesiser(self.synthesiser.filters(tracks, envelope))

    def synthesise(self, source: Tensor, request: Request) -> Output:
        return Output(samples=self.waveform(source[None])[0])

    def export_graph(self, log_mel_range: tuple[float, float]) -> ExportGraph:
        return _Graph(self, log_mel_range)


class _Graph(ExportGraph):
    def __init__(self, model: SourceFilterVocoder, bounds: tuple[float, float]) -> None:
        super().__init__()
        self.model, self.bounds = model, bounds

    def forward(self, log_mel: Tensor) -> Tensor:
        return self.model.waveform(log_mel.clamp(*self.bounds))
