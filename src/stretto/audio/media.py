"""The sound of any usual audio or video file, in blocks, through FFmpeg's libraries. It needs the `split` extra."""

from collections.abc import Iterator
from itertools import chain, groupby
from typing import TYPE_CHECKING, BinaryIO, Self

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import av

INSTALL_EXTRA = "Install Stretto with its extra: pip install '.[split]'"
# FFmpeg also reads playlists and scripts, which would open other files and addresses.
_CONTAINERS = "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,nistsphere,ogg,w64,wav,wv"
_BLOCK_SAMPLES = 1 << 15
# A decoder needs some sound from before the place that is wanted.
_LEAD_SECONDS = 1.0


class UnusableAudioError(Exception):
    """Says why a clip cannot be trained on."""


class Media:
    """The first audio track of an open file."""

    def __init__(self, file: BinaryIO) -> None:
        try:
            import av
        except ImportError:
            raise UnusableAudioError(f"the file is not readable without the av package. {INSTALL_EXTRA}") from None
        try:
            self._container = av.open(file, "r", options={"format_whitelist": _CONTAINERS}, metadata_errors="ignore")
        except (av.FFmpegError, OSError):
            raise UnusableAudioError("the file is not readable audio, or is cut short") from None
        tracks = [track for track in self._container.streams.audio if track.codec_context and track.rate]
        if not tracks:
            self._container.close()
            raise UnusableAudioError("the file has no sound track that is readable")
        self._track, self.tracks = tracks[0], len(tracks)
        self.rate: int = self._track.rate
        self.channels: int = self._track.channels
        length, unit = self._track.duration, self._track.time_base
        self.stated_seconds = float(length * unit) if length and unit else (self._container.duration or 0) / 1e6
        # Other containers' lengths are estimates, or those of their longest track.
        self.states_its_length = "mp4" in self._container.format.name
        self.damaged: list[float] = []  # the seconds at which something could not be decoded

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._container.close()

    def _frames(self) -> Iterator["av.AudioFrame"]:
        import av

        seconds = 0.0
        try:
            for packet in self._container.demux(self._track):
                try:
                    frames = self._track.decode(packet)
                except av.FFmpegError:
                    self.damaged.append(seconds)
                    continue
                seconds += sum(frame.samples / frame.sample_rate for frame in frames)
                yield from frames
        except av.FFmpegError:
            self.damaged.append(seconds)

    def _converted(self, frames: Iterator["av.AudioFrame"], rate: int) -> Iterator[NDArray[np.float32]]:
        import av

        # Files that were joined can change their form midway.
        for _, alike in groupby(frames, lambda frame: (frame.format.name, frame.layout.name, frame.sample_rate)):
            converter = av.AudioResampler("flt", rate=rate, frame_size=_BLOCK_SAMPLES)
            for frame in chain(alike, [None]):
                for block in converter.resample(frame):
                    yield block.to_ndarray().reshape(block.samples, -1).astype(np.float32, copy=False)

    def blocks(self, rate: int = 0, start: float = 0.0) -> Iterator[NDArray[np.float32]]:
        """(samples, channels) from `start` seconds on, at `rate` or else the track's own. Call it once."""
        rate, frames, unwanted = rate or self.rate, self._frames(), start
        if start > _LEAD_SECONDS and (first := next(frames, None)) is not None:
            origin = first.time or 0.0
            self._container.seek(round((origin + start - _LEAD_SECONDS) * 1e6))
            frames = self._frames()
            if (first := next(frames, None)) is None:
                return
            frames, unwanted = chain([first], frames), origin + start - (first.time or 0.0)
        skip = max(round(unwanted * rate), 0)
        for block in self._converted(frames, rate):
            if skip < len(block):
                yield block[skip:]
            skip = max(skip - len(block), 0)
