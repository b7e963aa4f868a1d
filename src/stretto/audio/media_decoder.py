"""The program that `media.py` runs to decode with FFmpeg's libraries. They hold GPL code, so Stretto never loads them.

It answers one pickled request at a time, and asks its parent for the file's bytes. It imports nothing of Stretto's or
NumPy's, so that it starts quickly.
"""

import io
import os
import pickle
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, groupby
from queue import SimpleQueue
from typing import Any

import av

# FFmpeg also reads playlists and scripts, which would open other files and addresses.
_CONTAINERS = "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,nistsphere,ogg,w64,wav,wv"
_BLOCK_SAMPLES = 1 << 15
# A decoder needs some sound from before the place that is wanted.
_LEAD_SECONDS = 1.0
# Before version 19, av refuses tags that are not UTF-8 unless it is told not to.
_BAD_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}

_inbox = SimpleQueue[Any]()


def _send(kind: str, value: object) -> None:
    pickle.dump((kind, value), sys.stdout.buffer)
    sys.stdout.buffer.flush()


def _receive() -> None:
    """The pipe closes when the parent ends, however it ends, and this thread sees that even in mid-decoding."""
    with suppress(Exception):
        while True:
            _inbox.put(pickle.load(sys.stdin.buffer))
    os._exit(0)


class _ParentsFile(io.RawIOBase):
    def __init__(self, name: str, size: int) -> None:
        self.name, self._size, self._at = name, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        if not 0 <= self._at < self._size:
            return b""
        _send("read", (self._at, size))
        self._at += len(data := _inbox.get())
        return data


class _Track:
    def __init__(self, name: str, size: int) -> None:
        self.container = av.open(_ParentsFile(name, size), "r", options={"format_whitelist": _CONTAINERS}, **_BAD_TAGS)
        tracks = self.container.streams.audio
        self._tracks = [track for track in tracks if track.codec_context and track.codec_context.sample_rate]

    def facts(self) -> tuple[int, int, int, float, str] | None:
        if not self._tracks:
            return None
        track, codec = self._tracks[0], self._tracks[0].codec_context
        length, unit = track.duration, track.time_base
        seconds = float(length * unit) if length and unit else (self.container.duration or 0) / 1e6
        return len(self._tracks), codec.sample_rate, codec.layout.nb_channels, seconds, self.container.format.name

    def _frames(self) -> Iterator[av.AudioFrame]:
        seconds = 0.0
        try:
            for packet in self.container.demux(self._tracks[0]):
                try:
                    frames = self._tracks[0].decode(packet)
                except av.FFmpegError:
                    _send("damaged", seconds)
                    continue
                seconds += sum(frame.samples / frame.sample_rate for frame in frames)
                yield from frames
        except av.FFmpegError:
            _send("damaged", seconds)

    def blocks(self, rate: int, start: float) -> Iterator[tuple[bytes, int]]:
        """Interleaved float32 samples, and the number of their channels."""
        frames, unwanted = self._frames(), start
        if start > _LEAD_SECONDS and (first := next(frames, None)) is not None:
            origin = first.time or 0.0
            self.container.seek(round((origin + start - _LEAD_SECONDS) * 1e6))
            frames = self._frames()
            if (first := next(frames, None)) is None:
                return
            frames, unwanted = chain([first], frames), origin + start - (first.time or 0.0)
        skip = max(round(unwanted * rate), 0)
        # Files that were joined can change their form midway.
        for _, alike in groupby(frames, lambda frame: (frame.format.name, frame.layout.name, frame.sample_rate)):
            converter = av.AudioResampler("flt", rate=rate, frame_size=_BLOCK_SAMPLES)
            for block in chain.from_iterable(map(converter.resample, chain(alike, [None]))):
                if skip < block.samples:
                    channels = block.layout.nb_channels
                    yield bytes(block.planes[0])[4 * channels * skip : 4 * channels * block.samples], channels
                skip = max(skip - block.samples, 0)


def _serve(name: str, size: int) -> None:
    """One file: its facts, and then a block for each request, until a request is None."""
    track = _Track(name, size)
    with track.container:
        _send("answer", track.facts())
        blocks = None
        while (request := _inbox.get()) is not None:
            blocks = blocks or track.blocks(*request)
            _send("answer", next(blocks, None))


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # the parent may go on until its work is saved
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_receive, daemon=True).start()
    with suppress(OSError):
        _send("answer", None)
        while True:
            try:
                _serve(*_inbox.get())
            except (av.FFmpegError, ValueError):
                _send("failed", None)
            else:
                _send("answer", None)
    os._exit(0)


if __name__ == "__main__":
    main()
