"""Sentences' samples as the bytes of each format. An encoder yields after every sentence, if only nothing."""

import io
import subprocess
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from typing import IO, Any, NamedTuple, cast

import numpy as np
import soundfile
import soxr

from stretto.audio.waveform import Samples
from stretto.audio.writing import FORMATS, pcm16, wav_header, written_rate
from stretto.serving import aac_encoder

Chunks = Generator[bytes, None, None]
Encoder = Callable[[Iterable[Samples], int], Chunks]

_OPENAI_RATE = 24_000
# With no header to state the length, players work it out from the bit rate, so that must be constant.
_MP3: dict[str, Any] = {"bitrate_mode": "CONSTANT", "compression_level": 0.6}


def _resampled(sentences: Iterable[Samples], rate: int, wanted: int) -> Iterator[Samples]:
    if rate == wanted:
        yield from sentences
        return
    resampler = soxr.ResampleStream(rate, wanted, 1)
    for samples in sentences:
        yield resampler.resample_chunk(samples).clip(-1, 1)
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True).clip(-1, 1)


def raw(sentences: Iterable[Samples], rate: int) -> Chunks:
    yield from map(pcm16, sentences)


def _pcm(sentences: Iterable[Samples], rate: int) -> Chunks:
    return raw(_resampled(sentences, rate, _OPENAI_RATE), _OPENAI_RATE)


def _wav(sentences: Iterable[Samples], rate: int) -> Chunks:
    header = wav_header(rate)
    for samples in sentences:
        yield header + pcm16(samples)
        header = b""


def _by_libsndfile(suffix: str, sentences: Iterable[Samples], rate: int, whole: bool = False, **how: object) -> Chunks:
    kind, subtype, _ = FORMATS[suffix]
    written, buffer, sent = written_rate(suffix, rate), io.BytesIO(), 0
    with soundfile.SoundFile(buffer, "w", written, 1, subtype, format=kind, **how) as file:
        for samples in _resampled(sentences, rate, written):
            file.write(samples)
            chunk = b"" if whole else bytes(buffer.getbuffer()[sent:])
            sent += len(chunk)
            yield chunk
    yield bytes(buffer.getbuffer()[sent:])


def _aac(sentences: Iterable[Samples], rate: int) -> Chunks:
    command = [sys.executable, "-P", aac_encoder.__file__, str(_OPENAI_RATE)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as child:
        into, out_of = cast(IO[bytes], child.stdin), cast(IO[bytes], child.stdout)
        try:
            for chunk in filter(None, _pcm(sentences, rate)):
                aac_encoder.send(into, chunk)
                yield aac_encoder.receive(out_of)
            aac_encoder.send(into, b"")
            yield aac_encoder.receive(out_of)
        finally:
            child.kill()


class Format(NamedTuple):
    media_type: str
    encode: Encoder


RESPONSE_FORMATS = {
    "mp3": Format("audio/mpeg", partial(_by_libsndfile, ".mp3", **_MP3)),
    "opus": Format("audio/ogg", partial(_by_libsndfile, ".opus")),
    "aac": Format("audio/aac", _aac),
    # Its header holds its length, without which libsndfile cannot read it.
    "flac": Format("audio/flac", partial(_by_libsndfile, ".flac", whole=True)),
    "wav": Format("audio/wav", _wav),
    "pcm": Format("audio/pcm", _pcm),
}
