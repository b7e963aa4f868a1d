"""Writing speech as it comes, to a file in the format that its name says, or to a stream as WAV."""

import os
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile
import soxr

from stretto.audio.waveform import Samples
from stretto.errors import InputError
from stretto.files import replacing

_MP3_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
# libsndfile's format and subtype, and the rates that it allows if it does not allow all.
FORMATS = {
    ".wav": ("WAV", "PCM_16", ()),
    ".flac": ("FLAC", "PCM_16", ()),
    ".aiff": ("AIFF", "PCM_16", ()),
    ".mp3": ("MP3", "MPEG_LAYER_III", _MP3_RATES),
    ".ogg": ("OGG", "VORBIS", ()),
    ".opus": ("OGG", "OPUS", (8000, 12000, 16000, 24000, 48000)),
}
_UNWRITABLE = (".aac", ".m4a", ".m4b", ".mp4", ".webm", ".wma")
_UNKNOWN_LENGTH = 0x7FFFF000  # as SoX and espeak-ng declare for a pipe
_MOST_SAMPLES = {"WAV": 2**31 - 64, "AIFF": 2**30 - 64}  # their headers count bytes in 32 bits, and AIFF's with a sign
_PROBE_BYTES = 4096
_BLOCK = 1 << 15  # libsndfile's Vorbis encoder overflows its stack on a long write


def names_a_format(path: Path) -> bool:
    return path.suffix.lower() in (*FORMATS, *_UNWRITABLE) and not path.is_dir()


def unknown_format(path: Path) -> InputError:
    return InputError(f"{path}: cannot be written as audio. Give a file name that ends in {', '.join(FORMATS)}.")


def written_rate(suffix: str, rate: int) -> int:
    """The nearest that the format allows, and if possible no lower."""
    rates = FORMATS.get(suffix.lower(), FORMATS[".wav"])[2]
    return min((each for each in rates if each >= rate), default=max(rates, default=rate))


def _require_room(name: object, kind: str, samples: int, rate: int) -> None:
    if samples > _MOST_SAMPLES.get(kind, samples):
        raise InputError(
            f"{name}: would be longer than the {_MOST_SAMPLES[kind] / rate / 3600:.1f} hours that {kind} can hold."
            " Write .flac or .opus, or speak the text in parts."
        )


def _require_complete(path: Path) -> None:
    """libsndfile reports no failure of what it writes as it closes. A disk that cut it short is still full."""
    size = path.stat().st_size
    with path.open("ab") as file:
        file.write(os.urandom(_PROBE_BYTES))
    os.truncate(path, size)


def write_audio(path: Path, pieces: Iterable[Samples], rate: int) -> None:
    """A name that says no format gets WAV."""
    if path.suffix.lower() in _UNWRITABLE:
        raise unknown_format(path)
    kind, subtype, _ = FORMATS.get(path.suffix.lower(), FORMATS[".wav"])
    written, count = written_rate(path.suffix, rate), 0
    with replacing(path) as partial:
        partial.touch()  # libsndfile would not say why it cannot
        try:
            with soundfile.SoundFile(partial, "w", written, 1, subtype, format=kind) as file:
                for piece in pieces:
                    _require_room(path, kind, count := count + len(piece), rate)
                    samples = np.clip(piece if written == rate else soxr.resample(piece, rate, written), -1, 1)
                    for start in range(0, len(samples), _BLOCK):
                        file.write(samples[start : start + _BLOCK])
        except soundfile.LibsndfileError as error:
            _require_complete(partial)  # which names the cause, if that is a full disk
            raise OSError(error.error_string) from None
        _require_complete(partial)


def pcm16(samples: Samples) -> bytes:
    return np.clip(np.floor(samples * 32768), -32768, 32767).astype("<i2").tobytes()


def wav_header(rate: int, samples: int | None = None) -> bytes:
    """Without a number of `samples`, it says that the length is unknown."""
    _require_room("The speech", "WAV", samples or 0, rate)
    size = _UNKNOWN_LENGTH if samples is None else 2 * samples
    layout = struct.pack("<IHHIIHH", 16, 1, 1, rate, 2 * rate, 2, 16)
    return b"RIFF" + struct.pack("<I", 36 + size) + b"WAVEfmt " + layout + b"data" + struct.pack("<I", size)


def stream_wav(file: BinaryIO, pieces: Iterable[Samples], rate: int, samples: int | None = None) -> None:
    """libsndfile cannot write WAV to a pipe."""
    header = wav_header(rate, samples)
    for piece in pieces:
        file.write(header + pcm16(piece))
        file.flush()
        header = b""
