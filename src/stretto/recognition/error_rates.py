"""Word and character error rates."""

import unicodedata
from collections.abc import Callable, Sequence

import regex
from rapidfuzz.distance import Levenshtein

from stretto.text.languages import lower
from stretto.text.normalise import normalise
from stretto.text.settings import TextSettings

# Chinese, Japanese and Thai have no spaces, so each of their characters counts as a word.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
_WORD = regex.compile(rf"(?V1){_UNSPACED}\p{{M}}*|[\w--{_UNSPACED}]+(?:'[\w--{_UNSPACED}]+)*")


def words_of(text: str, language: str) -> str:
    """What a listener could write down: lower case, numbers as words, and no punctuation but inner apostrophes."""
    # In lower case from the start, since a recogniser's capitals say nothing of initialisms.
    plain = normalise(lower(text, language) if language == "en" else text, TextSettings(language=language))
    return " ".join(_WORD.findall(unicodedata.normalize("NFC", plain)))


def error_rate(pairs: Sequence[tuple[str, str]], units: Callable[[str], list[str]]) -> float:
    """Edits over all (expected, heard) pairs, divided by the expected units."""
    edits = sum(Levenshtein.distance(units(expected), units(heard)) for expected, heard in pairs)
    return edits / sum(len(units(expected)) for expected, _ in pairs)
