"""A clip's source: a file, or a part of one. A part is written as in a web address, `talk.wav#t=1.5,4.25`."""

import io
import re
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from stretto.audio.media import Media
from stretto.audio.waveform import MAX_SECONDS, Samples, UnusableAudioError, too_long

MAX_FILE_BYTES = 250_000_000
# Lists round their times.
_SLACK_SECONDS = 0.1
_OVERRUN_SECONDS = 0.5
_BLOCK_SAMPLES = 1 << 15
_FRAGMENT = re.compile(r"#t=(\d+\.\d+),(\d+\.\d+|inf)$")


class Span(NamedTuple):
    start: float  # seconds
    end: float  # infinite for the rest of the file


def source_of(path: Path, part: Span | None) -> str:
    return f"{path}#t={part.start:.6f},{part.end:.6f}" if part else str(path)


def split_source(source: str) -> tuple[str, Span | None]:
    found = _FRAGMENT.search(source) if "#t=" in source else None
    return (source[: found.start()], Span(float(found[1]), float(found[2]))) if found else (source, None)


def _blocks_from(sound: soundfile.SoundFile, start: float) -> Iterator[Samples]:
    if (first := round(start * sound.samplerate)) < sound.frames:
        sound.seek(first)
        while len(block := sound.read(_BLOCK_SAMPLES, "float32", always_2d=True)):
            yield block


def _decode(path: Path, start: float, seconds: float) -> tuple[Samples, int]:
    """At least `seconds` of (samples, channels) if the file has them, and their rate."""
    with ExitStack() as stack:
        file = stack.enter_context(path.open("rb"))
        try:
            sound = stack.enter_context(soundfile.SoundFile(file))
            rate, source = sound.samplerate, _blocks_from(sound, start)
        except soundfile.LibsndfileError:
            file.seek(0)
            media = stack.enter_context(Media(file))
            rate, source = media.rate, media.blocks(start=start)
        blocks, length = [], 0
        try:
            while length <= seconds * rate and (block := next(source, None)) is not None:
                blocks.append(block.mean(1, keepdims=True) if block.shape[1] != 2 else block)
                length += len(block)
        except soundfile.LibsndfileError as error:
            raise UnusableAudioError(f"the file is not readable audio: {error.error_string.rstrip('.')}") from None
    if len({block.shape[1] for block in blocks}) > 1:
        blocks = [block.mean(1, keepdims=True) for block in blocks]
    return np.concatenate(blocks or [np.zeros((0, 1), np.float32)]), rate


def _read_part(path: Path, part: Span) -> bytes | None:
    """None if the part is the whole file."""
    wanted = part.end - part.start
    samples, rate = _decode(path, part.start, min(wanted, MAX_SECONDS) + _SLACK_SECONDS)
    seconds = len(samples) / rate
    if min(wanted, seconds) > MAX_SECONDS:
        raise too_long("its part")
    if not part.start and seconds <= wanted + _SLACK_SECONDS:
        return None
    if not seconds or seconds + _OVERRUN_SECONDS < wanted < np.inf:
        raise UnusableAudioError(f"the file ends before its part from {part.start:g} s does; give times in seconds")
    file = io.BytesIO()
    # Unlike a WAV of floats, this format holds no date, so one part always gives the same bytes.
    soundfile.write(file, samples[: round(min(wanted, seconds) * rate)], rate, "FLOAT", format="AU")
    return file.getvalue()


def read_source(source: str) -> bytes:
    """The file's bytes, or those of a file that holds its part alone."""
    name, part = split_source(source)
    path = Path(name)
    if part and (data := _read_part(path, part)) is not None:
        return data
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise UnusableAudioError(
            f"{size / 1e6:.0f} MB is larger than the limit of {MAX_FILE_BYTES / 1e6:.0f} MB; cut it into clips with"
            " 'stretto split'"
        )
    return path.read_bytes()
