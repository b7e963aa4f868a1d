"""Time a voice in Piper, and its streaming in Stretto: `python -m benchmarks.shipping --help`.

The sentences are DATASET's held-out ones. Piper's speech is left in OUT/NAME/, where `benchmarks.voices` can score it.
Piper comes from `make piper`.
"""

import argparse
import itertools
import json
import resource
import shutil
import subprocess
import time
from pathlib import Path

import soundfile

import stretto
from benchmarks.held_out import divide

PIPER = Path(__file__).parents[1] / ".venv-piper" / "bin" / "piper"


def in_piper(voice, texts, folder):
    """The seconds of work, and the seconds of audio."""
    shutil.rmtree(folder, ignore_errors=True)
    started = time.perf_counter()
    command = [PIPER, "-m", voice, "-d", folder]
    subprocess.run(command, input="\n".join(texts), encoding="utf-8", check=True, capture_output=True)
    return time.perf_counter() - started, sum(soundfile.info(path).duration for path in folder.glob("*.wav"))


def real_time_factor(voice, texts, folder, repeats):
    """The difference between a long job and a short one, which leaves out Piper's start."""
    long, short = in_piper(voice, texts * (repeats + 1), folder), in_piper(voice, texts, folder)
    return (long[0] - short[0]) / (long[1] - short[1])


def streaming(path, texts, length):
    voice, paragraph = stretto.Voice.load(path), " ".join(texts) + "\n\n"
    text = "".join(itertools.islice(itertools.cycle(paragraph), length))
    started, times, peaks, seconds = time.perf_counter(), [], [], 0.0
    for speech in voice.stream(text):
        times.append(time.perf_counter() - started)
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
        seconds += speech.seconds
    return {
        "first_audio_seconds": times[0],
        "times_real_time": seconds / times[-1],
        "peak_mb_after_a_tenth": peaks[len(peaks) // 10],
        "peak_mb_at_the_end": peaks[-1],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="in English")
    parser.add_argument("voice", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("others", type=Path, nargs="*", help="other Piper voices' .onnx files")
    parser.add_argument("--characters", type=int, default=100_000, help="of the text that is streamed")
    parser.add_argument("--repeats", type=int, default=4)
    options = parser.parse_args()

    texts = [clip.text for clip in divide(options.dataset, "en")[0]]
    # First, since an export would raise the peak memory.
    print(json.dumps(streaming(options.voice, texts, options.characters)), flush=True)
    own = stretto.export(options.voice, options.out / "stretto.onnx", format="piper").path
    for voice in (own, *options.others):
        factor = real_time_factor(voice, texts, options.out / voice.stem, options.repeats)
        print(json.dumps({"voice": voice.stem, "real_time_factor": factor, "mb": voice.stat().st_size / 1e6}))


if __name__ == "__main__":
    main()
