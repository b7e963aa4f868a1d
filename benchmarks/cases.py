"""The batches that are timed. A shape is the arguments of `inputs.random_batch`."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stretto.data.plan import BatchPlan
from stretto.data.settings import DataSettings

TOKENS_PER_FRAME = 0.18  # as in LJSpeech
REAL_LENGTHS = "tacotron2:ljspeech"
# For each case, named "family:clips", the frames in a clip.
_FRAMES = {
    "tacotron2:8": 200,
    "tacotron2:32": 200,
    REAL_LENGTHS: None,
    "tacotron:32": 200,
    "glow-tts:8": 560,
    "glow-tts:32": 560,
    "mb-melgan:16": 64,
    "mb-melgan:32": 64,
}
NAMES = list(_FRAMES)
# Coqui has no such models. For each, named "family:size", the clips and frames that its frame budget holds.
OWN = {"source-filter:small": (10, 200), "source-filter:base": (28, 560), "source-filter-vocoder:small": (12, 48)}


@dataclass(frozen=True)
class Case:
    batch: str  # in words
    family: str
    shapes: dict[str, list[dict]]  # for each side
    rounds: int


def shape(frame_counts, token_counts, frames=None, tokens=None):
    frame_counts, token_counts = [int(n) for n in frame_counts], [int(n) for n in token_counts]
    return {
        "frame_counts": frame_counts,
        "token_counts": token_counts,
        "frames": frames or max(frame_counts),
        "tokens": tokens or max(token_counts),
    }


def uniform(family, batch, frames, rounds):
    shapes = [shape([frames] * batch, [round(frames * TOKENS_PER_FRAME)] * batch)]
    return Case(f"{batch} x {frames}", family, {"stretto": shapes, "coqui": shapes}, rounds)


def real_lengths(family, batch, path: Path, rounds):
    """A short, a middling and a long batch: Stretto's from its own plan, Coqui's perfectly sorted by length."""
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    frames = np.array([int(row["samples_22050"]) // 256 + 1 for row in rows])
    tokens = np.array([int(row["chars"]) for row in rows])
    specs = BatchPlan(frames, tokens, batch, 0, DataSettings()).epoch(0, 0)
    specs.sort(key=lambda spec: frames[spec.clips].mean())
    order = np.argsort(frames, kind="stable")
    shapes = {"stretto": [], "coqui": []}
    for quantile in (1 / 6, 1 / 2, 5 / 6):
        spec = specs[int(quantile * len(specs))]
        shapes["stretto"].append(shape(frames[spec.clips], tokens[spec.clips], spec.frames, spec.tokens))
        clips = order[int(quantile * len(order)) :][:batch]
        shapes["coqui"].append(shape(frames[clips], tokens[clips]))
    return Case(f"{batch} x LJSpeech's lengths", family, shapes, rounds)


def named(name, rounds, lengths: Path | None):
    family, clips = name.split(":")
    if name == REAL_LENGTHS:
        return real_lengths(family, 32, lengths, max(rounds // 3, 1))  # each round is three long steps
    return uniform(family, int(clips), _FRAMES[name], rounds)
