"""One spelling for text that sounds the same. A voice on characters reads it, and espeak-ng makes phonemes of it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import regex

from stretto.text import v1
from stretto.text.cleaners import CLEANERS, V1_CLEANERS
from stretto.text.english import expand_english
from stretto.text.german import expand_german
from stretto.text.languages import is_mostly_latin, language_of, lower
from stretto.text.lexicon import Lexicon, lexicon_of
from stretto.text.numbers import spell_numbers, tidy_numbers
from stretto.text.rules import INNER_DOT
from stretto.text.sentences import cut_at_sentence_ends
from stretto.text.settings import TextSettings

_PLAIN = str.maketrans(
    dict.fromkeys("‘’‚‛`´‹›′", "'")
    | dict.fromkeys("“”„‟«»″", '"')
    | dict.fromkeys("‐‑‒–−", "-")
    | dict.fromkeys("—―", " - ")
    | {"…": "...", INNER_DOT: ".", "\u0640": "", "℃": "°C", "℉": "°F", "％": "%", "٪": "%", "٫": ".", "٬": ","}
)
# Ligatures, wide and narrow letters, and the shapes that Arabic letters take in a word.
_VARIANT_LETTERS = re.compile("[\ufb00-\ufdff\ufe70-\ufefcＡ-Ｚａ-ｚ\uff66-\uff9f\U0001d400-\U0001d7ff]+")
# Joiners shape the letters of Persian and Indic scripts.
_INVISIBLE = regex.compile(r"(?V1)[[\p{C}\p{Variation_Selector}\ufffd]--[\s\u200c\u200d]]")
# espeak-ng would pass over these, or say their names.
_UNSPOKEN = regex.compile(r"(?V1)[*_~|^<>\\•†‡¶]|[[\p{So}\p{Sk}]--[°©№]]")
_HANGUL = re.compile("[가-힣]+")
_CAPITALS = r"(?:\p{Lu}[\p{Lu}'’]++|[AI](?= \p{Lu}{2}))"
_CAPITALS_IN_A_ROW = regex.compile(rf"(?<![\w.']){_CAPITALS}(?: {_CAPITALS}(?!\w)){{2,}}")
_CAPITALISED_SHARE = 0.9


def _respell_variants(text: str) -> str:
    if text.isascii() and "--" not in text and "`" not in text:
        return text
    text = _VARIANT_LETTERS.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text).translate(_PLAIN)
    return re.sub("--+", " - ", re.sub(r"(?![0-9])\d", lambda match: str(int(match[0])), text))


def _without_shouting(sentence: str, language: str, lexicon: Lexicon) -> str:
    """Capitals mark an initialism only among small letters."""
    if sentence.isupper() and regex.search(r"\p{Lu}{2}\.? \p{Lu}|\p{Lu} \p{Lu}{2}", sentence):
        return _lower_but(lexicon, sentence, language)
    return _CAPITALS_IN_A_ROW.sub(lambda match: _lower_but(lexicon, match[0], language), sentence)


def _lower_but(lexicon: Lexicon, text: str, language: str) -> str:
    """The lexicon's words keep their case, by which they are matched."""
    return "".join(part if place % 2 else lower(part, language) for place, part in enumerate(lexicon.split(text)))


def _expand(sentence: str, settings: TextSettings) -> str:
    language = language_of(settings) or ("en" if is_mostly_latin(sentence) else "")
    if language == "de":
        return expand_german(sentence)
    if language == "en":
        region = (settings.language or settings.phonemes).lower()
        day_first = region.startswith("en-") and not region.startswith("en-us")
        return expand_english(sentence, day_first) if settings.expand_english else sentence
    if not settings.phonemes:
        return spell_numbers(sentence, language)
    # The sentence goes on, so this is an abbreviation's or an ordinal's full stop.
    if not sentence.islower():
        sentence = regex.sub(r"(?<=\b\p{L}{1,4}|\b[0-9]{1,4})\.(?= ?\p{L}| [0-9])", INNER_DOT, sentence)
    return tidy_numbers(sentence, language)


def _standard(sentence: str, settings: TextSettings) -> str:
    language = language_of(settings)
    text = _expand(" ".join(_respell_variants(sentence).split()), settings)
    if settings.phonemes:  # before an apostrophe, espeak-ng would say "dot"
        return re.sub(rf"{INNER_DOT}(?=(?:\w{INNER_DOT}){{0,8}}\w['-])", "-", text)
    return lower(text.replace(INNER_DOT, " ").replace("A- ", "A "), language)


def _clean(text: str, settings: TextSettings) -> str:
    lexicon = lexicon_of(settings.lexicon)
    if settings.reading == "v2" and "standard" in settings.cleaners:
        text = _without_shouting(text, language_of(settings), lexicon)
    text = lexicon.respell(text)
    for name in settings.cleaners:
        if name == "standard":
            text = v1.standard(text, settings) if settings.reading == "v1" else _standard(text, settings)
        else:
            text = (V1_CLEANERS if settings.reading == "v1" else CLEANERS)[name](text)
    return text


def _without(unwanted: regex.Pattern[str], text: str, filler: str, dropped: Counter[str]) -> str:
    if not (found := unwanted.findall(text)):
        return text
    dropped.update(found)
    return unwanted.sub(filler, text)


def normalise(text: str, settings: TextSettings, dropped: Counter[str] | None = None) -> str:
    """The characters that are left out are added to `dropped`."""
    dropped = Counter() if dropped is None else dropped
    if settings.reading == "coqui" and not settings.cleaners:
        return _clean(text.replace("\n", ""), settings)
    text = unicodedata.normalize("NFC", text)
    if settings.reading != "v2":
        cleaned = _clean(text, settings)
        dropped.update(c for c in text if not c.isascii() and unicodedata.category(c) == "Cf" and c not in cleaned)
        return " ".join(cleaned.split()) if settings.cleaners else cleaned
    if settings.cleaners or settings.phonemes:
        sentences = cut_at_sentence_ends(" ".join(_without(_INVISIBLE, text, "", dropped).split()), settings)
        text = "".join(_clean(each.rstrip(), settings) + each[len(each.rstrip()) :] for each in sentences)
        text = " ".join((_without(_UNSPOKEN, text, " ", dropped) if settings.phonemes else text).split())
    else:
        text = _clean(text, settings)
    # As jamo, some 70 symbols spell all 11,172 Korean syllables.
    return text if settings.phonemes else _HANGUL.sub(lambda match: unicodedata.normalize("NFD", match[0]), text)


def normalise_transcripts(texts: Sequence[str], settings: TextSettings, dropped: Counter[str]) -> list[str]:
    """In a corpus that is all in capitals, even a transcript of one word is no initialism."""
    shouts = sum(map(str.isupper, texts)) >= max(_CAPITALISED_SHARE * len(texts), 2)
    if shouts and settings.reading == "v2" and "standard" in settings.cleaners:
        language, lexicon = language_of(settings), lexicon_of(settings.lexicon)
        texts = [_lower_but(lexicon, text, language) for text in texts]
    return [normalise(text, settings, dropped) for text in texts]
