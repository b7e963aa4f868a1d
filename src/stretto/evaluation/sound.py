"""How speech sounds beside a speaker's recordings. Both scores are models' predictions."""

from collections.abc import Callable, Collection, Mapping, Sequence
from statistics import fmean
from typing import TypeVar

from stretto.audio.waveform import Samples
from stretto.errors import InputError
from stretto.evaluation.likeness import VoiceEncoder, centre
from stretto.evaluation.naturalness import Naturalness
from stretto.events import Log

log = Log(__name__)

Scorer = TypeVar("Scorer")
_CLIPS_FOR_THE_SPEAKER = 10


def _load(kind: Callable[[], Scorer], score: str) -> Scorer | None:
    """Word errors can be counted offline, and must not be lost for want of another model."""
    try:
        return kind()
    except InputError as error:
        log.warning("%s is not scored. %s", score, error)
        return None


class SoundScores:
    """Speech is compared with the recordings of its own speaker, whose name is "" in a voice with no names."""

    def __init__(self, recordings: Mapping[str, Sequence[Samples]], sample_rate: int) -> None:
        self._rate = sample_rate
        self._predictor = predictor = _load(Naturalness, "Naturalness")
        self._encoder = encoder = _load(VoiceEncoder, "Likeness") if recordings else None
        self._centres = {
            speaker: centre(encoder.embed(each, sample_rate) for each in clips[:_CLIPS_FOR_THE_SPEAKER])
            for speaker, clips in recordings.items()
            if encoder is not None
        }
        self._recorded = [
            (speaker, predictor.score(each, sample_rate))
            for speaker, clips in recordings.items()
            for each in clips
            if predictor is not None
        ]
        self._naturalness: list[tuple[str, float]] = []
        self._likeness: list[tuple[str, float]] = []

    def add(self, samples: Samples, speaker: str) -> None:
        if self._predictor is not None:
            self._naturalness.append((speaker, self._predictor.score(samples, self._rate)))
        if self._encoder is not None and speaker in self._centres:
            self._likeness.append((speaker, float(self._encoder.embed(samples, self._rate) @ self._centres[speaker])))

    def means(self, speakers: Collection[str]) -> tuple[float | None, float | None, float | None]:
        """The speech's naturalness, that of the recordings, and the speech's likeness to them."""

        def mean(scores: Sequence[tuple[str, float]]) -> float | None:
            chosen = [score for speaker, score in scores if speaker in speakers]
            return fmean(chosen) if chosen else None

        return mean(self._naturalness), mean(self._recorded), mean(self._likeness)
