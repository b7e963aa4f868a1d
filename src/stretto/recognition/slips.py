"""Words that were read wrongly, as "ever" for "never", told from those that a recogniser only spells its own way."""

from collections.abc import Iterator, Sequence

import regex
from rapidfuzz.distance import Levenshtein

from stretto.errors import InputError
from stretto.events import Log
from stretto.recognition.differences import Passage, describe, differing_places
from stretto.recognition.words import SENTENCE
from stretto.text.espeak import ask_espeak
from stretto.text.languages import voice_for

log = Log(__name__)

_WRONG_IN_A_NAME = 0.4  # of its letters
_NOUNS_HAVE_CAPITALS = ("de", "lb")


def _is_a_name(whole: Passage, part: Passage) -> bool:
    at = whole.words.index(part.words[0])
    return at > 0 and whole.words[at - 1].break_after != SENTENCE and part.written().istitle()


def _suspects(expected: Passage, heard: Passage, language: str) -> Iterator[tuple[Passage, Passage]]:
    for ours, theirs in differing_places(expected, heard):
        wrong = Levenshtein.normalized_distance(ours.letters(), theirs.letters())
        is_name = ours.words and language not in _NOUNS_HAVE_CAPITALS and _is_a_name(expected, ours)
        if wrong > (_WRONG_IN_A_NAME if is_name and len(ours.letters()) > 4 else 0):
            yield ours, theirs


def _sounds(texts: list[str], language: str) -> dict[str, str]:
    """Without stress, length and doubled sounds. Empty if espeak-ng cannot tell."""
    if not (voice := voice_for(language)) or not texts:
        return {}
    try:
        answers = ask_espeak([regex.sub(r"[^\w' ]+", " ", text).lower() for text in texts], voice, ["--ipa"])
    except InputError:
        log.info("Without espeak-ng, a word that was heard in another spelling also makes its clip doubtful.")
        return {}
    plain = (regex.sub(r"[\sˈˌː]", "", each).translate(str.maketrans("ɐᵻɾʌ", "əɪtə")) for each in answers)
    return dict(zip(texts, (regex.sub(r"(.)\1", r"\1", each) for each in plain), strict=True))


def slips(pairs: Sequence[tuple[Passage, Passage]], language: str) -> list[list[str]]:
    """For each text and what was heard for it, the places that do not sound the same."""
    suspects = [list(_suspects(*pair, language)) for pair in pairs]
    sounds = _sounds(sorted({each.written() for own in suspects for place in own for each in place} - {""}), language)

    def sound_alike(ours: Passage, theirs: Passage) -> bool:
        return bool(sound := sounds.get(ours.written())) and sound == sounds.get(theirs.written())

    return [[describe(*place) for place in own if not sound_alike(*place)] for own in suspects]
