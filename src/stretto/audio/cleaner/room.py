"""What a recording session's clips have in common, and a clip with that taken out."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from stretto.audio.cleaner.echo import RATE as ECHO_RATE
from stretto.audio.cleaner.echo import find_inverse, resampled, with_inverse
from stretto.audio.cleaner.hum import find_tones, without_tones
from stretto.audio.cleaner.network import RATE, STEP, hear, profile_of, trained
from stretto.audio.conditioning import condition
from stretto.audio.envelope import LOG_FLOOR, bands_to_bins, spectral_envelope
from stretto.audio.pitch import HIGHEST_HZ, LOWEST_HZ
from stretto.audio.settings import AudioSettings
from stretto.audio.tracks import CHANNELS, ENVELOPE, PITCH, VOICING, subframes

SURVEY_SECONDS, _PROFILE_SECONDS = 150, 40
_TOP_HZ = (6000, 7400)  # the treble above the network's band takes the gain of this part
_GRID = 1 << 12  # bins, over the network's band
_WINDOW_STEPS = 4
_MOST_GAIN = 1.5  # in the waveform, as a log amplitude
_BROAD_BANDS = 21
_SHARPENING_FOR_A_DB, _MOST_SHARPENING = 0.06, 0.3
_HUSH_SHARE, _HUSHED = 0.1, 0.95  # of the steps, and of their power
_RUMBLE_HZ, _RUMBLE_OF_PITCH = 90.0, 0.5
_MARGIN_SECONDS = 0.04


class Room(NamedTuple):
    tones: tuple[float, ...]  # Hz
    inverse: Tensor | None
    profile: Tensor
    speech: Tensor  # the mean envelope that the network gives
    hush: Tensor  # and the one that it leaves in pauses
    change: float  # its mean change to the speech's envelope, in dB


class Cleaned(NamedTuple):
    samples: Tensor
    tracks: Tensor  # (frames, subframes, channels)


def _without_linear_part(samples: Tensor, rate: int, tones: Sequence[float], inverse: Tensor | None) -> Tensor:
    samples = without_tones(samples, rate, tones)
    return samples if inverse is None else with_inverse(samples, rate, inverse)


@torch.no_grad()
def survey(clips: Sequence[Tensor], rate: int) -> Room:
    """From a few minutes of one session."""
    clips = [resampled(clip[: SURVEY_SECONDS * rate], rate, RATE) for clip in clips]
    tones = find_tones(clips, RATE)
    speech = torch.cat([without_tones(clip, RATE, tones) for clip in clips])
    inverse = find_inverse(resampled(speech, RATE, ECHO_RATE))
    speech = _without_linear_part(speech[: _PROFILE_SECONDS * RATE], RATE, (), inverse)
    profile = profile_of(heard := hear(speech))
    dry = trained()(heard[None], profile[None])[0]
    envelope = dry[:, ENVELOPE]
    level = envelope.logsumexp(1)
    spoken = level >= level.median()
    gain = (envelope - heard[:, :CHANNELS][:, ENVELOPE])[spoken]
    change = float((gain - gain.mean(0)).abs().mean()) * 20 / math.log(10)
    return Room(tones, inverse, profile, envelope[spoken].mean(0), envelope.quantile(_HUSH_SHARE, 0), change)


def _broadly(bands: Tensor) -> Tensor:
    return F.avg_pool1d(bands, _BROAD_BANDS, 1, _BROAD_BANDS // 2, count_include_pad=False)


def _evened(dry: Tensor) -> Tensor:
    """Odd and even steps have their own outputs in the network. A voice would learn their difference as a buzz."""
    padded = torch.cat([dry[:1], dry, dry[-1:]])
    return (padded[:-2] + 2 * dry + padded[2:]) / 4


def _finished(dry: Tensor, room: Room) -> Tensor:
    """The network's envelope, without two biases.

    It blunts the formants, the more so the more it has to guess. And it leaves the noise of the home recordings that it
    learnt from.
    """
    envelope, sharpening = dry[:, ENVELOPE], min(_SHARPENING_FOR_A_DB * room.change, _MOST_SHARPENING)
    formants = envelope - room.speech - _broadly(envelope - room.speech)
    noise = _broadly((2 * (room.hush - envelope)).exp().clamp(max=1))  # as a share of the power
    return envelope + sharpening * dry[:, VOICING, None].sigmoid() * formants + 0.5 * (1 - _HUSHED * noise).log()


def _at(values: Tensor, count: int, seconds: float) -> Tensor:
    """The network's steps (steps, channels), at `count` moments that are `seconds` apart."""
    places = (torch.arange(count, dtype=torch.float64) * (seconds * RATE / STEP)).clamp(max=len(values) - 1)
    return values[places.floor().long()].lerp(values[places.ceil().long()], places.frac().float()[:, None])


