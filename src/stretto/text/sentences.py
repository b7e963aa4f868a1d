"""Where sentences end."""

from collections.abc import Iterator
from itertools import accumulate, pairwise

import regex
import sentencex

from stretto.errors import InputError
from stretto.text import english, german
from stretto.text.languages import language_of
from stretto.text.lexicon import lexicon_of
from stretto.text.settings import TextSettings

# About two hours of speech, all of which is held in memory.
MAX_TEXT_CHARACTERS = 100_000
_CONTEXT = 80  # characters before a full stop that bear on it
# The splitter's time grows faster than the text, so it is given this much at once.
_CHARACTERS_PER_CALL = 2000
_CORRECTED = {"en": english, "de": german}
# Other scripts' full stops are never an abbreviation's. A quotation that they end may be inside a sentence.
_SURE_END = regex.compile(r"(?V1)[\p{Sentence_Terminal}--[.?!\u2024．]]++(?![\p{Pe}\p{Pf}\p{Sentence_Terminal}\"]) ?")
_MAY_END = regex.compile(r"[\p{Sentence_Terminal};…].")
# These end no sentence. The second is for languages without rules of their own: an initial, or a common title.
_INSIDE = regex.compile(r"\w\.(?=[\w,–-])|[」』](?=[とっ])")
_ABBREVIATION = regex.compile(
    r"(?<![\w.'°])(?:\p{Lu}|(?i:dra?|prof|sra?|srta|sig|dott|mme|mlle|dhr|mevr|mr|ing|sv|ул))\. "
    r"|\b(?i:kl|nr|ca|godz|tel|str|art|núm|pág|ok|ок|стр)\. (?=[0-9])"
    r"|\b[0-9]{1,4}\. (?=[0-9]{1,2}\.(?![0-9]))|\b[0-9]{1,2}\. [0-9]{1,2}\. (?=[12][0-9]{3}\b)"  # inside a date
)
_BEFORE_SMALL_LETTER = regex.compile(r"(?:\w\.|[?!][\"”’»“]) (?=\p{Ll})")
# A unit's symbol is no abbreviation, so its full stop is an end even before a number.
_AFTER_A_UNIT = regex.compile(r"[0-9] ?(?:%|°[CF]?|k?Wh?|V|\w{1,3}/\w{1,2})\. (?=[-\p{Sc}0-9])")


def check_length(text: str) -> None:
    if len(text) > MAX_TEXT_CHARACTERS:
        raise InputError(
            f"The text has {len(text):,} characters, and the limit for one piece of speech is {MAX_TEXT_CHARACTERS:,}."
            " Save it as a file, and speak that with --file."
        )


def _library_ends(text: str, language: str) -> Iterator[int]:
    start = 0
    while start < len(text):
        window = text[start : start + _CHARACTERS_PER_CALL]
        starts = [found["start_index"] for found in sentencex.get_sentence_boundaries(language, window)]
        starts = [start + index for index in starts if index > 0]
        yield from starts
        if start + len(window) == len(text):
            return
        start = starts[-1] if starts and starts[-1] > start + len(window) // 2 else start + len(window)


def cut_at_sentence_ends(text: str, settings: TextSettings) -> list[str]:
    """`text` has single spaces alone. The pieces keep theirs, so they join to it."""
    if not _MAY_END.search(text):
        return [text]
    language = language_of(settings) or "en"
    ends = {end + text.startswith(" ", end) for end in _library_ends(text, language)}
    ends |= {match.end() for sure in (_SURE_END, _AFTER_A_UNIT) for match in sure.finditer(text)}
    if rules := _CORRECTED.get(language):
        ends |= {match.end() for match in rules.AN_END.finditer(text)}
    vetoes = [
        _INSIDE,
        rules.NOT_AN_END if rules else _ABBREVIATION,
        *([] if text.islower() else [_BEFORE_SMALL_LETTER]),
    ]
    ends -= {match.end() for veto in vetoes for match in veto.finditer(text)}
    abbreviations = lexicon_of(settings.lexicon).abbreviations
    ends = {end for end in ends if not text.endswith(abbreviations, 0, end - 1)}
    return [text[start:end] for start, end in pairwise(sorted({0, *ends, len(text)}))]


def ends_before(text: str, following: str, settings: TextSettings) -> bool:
    """Whether a sentence ends with `text`, which has single spaces alone, if this word follows."""
    tail = text[-_CONTEXT:]
    if tail.islower() and not text.islower():  # a writer who uses capitals starts each sentence with one
        tail = f"X {tail}"
    pieces = cut_at_sentence_ends(tail + " ".join(following.split()), settings)
    return len(tail) in accumulate(map(len, pieces[:-1]))
