"""A long recording, which is only ever read from start to end and never held whole."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from stretto.audio.media import Media, UnusableAudioError
from stretto.audio.waveform import Samples
from stretto.display import clock
from stretto.errors import InputError
from stretto.events import progress
from stretto.splitting.sounds import RATE, find_sounds, measure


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


def _mono(media: Media, rate: int) -> Iterator[Samples]:
    return (np.nan_to_num(block.mean(1), posinf=0, neginf=0) for block in media.blocks(rate))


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


class LongRecording:
    """Making one takes a pass over the file, which finds its pauses."""

    def __init__(self, path: Path) -> None:
        self.path, self.seconds, self.notes = path, 0.0, list[str]()
        with open_recording(path) as media:
            self.sounds = find_sounds(measure(self._counted(media)))
        self.rate, self.damaged = media.rate, media.damaged
        if media.tracks > 1:
            self.notes.append(f"{path} has {media.tracks} sound tracks, and the first is used.")
        if media.damaged:
            self.notes.append(f"{path} is damaged at {clock(media.damaged[0])}; what cannot be decoded is left out.")
        if media.states_its_length and self.seconds < media.stated_seconds - 1:
            self.notes.append(f"{path} is cut short, at {clock(self.seconds)} of {clock(media.stated_seconds)}.")

    def _counted(self, media: Media) -> Iterator[Samples]:
        for block in _mono(media, RATE):
            self.seconds += len(block) / RATE
            progress(f"finding pauses in {self.path.name}", self.seconds / max(media.stated_seconds, self.seconds))
            yield block

    def excerpts(self, spans: Iterable[tuple[float, float]], rate: int = RATE) -> Iterator[Samples]:
        with open_recording(self.path) as media:
            for samples in excerpts(_mono(media, rate), rate, spans):
                if not len(samples):
                    raise InputError(f"{self.path}: has changed since it was heard. Run the command again.")
                yield samples
