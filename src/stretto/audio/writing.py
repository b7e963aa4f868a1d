"""Writing speech as it comes, to a file in the format that its name says, or to a stream as WAV."""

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
_BLOCK = 1 << 15  # libsndfile's Vorbis encoder overflows its stack on a long write


def names_a_format(path: Path) -> bool:
    return path.suffix.lower() in (*FORMATS, *_UNWRITABLE) and not path.is_dir()


def unknown_format(path: Path) -> InputError:
    return InputError(f"{path}: cannot be written as audio. Give a file name that ends in {', '.join(FORMATS)}.")


def write_audio(path: Path, pieces: Iterable[Samples], rate: int) -> None:
    """A name that says no format gets WAV."""
    if path.suffix.lower() in _UNWRITABLE:
        raise unknown_format(path)
    kind, subtype, rates = FORMATS.get(path.suffix.lower(), FORMATS[".wav"])
    written = min((each for each in rates if each >= rate), default=max(rates, default=rate))
    with replacing(path) as partial:
        partial.touch()  # libsndfile would not say why it cannot
        try:
            with soundfile.SoundFile(partial, "w", written, 1, subtype, format=kind) as file:
                for piece in pieces:
                    samples = np.clip(piece if written == rate else soxr.resample(piece, rate, written), -1, 1)
                    for start in range(0, len(samples), _BLOCK):
                        file.write(samples[start : start + _BLOCK])
        except soundfile.LibsndfileError as error:
            raise OSError(error.error_string) from None


def _wav_header(rate: int, size: int) -> bytes:
    layout = struct.pack("<IHHIIHH", 16, 1, 1, rate, 2 * rate, 2, 16)
    return b"RIFF" + struct.pack("<I", 36 + size) + b"WAVEfmt " + layout + b"data" + struct.pack("<I", size)


def stream_wav(file: BinaryIO, pieces: Iterable[Samples], rate: int, samples: int | None = None) -> None:
    """libsndfile cannot write WAV to a pipe. Without a number of `samples`, the header says that it is unknown."""
    header = _wav_header(rate, _UNKNOWN_LENGTH if samples is None else 2 * samples)
    for piece in pieces:
        file.write(header + np.clip(np.floor(piece * 32768), -32768, 32767).astype("<i2").tobytes())
        file.flush()
        header = b""
