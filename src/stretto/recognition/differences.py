"""Whether what a recogniser heard is a given text.

A word that is misheard leaves about as many letters as it had. One that was skipped or added does not.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from rapidfuzz.distance import Indel, Levenshtein

from stretto.display import excerpt
from stretto.recognition.words import Word, as_written

SAME, DOUBTFUL, DIFFERENT = range(3)
# For DOUBTFUL and for DIFFERENT: the letters that are lacking on one side in one place, the letters that are wrong in
# one place, and the share of all letters that are wrong.
_LACKING = (4, 12)
_WRONG = (7, 20)
_SHARE = (0.18, 0.4)
_FEWEST_LETTERS = 12
# One number can be said in many ways.
_LETTERS_IN_A_NUMBER = 40


class Passage(NamedTuple):
    text: str  # that the words' places refer to
    words: Sequence[Word]

    def letters(self) -> str:
        return "".join(word.key for word in self.words)

    def written(self) -> str:
        return as_written(self.text[self.words[0].start : self.words[-1].end]) if self.words else ""

    def part(self, start: int, end: int) -> "Passage":
        return Passage(self.text, self.words[start:end])


class Difference(NamedTuple):
    level: int
    reason: str


def differing_places(expected: Passage, heard: Passage) -> Iterator[tuple[Passage, Passage]]:
    steps = Indel.opcodes([word.key for word in expected.words], [word.key for word in heard.words])
    for same, group in groupby(steps, lambda step: step.tag == "equal"):
        if not same:
            run = list(group)
            yield expected.part(run[0].src_start, run[-1].src_end), heard.part(run[0].dest_start, run[-1].dest_end)


def _level(amount: float, limits: tuple[float, float]) -> int:
    return sum(amount >= limit for limit in limits)


def describe(expected: Passage, heard: Passage) -> str:
    wanted, found = excerpt(expected.written(), 60), excerpt(heard.written(), 60)
    if not heard.words:
        return f"{wanted} was not heard"
    return f"{found} was heard for {wanted}" if expected.words else f"{found} was heard, and is not in the text"


def compare(expected: Passage, heard: Passage) -> Difference:
    """With the worst place as the reason."""
    worst, reason, total = (SAME, 0), "", 0
    for ours, theirs in differing_places(expected, heard):
        wanted, found = ours.letters(), theirs.letters()
        wrong, lacking = Levenshtein.distance(wanted, found), abs(len(wanted) - len(found))
        level = max(_level(lacking, _LACKING), _level(wrong, _WRONG), DOUBTFUL if not (wanted and found) else SAME)
        numbers = sum(word.is_number for word in (*ours.words, *theirs.words))
        if wanted and found and wrong <= numbers * _LETTERS_IN_A_NUMBER:
            level = min(level, DOUBTFUL)
        else:
            total += wrong
        if (level, wrong) > worst:
            worst, reason = (level, wrong), describe(ours, theirs)
    total = min(total, Levenshtein.distance(expected.letters(), heard.letters()))
    overall = _level(total / max(len(expected.letters()), len(heard.letters()), _FEWEST_LETTERS), _SHARE)
    return Difference(overall, describe(expected, heard)) if overall > worst[0] else Difference(worst[0], reason)
