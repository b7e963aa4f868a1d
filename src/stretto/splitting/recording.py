"""A long recording, which is only ever read from start to end and never held whole."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from stretto.audio.media import Media, UnusableAudioError
from stretto.audio.waveform import Samples
from stretto.errors import InputError


@contextmanager
def open_recording(path: Path) -> Iterator[Media]:
    if path.is_dir():
        raise InputError(f"{path}: is a folder. Give the recordings in it, as in {path / '*.mp3'}.")
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    with file:
        if not file.seekable():
            raise InputError(f"{path}: is a pipe, and a recording is read several times. Save it as a file first.")
        try:
            media = Media(file)
        except UnusableAudioError as error:
            raise InputError(
                f"{path}: {error}. Give an audio or video file that plays; text goes after --text."
            ) from None
        with media:
            yield media


def mono(media: Media, rate: int = 0) -> Iterator[Samples]:
    for block in media.blocks(rate):
        yield np.nan_to_num(block.mean(1) if block.shape[1] > 1 else block[:, 0], posinf=0, neginf=0)


def excerpts(blocks: Iterator[Samples], rate: int, spans: Iterable[tuple[float, float]]) -> Iterator[Samples]:
    """The spans are in seconds, and in order of their starts."""
    held, first = np.zeros(0, np.float32), 0
    for span in spans:
        start, end = (round(seconds * rate) for seconds in span)
        pieces, reached = [held], first + len(held)
        while reached < end and (block := next(blocks, None)) is not None:
            if reached <= start:
                pieces, first = [], reached
            pieces.append(block)
            reached += len(block)
        held, first = np.concatenate(pieces)[start - first :], min(start, reached)
        yield held[: end - start]
