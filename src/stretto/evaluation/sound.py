"""How speech sounds beside a speaker's recordings. Both scores are models' predictions."""

from collections.abc import Collection, Mapping, Sequence
from statistics import fmean

from torch import Tensor

from stretto.audio.waveform import Samples
from stretto.errors import InputError
from stretto.evaluation.likeness import VoiceEncoder, centre
from stretto.evaluation.naturalness import Naturalness
from stretto.events import Log, counting

log = Log(__name__)

_CLIPS_FOR_THE_SPEAKER = 10


class SoundScores:
    """Speech is compared with the recordings of its own speaker, whose name is "" in a voice with no names."""

    def __init__(self, sample_rate: int) -> None:
        self._rate, self._encoder = sample_rate, VoiceEncoder()
        try:
            self._predictor: Naturalness | None = Naturalness()
        except InputError as error:  # word errors must not be lost for want of another model
            self._predictor = None
            log.warning("Naturalness is not scored. %s", error)
        self._centres: dict[str, Tensor] = {}
        self._recorded, self._naturalness, self._likeness = (list[tuple[str, float]]() for _ in range(3))

    def compare_with(self, recordings: Mapping[str, Sequence[Samples]]) -> None:
        for speaker, clips in recordings.items():
            if first := clips[:_CLIPS_FOR_THE_SPEAKER]:
                self._centres[speaker] = centre(self._encoder.embed(clip, self._rate) for clip in first)
            for clip in counting("scoring recording", clips, len(clips)):
                if self._predictor is not None:
                    self._recorded.append((speaker, self._predictor.score(clip, self._rate)))

    def add(self, samples: Samples, speaker: str) -> None:
        if self._predictor is not None:
            self._naturalness.append((speaker, self._predictor.score(samples, self._rate)))
        if speaker in self._centres:
            self._likeness.append((speaker, float(self._encoder.embed(samples, self._rate) @ self._centres[speaker])))

    def means(self, speakers: Collection[str]) -> tuple[float | None, float | None, float | None]:
        """The speech's naturalness, that of the recordings, and the speech's likeness to them."""

        def mean(scores: Sequence[tuple[str, float]]) -> float | None:
            chosen = [score for speaker, score in scores if speaker in speakers]
            return fmean(chosen) if chosen else None

        return mean(self._naturalness), mean(self._recorded), mean(self._likeness)