def _to_bins(rate: int, size: int) -> Tensor:
    """(the network's bands, the bins of an FFT at any rate)."""
    weights, hz = bands_to_bins(RATE, 2 * _GRID).float(), torch.fft.rfftfreq(size, 1 / rate)
    low, high = (round(edge * 2 * _GRID / RATE) for edge in _TOP_HZ)
    below = weights[:, (hz * (2 * _GRID / RATE)).round().long().clamp(max=high)]
    return below.lerp(weights[:, low:high].mean(1, keepdim=True), ((hz - _TOP_HZ[1]) / 500).clamp(0, 1))


def _masked(samples: Tensor, rate: int, gain: Tensor, lowest_hz: float) -> Tensor:
    """The envelope says nothing of what lies under the pitch, so rumble is cut by itself."""
    hop = round(rate * STEP / RATE)
    size, window = _WINDOW_STEPS * hop, torch.hann_window(_WINDOW_STEPS * hop)
    spectrum = torch.stft(samples, size, hop, window=window, pad_mode="constant", return_complex=True)
    mask = (_at(gain, spectrum.shape[1], hop / rate) @ _to_bins(rate, size)).clamp(max=_MOST_GAIN).exp()
    mask *= (2 * torch.fft.rfftfreq(size, 1 / rate) / lowest_hz - 1).clamp(0, 1)
    return torch.istft(spectrum * mask.T, size, hop, window=window, length=len(samples))


def _tracks(samples: Tensor, heard: Tensor, dry: Tensor, gain: Tensor, audio: AudioSettings) -> Tensor:
    """(subframes, channels), at the voice's own rate and step. `samples` are what the network heard."""
    rate, step = audio.sample_rate, audio.hop_length // subframes(audio)
    count = (len(samples) // audio.hop_length + 1) * subframes(audio)
    heard, dry, gain = (_at(each, count, step / rate) for each in (heard, dry, gain))
    bands = bands_to_bins(rate, 2 * _GRID).float()
    gain = gain @ (_to_bins(rate, 2 * _GRID) @ (bands / bands.sum(1, keepdim=True)).T)
    envelope = spectral_envelope(samples, heard[:, PITCH].exp(), rate, step) + gain
    voiced, pitch = dry[:, VOICING] > 0, dry[:, PITCH].clamp(math.log(LOWEST_HZ), math.log(HIGHEST_HZ))
    if voiced.any():
        pitch = torch.from_numpy(np.interp(np.arange(count), np.flatnonzero(voiced), pitch[voiced].numpy())).float()
    return torch.cat([pitch[:, None], voiced[:, None], envelope], 1)


def _spoken_frames(samples: Tensor, audio: AudioSettings) -> slice:
    """Noise and echo kept the ends from being trimmed before."""
    hop, frames = audio.hop_length, len(samples) // audio.hop_length + 1
    power = F.pad(samples, (0, frames * hop - len(samples))).view(frames, hop).square().mean(1)
    loud = (power >= power.max() * 10 ** (-audio.trim_db / 10)).nonzero()
    margin = math.ceil(_MARGIN_SECONDS * audio.sample_rate / hop) if audio.trim_margin else 0
    start, stop = max(int(loud[0]) - margin, 0), int(loud[-1]) + 1 + margin
    return slice(start, stop) if audio.trim_db and (stop - start - 1) * hop > audio.fft_size else slice(0, frames)


@torch.no_grad()
def clean(samples: Tensor, room: Room, audio: AudioSettings) -> Cleaned:
    """`samples` are a conditioned clip's. The result is trimmed and levelled again."""
    rate, hop = audio.sample_rate, audio.hop_length
    filtered = _without_linear_part(samples, rate, room.tones, room.inverse)
    heard = hear(resampled(filtered, rate, RATE))
    dry = _evened(trained()(heard[None], room.profile[None])[0])
    gain = _finished(dry, room) - heard[:, :CHANNELS][:, ENVELOPE]
    masked = _masked(filtered, rate, gain, min(_RUMBLE_HZ, _RUMBLE_OF_PITCH * math.exp(room.profile[-1])))
    frames = _spoken_frames(masked, audio)
    masked = masked[frames.start * hop : frames.stop * hop]
    levelled = torch.from_numpy(condition(masked.numpy(), audio.model_copy(update={"trim_db": 0.0})))
    tracks = _tracks(filtered, heard, dry, gain, audio).view(-1, subframes(audio), CHANNELS)
    tracks = tracks[frames.start :][: len(levelled) // hop + 1]
    tracks[..., ENVELOPE] = (tracks[..., ENVELOPE] + (levelled.norm() / masked.norm()).log()).clamp(min=LOG_FLOOR)
    return Cleaned(levelled, tracks)
