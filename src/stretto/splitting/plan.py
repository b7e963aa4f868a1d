"""From one recording's phrases to its clips, with their doubts and what is left out."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from stretto.display import excerpt
from stretto.recognition.differences import Passage, compare
from stretto.recognition.words import SENTENCE, as_written
from stretto.splitting.cutting import LONGEST_CLIP, LONGEST_PHRASE, SHORTEST_CLIP, Cut, Unit, choose_cuts
from stretto.splitting.hearing import Phrase, heard_in
from stretto.splitting.matching import Match
from stretto.splitting.recording import LongRecording
from stretto.splitting.report import LeftOutSound
from stretto.splitting.script import Script

NO_WORDS = "no words were heard in it"
NO_PAUSE = f"it has no pause for over {LONGEST_CLIP:.0f} s"
NOT_IN_TEXT = "it is not in the text, or differs from it"
# Letters a second, for a phrase of some length. Outside these, Whisper has invented words or passed over some.
_POSSIBLE_PACE, _USUAL_PACE = (3.0, 45.0), (7.0, 28.0)
_SECONDS_OF_GRACE = 0.6
_UNSURE_WORD = 0.3


def _pace_is_within(limits: tuple[float, float], heard: Passage, phrase: Phrase) -> bool:
    letters, seconds = len(heard.letters()), phrase.end - phrase.start
    return limits[0] * (seconds - _SECONDS_OF_GRACE) <= letters <= limits[1] * (seconds + _SECONDS_OF_GRACE)


class Plan:
    """Without a `script`, the transcripts are what was heard. `cursor` is the word of it at which reading goes on."""

    def __init__(
        self, recording: LongRecording, phrases: Sequence[Phrase], language: str, script: Script | None, cursor: int
    ) -> None:
        self._recording, self._phrases, self._language = recording, phrases, language
        self._heard, self._text = [heard_in([each], language) for each in phrases], script.passage if script else None
        self.matches: list[Match | None] = (
            script.matcher.match(self._heard, cursor) if script else [None] * len(phrases)
        )
        self.cursor: int = next((match.end for match in reversed(self.matches) if match), cursor)
        self._faults = [self._fault(at) for at in range(len(phrases))]
        self.cuts = choose_cuts([self._unit(at) for at in range(len(phrases))], recording.seconds)

    def _fault(self, at: int) -> str:
        phrase, match = self._phrases[at], self.matches[at]
        if not phrase.text or not _pace_is_within(_POSSIBLE_PACE, self._heard[at], phrase):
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

    def doubts(self, cut: Cut) -> Iterator[str]:
        phrases, words = self._phrases[cut.first : cut.last], self.words(cut)
        heard = heard_in(phrases, self._language)
        if self._text:
            if (difference := compare(self._text.part(words.start, words.stop), heard)).level:
                yield difference.reason
        else:
            chances = zip((chance for phrase in phrases for chance in phrase.chances), heard.words, strict=False)
            if unsure := [Passage(heard.text, [word]).written() for chance, word in chances if chance < _UNSURE_WORD]:
                yield f"the recogniser is unsure of {', '.join(map(excerpt, unsure))}"
        for phrase, passage in zip(phrases, self._heard[cut.first : cut.last], strict=True):
            if not _pace_is_within(_USUAL_PACE, passage, phrase):
                seconds = phrase.end - phrase.start
                yield f"{excerpt(passage.written())} takes {seconds:.1f} s, so it may hold other words or sounds"
        if cut.unsure:
            yield "it is cut in a slight pause, so check its first and last words"
        if any(cut.start <= seconds <= cut.end for seconds in self._recording.damaged):
            yield "the recording is damaged here"

    def left_out(self) -> Iterator[LeftOutSound]:
        reasons = [fault or f"it makes no clip of {SHORTEST_CLIP:.0f} s or more" for fault in self._faults]
        for cut in self.cuts:
            reasons[cut.first : cut.last] = [""] * (cut.last - cut.first)
        for reason, run in groupby(range(len(reasons)), reasons.__getitem__):
            phrases = [self._phrases[at] for at in run]
            if reason:
                heard = "" if reason == NO_WORDS else as_written("".join(phrase.text for phrase in phrases))
                yield LeftOutSound(self._recording.path, phrases[0].start, phrases[-1].end, heard, reason)
