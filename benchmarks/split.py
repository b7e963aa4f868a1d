"""Joins a dataset's clips into one M4A with uneven pauses, splits it again, and scores the result.

python -m benchmarks.split DATASET FOLDER [--no-text] [--hours 3] [--align]

What Whisper has heard is cached, so the times mean something only with an empty STRETTO_CACHE.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import time
from bisect import bisect_left
from pathlib import Path

import av
import numpy as np
import soundfile
import soxr
import torch
from rapidfuzz.distance import Indel
from transformers import AutoModelForCTC, AutoProcessor

from stretto.data.readers.corpus import read_corpus
from stretto.data.settings import DataSettings
from stretto.ops.alignment_search.module import AlignmentSearch
from stretto.recognition.error_rates import error_rate, words_of
from stretto.recognition.recogniser import DEFAULT_RECOGNISER

RATE = 44100
PREFACE = "Preface\n\nThis edition was set from the author's own copy. The notes at its end are the publisher's.\n\n"
UNREAD = "Nobody who visited the harbour that winter could remember a colder morning."
# A word may reach this far outside its clip, since the aligner's own times are no finer.
SLACK = 0.04


def read_clip(path: Path, rate: int) -> np.ndarray:
    samples, own = soundfile.read(path, dtype="float32", always_2d=True)
    return soxr.resample(samples.mean(1), own, rate)


def join(clips, path: Path, hours: float) -> list[tuple[int, float, float]]:
    """Each clip's index, start and end. The pauses last 0.2 to 1.5 s, and faint noise lies under everything."""
    draws, noise, places, written = random.Random(0), np.random.default_rng(0), [], 0
    with av.open(str(path), "w") as container:
        track = container.add_stream("aac", RATE, layout="mono", bit_rate=96_000, options={"aac_coder": "fast"})
        while len(places) < len(clips) or written < hours * 3600 * RATE:
            index, pause = len(places) % len(clips), round(draws.uniform(0.2, 1.5) * RATE)
            samples = np.pad(read_clip(clips[index].path, RATE), (0, pause))
            samples += 3e-4 * noise.standard_normal(len(samples), np.float32)
            frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
            frame.sample_rate, frame.pts = RATE, written
            container.mux(track.encode(frame))
            places.append((index, written / RATE, (written + len(samples) - pause) / RATE))
            written += len(samples)
        container.mux(track.encode(None))
    return places


def word_times(clips) -> list[list[tuple[float, float]]]:
    """Each English word's first and last letter in its clip, as aligned by a model that split does not use."""
    processor, model = (kind.from_pretrained(DEFAULT_RECOGNISER) for kind in (AutoProcessor, AutoModelForCTC))
    vocabulary, found = processor.tokenizer.get_vocab(), []
    for clip in clips:
        spelt = "|".join(words_of(clip.text, "en").upper().split())
        inputs = processor(audio=read_clip(clip.path, 16000), sampling_rate=16000, return_tensors="pt")
        with torch.inference_mode():
            chances = model(**inputs).logits[0].log_softmax(1)
        own = chances[:, [vocabulary.get(letter, vocabulary["<unk>"]) for letter in spelt]]  # (frames, letters)
        scores = torch.logaddexp(own, chances[:, [vocabulary["<pad>"]]])
        owners = AlignmentSearch()(scores[None], torch.tensor([len(own)]), torch.tensor([len(spelt)]))[0]
        times = own.masked_fill(owners[:, None] != torch.arange(len(spelt)), -torch.inf).argmax(0) * 0.02
        found.append([(float(times[m.start()]), float(times[m.end() - 1]) + 0.02) for m in re.finditer("[^|]+", spelt)])
    return found


def score(report: dict, spoken: list[tuple[str, float, float]], language: str) -> dict:
    """`spoken` has each word with the times between which it lies."""
    ends, kept, right, pairs, inside = [end for _, _, end in spoken], 0, 0, [], 0
    for clip in report["clips"]:
        first = bisect_left(ends, clip["start"] + SLACK)
        near = [word for word in spoken[first : first + 200] if word[1] < clip["end"] - SLACK]
        inside += sum(start < clip["start"] - SLACK or end > clip["end"] + SLACK for _, start, end in near)
        expected, found = [word for word, _, _ in near], words_of(clip["text"], language).split()
        kept += len(found)
        right += Indel.similarity(expected, found) // 2
        pairs.append((" ".join(expected), " ".join(found)))
    lengths = [clip["end"] - clip["start"] for clip in report["clips"]]
    return {
        "words kept": kept / len(spoken),
        "kept words in the right clip": right / kept,
        "word errors in the clips": error_rate(pairs, str.split),
        "words that a cut runs through": inside,
        "clips": len(lengths),
        "doubtful": len({finding["id"] for finding in report["doubtful"]}),
        "seconds of a clip": [round(each, 1) for each in (min(lengths), float(np.median(lengths)), max(lengths))],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("folder", type=Path, help="for the recording and the result; what is there is used again")
    parser.add_argument("--no-text", action="store_true")
    parser.add_argument("--hours", type=float, default=0, help="repeat the clips and their text to this length")
    parser.add_argument("--clips", type=int, help="use only the first")
    parser.add_argument("--align", action="store_true", help="English: time each word, and not only each clip")
    parser.add_argument("--recogniser")
    options = parser.parse_args()

    clips, folder = read_corpus(options.dataset, DataSettings()).clips[: options.clips], options.folder
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "places.json").exists():
        (folder / "places.json").write_text(json.dumps(join(clips, folder / "joined.m4a", options.hours)))
    places = json.loads((folder / "places.json").read_text())
    texts = [clips[index].text for index, _, _ in places]
    texts.insert(next(at for at in range(len(texts) // 2, len(texts)) if texts[at - 1].endswith(".")), UNREAD)
    (folder / "text.txt").write_text(PREFACE + " ".join(texts) + "\n", encoding="utf-8")

    out = folder / ("heard" if options.no_text else "matched")
    command = [sys.executable, "-m", "stretto", "split", folder / "joined.m4a", "--out", out, "--json"]
    command += [] if options.no_text else ["--text", folder / "text.txt"]
    command += ["--recogniser", options.recogniser] if options.recogniser else []
    started = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("stretto split failed.")
    took, report = time.monotonic() - started, json.loads(output)

    # Only now, since Linux starts a child's peak memory at its parent's.
    if options.align and not (folder / "times.json").exists():
        (folder / "times.json").write_text(json.dumps(word_times(clips)))
    times, spoken = json.loads((folder / "times.json").read_text()) if options.align else None, []
    for index, start, end in places:
        words = words_of(clips[index].text, report["language"]).split()
        spans = times[index] if times else [(0, end - start)] * len(words)
        spoken += [(word, start + first, start + last) for word, (first, last) in zip(words, spans, strict=True)]
    figures = score(report, spoken, report["language"])
    if not times:  # then only the joined clips' own ends are known
        del figures["words that a cut runs through"]
    figures["unread text left out"] = not any(
        "harbour" in c["text"] or "edition was" in c["text"] for c in report["clips"]
    )
    figures |= {
        "recording, s": report["seconds"],
        "took, s": round(took),
        "CPU time, s": round(usage.ru_utime + usage.ru_stime),
        "peak memory, GB": usage.ru_maxrss * 1024 / 1e9,
    }
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
