"""Waveforms: mono float32 arrays, from and to files."""

import io
import math
import re
import struct
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from stretto.audio.conditioning import condition, without_offset
from stretto.audio.media import Media, UnusableAudioError
from stretto.audio.settings import AudioSettings

__all__ = ["MAX_SECONDS", "Recording", "Samples", "UnusableAudioError", "load_recording", "too_long"]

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
_CHUNK_OR_TAG = re.compile(rb"\0?(?:[\w ]{4}...\0|ID3|TAG|APET|RIFF)", re.DOTALL)
_STRAY_BYTES = 1024


@dataclass(frozen=True)
class Recording:
    samples: Samples
    source_samples: Samples  # as recorded, but in mono
    source_rate: int
    source_channels: int
    source_peak: float
    clipped: float  # the share of the source's samples that stay at full scale


def too_long(length: str) -> UnusableAudioError:
    return UnusableAudioError(
        f"{length} is longer than the limit of {MAX_SECONDS} s; cut it into clips with 'stretto split'"
    )


def _with_true_length(data: bytes) -> bytes:
    """A recorder that is stopped abruptly leaves a WAV's header with a length of 0, or with an early one."""
    at = 12
    while data[:4] + data[8:12] == b"RIFFWAVE" and at + 8 <= len(data):
        name, size = struct.unpack_from("<4sI", data, at)
        end = at + 8 + size
        if name == b"data" and len(data) - end > _STRAY_BYTES and not _CHUNK_OR_TAG.match(data, end):
            whole, rest = (struct.pack("<I", len(data) - start - 8) for start in (0, at))
            return b"RIFF" + whole + data[8 : at + 4] + rest + data[at + 8 :]
        at = len(data) if name == b"data" else end + size % 2
    return data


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
    if (seconds := sound.frames / sound.samplerate) > MAX_SECONDS and sound.samplerate in _RATES:
        raise too_long(f"{seconds:.0f} s")


def _mixed_down(source: Iterable[Samples], rate: int, channels: int) -> Recording:
    """Block by block, so that many channels cost no more memory than one."""
    if rate not in _RATES:
        raise UnusableAudioError(f"its rate of {rate} Hz is outside {_RATES[0]} to {_RATES[-1]} Hz")
    blocks, peak, clipped, length = [np.zeros(0, np.float32)], 0.0, 0, 0
    for block in source:
        levels = np.abs(block)
        if not math.isfinite(block_peak := float(levels.max())):
            raise UnusableAudioError("the audio holds NaN or infinite samples")
        if block_peak >= _FULL_SCALE:  # a clip that was only normalised has no flat tops
            clipped += int(((levels[1:] >= _FULL_SCALE) & (block[1:] == block[:-1])).sum())
        if (length := length + len(block)) > MAX_SECONDS * rate:
            raise too_long("the audio")
        peak = max(peak, block_peak)
        blocks.append(block.mean(1) if block.shape[1] > 1 else block[:, 0])
    samples = np.concatenate(blocks)
    return Recording(samples, samples, rate, channels, peak, clipped / max(length * channels, 1))


def _decode_sound(sound: soundfile.SoundFile, data: bytes) -> Recording:
    def blocks() -> Iterable[Samples]:
        while len(block := sound.read(_BLOCK_SAMPLES // sound.channels, "float32", always_2d=True)):
            yield block

    _check_header(sound, data)
    recording = _mixed_down(blocks(), sound.samplerate, sound.channels)
    if len(recording.samples) < sound.frames - _MIN_SECONDS * sound.samplerate and _states_its_length(sound, data):
        raise UnusableAudioError(f"the file is cut short, at {len(recording.samples)} of {sound.frames} samples")
    return recording


def _decode_media(data: bytes) -> Recording:
    with Media(io.BytesIO(data)) as media:
        if media.states_its_length and media.stated_seconds > MAX_SECONDS:
            raise too_long(f"{media.stated_seconds:.0f} s")
        recording = _mixed_down(media.blocks(), media.rate, media.channels)
    seconds = len(recording.samples) / media.rate
    if media.states_its_length and seconds < media.stated_seconds - 2 * _MIN_SECONDS:
        raise UnusableAudioError(f"the file is cut short, at {seconds:.1f} of {media.stated_seconds:.1f} s")
    if media.damaged:
        raise UnusableAudioError(f"the file is damaged or cut short at {media.damaged[0]:.1f} s")
    return recording


def _decode(data: bytes) -> Recording:
    """libsndfile reads the formats that it knows, and FFmpeg the others."""
    if not data:
        raise UnusableAudioError("the file is empty")
    if data.startswith(b"version https://git-lfs"):
        raise UnusableAudioError("the file is a Git LFS pointer; fetch the audio with 'git lfs pull'")
    data = _with_true_length(data)
    try:
        sound = soundfile.SoundFile(io.BytesIO(data))
    except soundfile.LibsndfileError:
        return _decode_media(data)
    with sound:
        if sound.format == "FLAC" and sound.frames == _UNKNOWN_FRAMES:
            return _decode_media(data)
        try:
            return _decode_sound(sound, data)
        except soundfile.LibsndfileError as error:
            raise UnusableAudioError(f"the file is not readable audio: {error.error_string.rstrip('.')}") from None


def _states_its_length(sound: soundfile.SoundFile, data: bytes) -> bool:
    """An MP3's length is only estimated, unless its encoder left a tag."""
    return sound.format != "MP3" or b"Xing" in data[:4096] or b"Info" in data[:4096]


def load_recording(data: bytes, settings: AudioSettings) -> Recording:
    """Decode a file's bytes, then downmix, centre, resample, trim and level."""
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
    centred = samples = without_offset(samples)
    if rate != settings.sample_rate:
        samples = soxr.resample(samples, rate, settings.sample_rate)
    samples = condition(samples, settings)
    if len(samples) <= settings.fft_size:
        raise UnusableAudioError(f"too short: {len(samples)} samples remain after trimming")
    return replace(source, samples=samples, source_samples=centred)
