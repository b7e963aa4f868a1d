"""A text's words: where each stands with its punctuation, and a key under which two spellings of it compare."""

import unicodedata
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import regex
from text_unidecode import unidecode

from stretto.recognition.error_rates import words_of

# In these scripts, each character counts as a word.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_LETTER = rf"[[\p{{L}}\p{{N}}]--{UNSPACED}]"
_BODY = regex.compile(
    rf"(?V1)[{UNSPACED}&&[\p{{L}}\p{{N}}]]\p{{M}}*|(?:{_LETTER}[\p{{M}}\p{{Cf}}]*+(?:[-‐'’.,:/](?={_LETTER}))?)++|&"
)
# In the marks between two words, where those of the second begin.
_NEXT_BEGINS = [regex.compile(pattern) for pattern in (r"\n", r"\s(?=[\p{Ps}«‹¿¡])", r"\s\S*$", r"[\p{Ps}“‘¿¡]|$")]
_SENTENCE_END = regex.compile(r"[\p{Sentence_Terminal}…]|\n\s*\n")
_PAUSE = regex.compile(r"[\p{Terminal_Punctuation}\p{Pd}()]")

NO_BREAK, CLAUSE, SENTENCE = range(3)


class Word(NamedTuple):
    start: int  # in the text, with the marks that belong to it
    end: int
    key: str
    is_number: bool
    break_after: int


@lru_cache(maxsize=1 << 16)
def _key(word: str, language: str) -> str:
    """In Latin letters, so that two scripts of one language agree, and so do Chinese characters that sound alike."""
    if regex.search(r"[\p{N}&]", word) and len(word) < 40:
        # After "in", a number that may be a year is read as one.
        word = words_of(f"in {word}", "en")[2:] if language == "en" else words_of(word, language) or word
    plain = unicodedata.normalize("NFKC", word).casefold()
    return regex.sub("[^a-z0-9]", "", unidecode(plain).lower()) or regex.sub(r"\W", "", plain) or plain


def find_words(text: str, language: str) -> list[Word]:
    bodies = [match.span() for match in _BODY.finditer(text)]
    edges, breaks = [0], []
    for (_, end), (start, _) in pairwise(bodies):
        between = text[end:start]
        edges.append(end + next(found for rule in _NEXT_BEGINS if (found := rule.search(between))).start())
        breaks.append(SENTENCE if _SENTENCE_END.search(between) else CLAUSE if _PAUSE.search(between) else NO_BREAK)
    words = []
    for (first, last), (start, end), after in zip(
        bodies, pairwise([*edges, len(text)]), [*breaks, SENTENCE], strict=False
    ):
        is_number = any(map(str.isnumeric, text[first:last]))
        spoken = text[start:end].strip() if is_number else text[first:last]  # with its "$" or "%"
        words.append(Word(start, end, _key(spoken, language), is_number, after))
    return words


def as_written(text: str) -> str:
    """On one line."""
    return " ".join(regex.sub(rf"(?<={UNSPACED}|[、。，])\s*\n\s*(?={UNSPACED})", "", text).split())
