"""From one recording's phrases to its clips, with their doubts and what is left out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from stretto.display import excerpt
from stretto.recognition.differences import Passage, compare
from stretto.recognition.words import SENTENCE, as_written
from stretto.splitting.cutting import LONGEST_CLIP, LONGEST_PHRASE, SHORTEST_CLIP, Cut, Unit, choose_cuts
from stretto.splitting.hearing import Phrase, heard_in
from stretto.splitting.matching import Match

NO_WORDS = "no words were heard in it"
NO_PAUSE = f"it has no pause for over {LONGEST_CLIP:.0f} s"
NOT_IN_TEXT = "it is not in the text, or differs from it"
# Letters a second, for a phrase of some length. Outside these, Whisper has invented words or passed over some.
_POSSIBLE_PACE, _USUAL_PACE = (3.0, 45.0), (7.0, 28.0)
_SECONDS_OF_GRACE = 0.6
_UNSURE_WORD = 0.3


@dataclass(frozen=True)
class SplitClip:
    id: str
    text: str
    recording: Path
    start: float  # seconds
    end: float


@dataclass(frozen=True)
class LeftOutSound:
    recording: Path
    start: float
    end: float
    heard: str
    reason: str


def _pace_is_within(limits: tuple[float, float], letters: int, seconds: float) -> bool:
    return limits[0] * (seconds - _SECONDS_OF_GRACE) <= letters <= limits[1] * (seconds + _SECONDS_OF_GRACE)


class Plan:
    """Without a `text`, the transcripts are what was heard."""

    def __init__(
        self,
        phrases: Sequence[Phrase],
        heard: Sequence[Passage],
        text: Passage | None,
        matches: Sequence[Match | None],
        length: float,
    ) -> None:
        self._phrases, self._heard, self._text, self.matches = phrases, heard, text, matches
        self._faults = [self._fault(at) for at in range(len(phrases))]
        self.cuts = choose_cuts([self._unit(at) for at in range(len(phrases))], length)

    def _fault(self, at: int) -> str:
        phrase, match = self._phrases[at], self.matches[at]
        if not phrase.text or not _pace_is_within(
            _POSSIBLE_PACE, len(self._heard[at].letters()), phrase.end - phrase.start
        ):
            return NO_WORDS
        if phrase.end - phrase.start > LONGEST_PHRASE:
            return NO_PAUSE
        if self._text and not match:
            return NOT_IN_TEXT
        return "it is read again" if match and match.retaken else ""

    def _unit(self, at: int) -> Unit:
        phrase, match, before = self._phrases[at], self.matches[at], self.matches[at - 1]
        if self._text and match:
            follows, mark = bool(before and before.end == match.start), self._text.words[match.end - 1].break_after
        else:  # a word is added, since the last of any text counts as the end of a sentence
            words = heard_in([phrase, Phrase(0, 0, " a")], "").words
            follows, mark = not self._text, words[-2].break_after if len(words) > 1 else SENTENCE
        unsure = phrase.unsure_start or bool(match and match.unsure_start)
        return Unit(phrase.start, phrase.end, not self._faults[at], follows, mark, unsure)

    def words(self, cut: Cut) -> range:
        """Of the text."""
        first, last = self.matches[cut.first], self.matches[cut.last - 1]
        return range(first.start, last.end) if first and last else range(0)

    def transcript(self, cut: Cut) -> str:
        if self._text:
            return self._text.part(self.words(cut).start, self.words(cut).stop).written()
        return as_written("".join(phrase.text for phrase in self._phrases[cut.first : cut.last]).replace("|", " "))

    def doubts(self, cut: Cut, language: str) -> Iterator[str]:
        phrases, words = self._phrases[cut.first : cut.last], self.words(cut)
        heard = heard_in(phrases, language)
        if self._text:
            if (difference := compare(self._text.part(words.start, words.stop), heard)).level:
                yield difference.reason
        else:
            chances = zip((chance for phrase in phrases for chance in phrase.chances), heard.words, strict=False)
            if unsure := [Passage(heard.text, [word]).written() for chance, word in chances if chance < _UNSURE_WORD]:
                yield f"the recogniser is unsure of {', '.join(map(excerpt, unsure))}"
        for phrase, passage in zip(phrases, self._heard[cut.first : cut.last], strict=True):
            if not _pace_is_within(_USUAL_PACE, len(passage.letters()), seconds := phrase.end - phrase.start):
                yield f"{excerpt(passage.written())} takes {seconds:.1f} s, so it may hold other words or sounds"
        if cut.unsure:
            yield "it is cut in a slight pause, so check its first and last words"

    def left_out(self, recording: Path) -> Iterator[LeftOutSound]:
        reasons = [fault or f"it makes no clip of {SHORTEST_CLIP:.0f} s or more" for fault in self._faults]
        for cut in self.cuts:
            reasons[cut.first : cut.last] = [""] * (cut.last - cut.first)
        for reason, run in groupby(range(len(reasons)), reasons.__getitem__):
            phrases = [self._phrases[at] for at in run]
            if reason:
                heard = "" if reason == NO_WORDS else as_written("".join(phrase.text for phrase in phrases))
                yield LeftOutSound(recording, phrases[0].start, phrases[-1].end, heard, reason)
