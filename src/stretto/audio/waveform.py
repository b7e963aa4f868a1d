"""Waveforms: mono float32 arrays, from and to files."""

import io
import math
import re
from dataclasses import dataclass, replace

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from stretto.audio.conditioning import condition
from stretto.audio.settings import AudioSettings

Samples = NDArray[np.float32]

MAX_SECONDS = 600
_MIN_SECONDS = 0.1
_RATES = range(4000, 384_001)
_SILENT_PEAK = 1e-4
_FULL_SCALE = 0.999
_LOUDEST_PEAK = 16.0  # beyond it, integers were saved as floats without scaling
_CANCELLED = 0.05  # of the loudest channel
_BLOCK_SAMPLES = 1 << 20
# Programs that stream a WAV cannot know its length, and declare one at least this large.
_UNKNOWN_WAV_LENGTH = 0x7FFF0000
# libsndfile's length for a FLAC that was streamed, or an Ogg whose end is missing.
_UNKNOWN_FRAMES = 2**63 - 1
_FOREIGN_FORMATS = {b"ftyp": "MP4 (M4A)", b"\x1a\x45\xdf\xa3": "WebM", b"\x30\x26\xb2\x75": "WMA"}


class UnusableAudioError(Exception):
    """Says why a clip cannot be trained on."""


@dataclass(frozen=True)
class Recording:
    samples: Samples
    source_rate: int
    source_channels: int
    source_peak: float
    clipped: float  # the share of the source's samples that stay at full scale


def _unreadable(data: bytes, error: soundfile.LibsndfileError) -> UnusableAudioError:
    if data.startswith(b"version https://git-lfs"):
        return UnusableAudioError("the file is a Git LFS pointer; fetch the audio with 'git lfs pull'")
    for mark, name in _FOREIGN_FORMATS.items():
        if mark in data[:8]:
            return UnusableAudioError(f"the file is {name}, which is not readable; convert it to WAV or FLAC")
    return UnusableAudioError(f"the file is not readable audio: {error.error_string.rstrip('.')}")


def _ends_within_a_page(ogg: bytes) -> bool:
    """A page has 27 bytes, of which the last counts its segments; then their lengths; then the segments."""
    page = ogg[ogg.rfind(b"OggS") :]
    return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])


def _check_header(sound: soundfile.SoundFile, data: bytes) -> None:
    mismatch = re.search(r"^ *(?:data|SSND) : (\d+) \(should be (\d+)\)", sound.extra_info, re.MULTILINE)
    if mismatch and int(mismatch[2]) < int(mismatch[1]) < _UNKNOWN_WAV_LENGTH:
        raise UnusableAudioError(f"the file is cut short, at {mismatch[2]} of {mismatch[1]} bytes of audio")
    if sound.frames == _UNKNOWN_FRAMES or (sound.format == "OGG" and _ends_within_a_page(data)):
        raise UnusableAudioError("the file is cut short, or does not state its length; encode it again")
    if sound.samplerate not in _RATES:
        raise UnusableAudioError(f"its rate of {sound.samplerate} Hz is outside {_RATES[0]} to {_RATES[-1]} Hz")
    if (seconds := sound.frames / sound.samplerate) > MAX_SECONDS:
        raise UnusableAudioError(f"{seconds:.0f} s is longer than the limit of {MAX_SECONDS} s; cut it into sentences")


def _decode(data: bytes) -> Recording:
    """Downmixes block by block, so that many channels cost no more memory than one."""
    if not data:
        raise UnusableAudioError("the file is empty")
    blocks, peak, clipped = [np.zeros(0, np.float32)], 0.0, 0
    try:
        with soundfile.SoundFile(io.BytesIO(data)) as sound:
            _check_header(sound, data)
            while len(block := sound.read(_BLOCK_SAMPLES // sound.channels, "float32", always_2d=True)):
                levels = np.abs(block)
                if not math.isfinite(block_peak := float(levels.max())):
                    raise UnusableAudioError("the audio holds NaN or infinite samples")
                if block_peak >= _FULL_SCALE:  # a clip that was only normalised has no flat tops
                    clipped += int(((levels[1:] >= _FULL_SCALE) & (block[1:] == block[:-1])).sum())
                peak = max(peak, block_peak)
                blocks.append(block.mean(1) if sound.channels > 1 else block[:, 0])
            samples = np.concatenate(blocks)
            if len(samples) < sound.frames - _MIN_SECONDS * sound.samplerate and _states_its_length(sound, data):
                raise UnusableAudioError(f"the file is cut short, at {len(samples)} of {sound.frames} samples")
            share = clipped / max(len(samples) * sound.channels, 1)
            return Recording(samples, sound.samplerate, sound.channels, peak, share)
    except soundfile.LibsndfileError as error:
        raise _unreadable(data, error) from None


def _states_its_length(sound: soundfile.SoundFile, data: bytes) -> bool:
    """An MP3's length is only estimated, unless its encoder left a tag."""
    return sound.format != "MP3" or b"Xing" in data[:4096] or b"Info" in data[:4096]


def load_recording(data: bytes, settings: AudioSettings) -> Recording:
    """Decode a file's bytes, then downmix, resample, trim and level."""
    source = _decode(data)
    samples, rate = source.samples, source.source_rate
    if len(samples) < _MIN_SECONDS * rate:
        raise UnusableAudioError(f"too short: {len(samples)} samples at {rate} Hz")
    if source.source_peak > _LOUDEST_PEAK:
        raise UnusableAudioError(f"its samples reach {source.source_peak:.3g}, where 1 is full scale; rescale it")
    if source.source_channels > 1 and np.abs(samples).max() < _CANCELLED * source.source_peak > _SILENT_PEAK:
        raise UnusableAudioError("its channels cancel each other out; keep one of them")
    if np.ptp(samples) < 2 * _SILENT_PEAK:
        raise UnusableAudioError("the audio is silent")
    if rate != settings.sample_rate:
        samples = soxr.resample(samples, rate, settings.sample_rate)
    samples = condition(samples, settings)
    if len(samples) <= settings.fft_size:
        raise UnusableAudioError(f"too short: {len(samples)} samples remain after trimming")
    return replace(source, samples=samples)
