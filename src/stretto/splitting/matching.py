"""Finding each phrase in the text.

A phrase is tried where the last one ended, and at the few places that an index of short runs of letters suggests. Its
cost so depends on its own length alone, and the reader may skip, repeat or reorder any amount.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from rapidfuzz.distance import Levenshtein

from stretto.recognition.differences import DIFFERENT, SAME, Passage, compare
from stretto.recognition.words import SENTENCE

_RUN_LETTERS = 6
_PLACES_TRIED = 3
_SLACK_LETTERS = 24
_LONGEST_PHRASE = 1000  # letters
# Unrelated texts differ in about three letters of four. A fit is evidence while under half are wrong.
_COST_OF_A_WRONG_LETTER = 2.0
_DEAREST_JUMP = 14.0
_PHRASES_IN_A_RETAKE = 12
_WORDS_IN_DISPUTE = 2


@dataclass
class Match:
    start: int  # words of the text
    end: int
    unsure_start: bool = False
    retaken: bool = False


def _jump_cost(letters: int) -> float:
    return min(2 * math.log2(1 + abs(letters) / 10) + (2 if letters < 0 else 0), _DEAREST_JUMP)


class Matcher:
    def __init__(self, text: Passage) -> None:
        self._text, self._letters = text, text.letters()
        self._edges = [0, *accumulate(len(word.key) for word in text.words)]  # each word's first letter
        self._breaks = [SENTENCE, *(word.break_after for word in text.words)]  # before each word
        self._index: dict[str, list[int]] = defaultdict(list)
        for edge in self._edges:
            self._index[self._letters[edge : edge + _RUN_LETTERS]].append(edge)

    def _wrong(self, heard: str, start: int, end: int) -> int:
        return Levenshtein.distance(heard, self._letters[self._edges[start] : self._edges[end]])

    def _cost(self, heard: str, start: int, end: int) -> float:
        """Where letters cannot decide, a like length and the punctuation do."""
        excess = abs(self._edges[end] - self._edges[start] - len(heard))
        return self._wrong(heard, start, end) + 0.2 * excess - 0.7 * (self._breaks[start] + self._breaks[end])

    def _near(self, letter: int, reach: int) -> range:
        last = len(self._edges) - 1
        return range(
            min(bisect_left(self._edges, letter - reach), last), min(bisect_left(self._edges, letter + reach), last) + 1
        )

    def _fit(self, heard: str, letter: int) -> Match | None:
        """The words that best spell `heard`, from about this letter on."""
        reach = _SLACK_LETTERS + len(heard) // 8
        starts, ends = self._near(letter, reach), self._near(letter + len(heard), reach)
        start = min(starts, key=lambda at: abs(self._edges[at] - letter))
        for _ in range(2):
            if not (later := [at for at in ends if at > start]):
                return None
            end = min(later, key=lambda at: self._cost(heard, start, at))
            start = min((at for at in starts if at < end), key=lambda at: self._cost(heard, at, end))
        return Match(start, end)

    def _suggested(self, heard: str, cursor: int) -> list[int]:
        """A run that is common counts only where it is nearest."""
        votes, letters = Counter[int](), dict[int, int]()
        for at in range(len(heard) - _RUN_LETTERS + 1):
            places = self._index.get(heard[at : at + _RUN_LETTERS], [])
            nearest = bisect_left(places, cursor)
            for place in places[max(nearest - 2, 0) : nearest + 4]:
                votes[region := (place - at) // _SLACK_LETTERS] += 1
                letters.setdefault(region, place - at)
        ranked = sorted(votes, key=lambda region: _jump_cost(letters[region] - cursor) / 10 - votes[region])
        return [letters[region] for region in ranked[:_PLACES_TRIED]]

    def _best(self, heard: str, expected: int, others: Iterable[int]) -> Match | None:
        best, most = None, 0.0
        for letter in (expected, *others) if 0 < len(heard) <= _LONGEST_PHRASE else ():
            if match := self._fit(heard, letter):
                start, end = self._edges[match.start], self._edges[match.end]
                jump = min(start - expected, end - len(heard) - expected, key=abs)
                evidence = len(heard) - _COST_OF_A_WRONG_LETTER * self._wrong(heard, match.start, match.end)
                if (evidence := evidence - _jump_cost(jump)) > most:
                    best, most = match, evidence
        return best

    def _fill_gaps(self, heard: Sequence[str], matches: list[Match | None]) -> None:
        """A phrase that was too short or too badly heard to be found alone is placed by its neighbours."""
        for at in reversed(range(len(heard) - 1)):
            if heard[at] and not matches[at] and (after := matches[at + 1]):
                matches[at] = self._best(heard[at], self._edges[after.start] - len(heard[at]), ())
                if not matches[at] and at and (before := matches[at - 1]):
                    room = self._edges[after.start] - self._edges[before.end]
                    if 0 < room <= 2 * len(heard[at]) + _SLACK_LETTERS:
                        matches[at] = Match(before.end, after.start)

    def _settle(self, first: Match, second: Match, heard: Sequence[str]) -> None:
        """Neighbours that both claim a word or two, or that both leave them, share them out."""
        low, high = sorted((first.end, second.start))
        if not 0 < high - low <= _WORDS_IN_DISPUTE or not (
            cuts := range(max(low, first.start + 1), min(high + 1, second.end))
        ):
            return

        def cost(end: int, start: int) -> float:
            return self._cost(heard[0], first.start, end) + self._cost(heard[1], start, second.end)

        if first.end > second.start and not self._wrong(heard[0], first.start, first.end) + self._wrong(
            heard[1], second.start, second.end
        ):
            return  # the reader went back, and said them twice
        cut = min(cuts, key=lambda at: cost(at, at))
        is_unread = first.end < second.start and self._breaks[low] == self._breaks[high] == SENTENCE
        if not is_unread and cost(cut, cut) - cost(first.end, second.start) < 8:
            first.end = second.start = cut
            second.unsure_start = not self._breaks[cut]

    def match(self, phrases: Sequence[Passage], cursor: int = 0) -> list[Match | None]:
        """For one recording's phrases, in order. `cursor` is the word at which it is expected to begin."""
        heard, matches = [phrase.letters() for phrase in phrases], list[Match | None]()
        for letters in heard:
            expected = self._edges[cursor]
            matches.append(match := self._best(letters, expected, self._suggested(letters, expected)))
            cursor = match.end if match else cursor
        self._fill_gaps(heard, matches)
        for at, (first, second) in enumerate(pairwise(matches)):
            if first and second:
                self._settle(first, second, heard[at : at + 2])

        found = [(at, match) for at, match in enumerate(matches) if match]
        for place, (at, match) in enumerate(found):
            level = compare(self._text.part(match.start, match.end), phrases[at]).level
            near = [other for _, other in found[max(place - 1, 0) : place + 2] if other is not match]
            in_order = any(match.start == other.end or match.end == other.start for other in near)
            # Alone, a near miss is as likely to be another sentence.
            if level == DIFFERENT or (level != SAME and not in_order):
                matches[at] = None
        found = [(at, match) for at, match in found if matches[at]]
        for place, (_, match) in enumerate(found):
            later = (other for _, other in found[place + 1 : place + _PHRASES_IN_A_RETAKE])
            shared = sum(max(min(match.end, other.end) - max(match.start, other.start), 0) for other in later)
            match.retaken = 2 * shared > match.end - match.start
        return matches
