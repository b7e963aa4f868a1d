"""A program that turns 16-bit samples into AAC. It is a process of its own because av's wheels hold GPL code.

It answers each message of samples with one of ADTS frames. An empty message asks for the last frames.
"""

import io
import sys
from contextlib import suppress
from typing import IO

_BITS_PER_SECOND = 64_000


def send(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(len(message).to_bytes(4) + message)
    pipe.flush()


def receive(pipe: IO[bytes]) -> bytes:
    if len(size := pipe.read(4)) < 4:
        raise EOFError
    return pipe.read(int.from_bytes(size))


def _encode(rate: int) -> None:
    import av

    made = io.BytesIO()
    with av.open(made, "w", format="adts", container_options={"flush_packets": "1"}) as container:
        track = container.add_stream("aac", rate, {"aac_coder": "fast"}, layout="mono", bit_rate=_BITS_PER_SECOND)
        while True:
            frame = None
            if samples := receive(sys.stdin.buffer):
                frame = av.AudioFrame("s16", "mono", len(samples) // 2)
                frame.sample_rate = rate
                frame.planes[0].update(samples)
            container.mux(track.encode(frame))
            send(sys.stdout.buffer, made.getvalue())
            made.seek(0)
            made.truncate()


if __name__ == "__main__":
    with suppress(EOFError):
        _encode(int(sys.argv[1]))
