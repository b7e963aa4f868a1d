"""Files in the formats that only FFmpeg writes."""

import av
import numpy as np

CODECS = {"m4a": "aac", "aac": "aac", "mp4": "aac", "webm": "libopus", "mkv": "flac"}


def write_media(path, samples, rate, **tags):
    """An MP4 gets a picture too, as its first track."""
    with av.open(str(path), "w") as container:
        container.metadata.update(tags)
        picture = container.add_stream("mpeg4", 1, width=16, height=16) if path.suffix == ".mp4" else None
        sound = container.add_stream(CODECS[path.suffix[1:]], rate, layout="mono")
        if picture:
            container.mux([*picture.encode(av.VideoFrame(16, 16, "yuv420p")), *picture.encode(None)])
        frame = av.AudioFrame.from_ndarray(np.asarray(samples, np.float32)[None], "flt", "mono")
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*sound.encode(frame), *sound.encode(None)])
    return path
