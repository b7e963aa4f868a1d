"""How speech sounds beside a speaker's recordings. Both scores are models' predictions."""

import logging
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import TypeVar

from stretto.audio.waveform import Samples
from stretto.errors import InputError
from stretto.evaluation.likeness import VoiceEncoder, centre
from stretto.evaluation.naturalness import Naturalness

log = logging.getLogger(__name__)

Scorer = TypeVar("Scorer")
_CLIPS_FOR_THE_SPEAKER = 10


def _load(kind: Callable[[], Scorer], score: str) -> Scorer | None:
    """Word errors can be counted offline, and must not be lost for want of another model."""
    try:
        return kind()
    except InputError as error:
        log.warning("%s is not scored. %s", score, error)
        return None


def _mean(scores: Sequence[float]) -> float | None:
    return fmean(scores) if scores else None


class SoundScores:
    def __init__(self, recordings: Sequence[Samples], sample_rate: int) -> None:
        self._recordings, self._rate = recordings, sample_rate
        self._predictor = _load(Naturalness, "Naturalness")
        self._encoder = encoder = _load(VoiceEncoder, "Likeness") if recordings else None
        if encoder is not None:
            self._speaker = centre(encoder.embed(each, sample_rate) for each in recordings[:_CLIPS_FOR_THE_SPEAKER])
        self._naturalness: list[float] = []
        self._likeness: list[float] = []

    def add(self, samples: Samples) -> None:
        if self._predictor is not None:
            self._naturalness.append(self._predictor.score(samples, self._rate))
        if self._encoder is not None:
            self._likeness.append(float(self._encoder.embed(samples, self._rate) @ self._speaker))

    def means(self) -> tuple[float | None, float | None, float | None]:
        """The speech's naturalness, that of the recordings, and the speech's likeness to them."""
        recorded = [self._predictor.score(each, self._rate) for each in self._recordings] if self._predictor else []
        return _mean(self._naturalness), _mean(recorded), _mean(self._likeness)
