"""Small datasets for tests, and ways to look into a run."""

import json
import shutil

import numpy as np
import pytest
import soundfile
from safetensors.torch import load_file

needs_espeak = pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")

TEXTS = [
    "A red hen.",
    "Ten old men ran, then sat.",
    'She said "no" to them.',
    "The café is open.",
    "Rain; then a little sun.",
    "It is not so late.",
    "One more line to read.",
    "Near the end, he hid.",
]


def tone(seconds, hz=220.0, rate=22050):
    time = np.arange(round(seconds * rate)) / rate
    return (0.3 * np.sin(2 * np.pi * hz * time) * (1.2 + np.sin(9 * time)) / 2).astype(np.float32)


def write_corpus(folder, texts=TEXTS):
    (folder / "wavs").mkdir(parents=True)
    for index in range(len(texts)):
        soundfile.write(folder / "wavs" / f"c{index}.wav", tone(0.6 + 0.05 * index, 150 + 40 * index), 22050)
    lines = "".join(f"c{index}|{text}\n" for index, text in enumerate(texts))
    (folder / "metadata.csv").write_text(lines, encoding="utf-8")
    return folder


def write_speakers(folder, pitches=(("Ann", 260), ("Björn", 110))):
    (folder / "wavs").mkdir(parents=True)
    lines = ["id|speaker|text\n"]
    for name, hz in pitches:
        for index, text in enumerate(TEXTS[:4]):
            soundfile.write(folder / "wavs" / f"c{len(lines)}.wav", tone(0.7 + 0.05 * index, hz + 3 * index), 22050)
            lines.append(f"c{len(lines)}|{name}|{text}\n")
    (folder / "metadata.csv").write_text("".join(lines), encoding="utf-8")
    return folder


def rows(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def training_rows(run):
    return [row for row in rows(run) if "loss" in row]


def saved(run):
    return sorted((run / "checkpoints").iterdir())


def assert_same_checkpoint(first, second):
    assert saved(first)[-1].name == saved(second)[-1].name
    ours, theirs = load_file(saved(first)[-1]), load_file(saved(second)[-1])
    assert ours.keys() == theirs.keys()
    assert [name for name in ours if not ours[name].equal(theirs[name])] == []


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}
