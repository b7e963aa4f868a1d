"""From what was heard in each sentence to the scores of a voice."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from math import nan
from statistics import fmean, median

import torch

from stretto.evaluation.aesthetics import FRAMES_PER_SECOND
from stretto.evaluation.distance import frechet_distance
from stretto.evaluation.sound import Sound
from stretto.recognition.error_rates import error_rate

LEAST_DISTANCE_SECONDS = 10  # on less, the distance tells more of the amount than of the voice


@dataclass(frozen=True)
class Heard:
    text: str
    heard: str
    speaker: str = ""


@dataclass(frozen=True)
class Evaluation:
    wer: float  # word and character error rates, as fractions; NaN if it was stopped before the first sentence
    cer: float
    step: int
    recogniser: str
    sentences: list[Heard]
    # Predictions, which are None if their model or the recordings are not at hand.
    naturalness: float | None = None  # from 1 to 5
    recordings_naturalness: float | None = None  # the same for the held-out recordings
    likeness: float | None = None  # to those recordings' speaker, from 0 to 1
    enjoyment: float | None = None  # from 1 to 10
    recordings_enjoyment: float | None = None
    distance: float | None = None  # from the recordings of the same sentences; 0 is best
    distance_seconds: float = 0.0  # of each speaker's recordings. Distances compare only on like amounts
    seconds: float = 0.0  # of speech
    times_real_time: float | None = field(default=None, compare=False)  # how fast it spoke the median sentence
    speakers: dict[str, "Evaluation"] = field(default_factory=dict)  # each one's own, if the voice has names
    stopped: bool = False  # then the scores are of the sentences so far


@dataclass(frozen=True)
class Scored:
    """One sentence."""

    sentence: Heard
    words: tuple[str, str]  # expected and heard, as they are compared
    sound: Sound
    seconds: float
    times_real_time: float


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _error_rate(lines: Sequence[Scored], units: Callable[[str], list[str]]) -> float:
    return error_rate([line.words for line in lines], units) if any(line.words[0] for line in lines) else nan


def distances(lines: Sequence[Scored], least_seconds: float = 0) -> list[tuple[float, float]]:
    """Each speaker's distance, and the seconds of recordings that it was taken on."""
    frames: dict[str, list[tuple[torch.Tensor, torch.Tensor]]] = {}
    for line in lines:
        if line.sound.frames is not None and line.sound.recorded_frames is not None:
            frames.setdefault(line.sentence.speaker, []).append((line.sound.frames, line.sound.recorded_frames))
    joined = [[torch.cat(side) for side in zip(*pairs, strict=True)] for pairs in frames.values()]
    found = [(frechet_distance(ours, theirs), len(theirs) / FRAMES_PER_SECOND) for ours, theirs in joined]
    return [(distance, seconds) for distance, seconds in found if seconds >= least_seconds]


@dataclass(frozen=True)
class Score:
    of: Callable[[Sequence[Scored]], float | None]
    counts: Callable[[Scored], bool]  # whether a sentence has a part in it
    higher_is_better: bool


def _averaged(name: str) -> Score:
    return Score(
        lambda lines: _mean(getattr(line.sound, name) for line in lines),
        lambda line: getattr(line.sound, name) is not None,
        True,
    )


SCORES = {
    "distance": Score(
        lambda lines: _mean(each for each, _ in distances(lines)), lambda line: line.sound.frames is not None, False
    ),
    "enjoyment": _averaged("enjoyment"),
    "naturalness": _averaged("naturalness"),
    "likeness": _averaged("likeness"),
    "wer": Score(lambda lines: _error_rate(lines, str.split), lambda line: bool(line.words[0]), False),
}


def evaluation_of(lines: Sequence[Scored], recorded: Sequence[Sound], step: int, recogniser: str) -> Evaluation:
    found = distances(lines, LEAST_DISTANCE_SECONDS)
    return Evaluation(
        _error_rate(lines, str.split),
        _error_rate(lines, list),
        step,
        recogniser,
        [line.sentence for line in lines],
        naturalness=SCORES["naturalness"].of(lines),
        recordings_naturalness=_mean(sound.naturalness for sound in recorded),
        likeness=SCORES["likeness"].of(lines),
        enjoyment=SCORES["enjoyment"].of(lines),
        recordings_enjoyment=_mean(sound.enjoyment for sound in recorded),
        distance=_mean(distance for distance, _ in found),
        distance_seconds=_mean(seconds for _, seconds in found) or 0.0,
        seconds=sum(line.seconds for line in lines),
        times_real_time=median(line.times_real_time for line in lines) if lines else None,
    )
