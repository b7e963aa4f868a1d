"""One spelling for text that sounds the same. A voice on characters reads it, and espeak-ng makes phonemes of it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import regex

from stretto.text import ipa
from stretto.text.cleaners import CLEANERS
from stretto.text.english import NUMBERED, expand_english
from stretto.text.german import expand_german
from stretto.text.heteronyms import mark_verbs
from stretto.text.languages import is_mostly_latin, language_of, lower, reads_words, region_of
from stretto.text.lexicon import Lexicon, lexicon_of
from stretto.text.noises import say_noises
from stretto.text.numbers import expand_numbers
from stretto.text.rules import INNER_DOT, LONG_ROMAN, join_minus, open_timestamps
from stretto.text.sentences import cut_at_sentence_ends
from stretto.text.settings import TextSettings

_PLAIN = str.maketrans(
    dict.fromkeys("‘’‚‛`´‹›′", "'")
    | dict.fromkeys("“”„‟«»″", '"')
    | dict.fromkeys("‐‑‒–−", "-")
    | dict.fromkeys("—―", " - ")
    | {
        "…": "...",
        INNER_DOT: ".",
        "\u0640": "",
        "℃": "°C",
        "℉": "°F",
        "％": "%",
        "٪": "%",
        "٫": ".",
        "٬": ",",
        "˚": "°",
    }
    | {"\u2126": "Ω"}
)
# Ligatures, wide and narrow letters, and the shapes that Arabic letters take in a word.
_VARIANT_LETTERS = re.compile("[\ufb00-\ufdff\ufe70-\ufefcＡ-Ｚａ-ｚ\uff66-\uff9f\U0001d400-\U0001d7ff]+")
# Joiners shape the letters of Persian and Indic scripts.
_INVISIBLE = regex.compile(r"(?V1)[[\p{C}\p{Variation_Selector}\u20e3\ufffd]--[\s\u200c\u200d]]")
# espeak-ng would pass over these, or say their names.
_UNSPOKEN = regex.compile(r"(?V1)[*_~|^<>\\•†‡¶]|[[\p{So}\p{Sk}]--[°©№]]")
_HANGUL = re.compile("[가-힣]+")
_CAPITALS = r"(?:\p{Lu}[\p{Lu}'’]++|[AI](?= \p{Lu}{2}))"
_CAPITALS_IN_A_ROW = regex.compile(rf"(?<![\w.']){_CAPITALS}(?: {_CAPITALS}(?!\w)){{2,}}")
_CAPITALISED_SHARE = 0.9
_NUMERAL = regex.compile(rf"(?<=\b(?i:{NUMBERED}|chapitre|kapitel|capítulo|capitolo|hoofdstuk) )({LONG_ROMAN})\b")


def _respell_variants(text: str) -> str:
    if text.isascii() and "--" not in text and "`" not in text:
        return text
    text = _VARIANT_LETTERS.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text).translate(_PLAIN)
    text = re.sub(r"º(?= ?[CF]\b)", "°", text)
    return re.sub("--+", " - ", re.sub(r"(?![0-9])\d", lambda match: str(int(match[0])), text))


def _without_shouting(sentence: str, language: str, lexicon: Lexicon) -> str:
    """Capitals mark an initialism only among small letters."""
    if sentence.isupper() and regex.search(r"\p{Lu}{2}\.? \p{Lu}|\p{Lu} \p{Lu}{2}", sentence):
        return _lower_but(lexicon, sentence, language)
    return _CAPITALS_IN_A_ROW.sub(lambda match: _lower_but(lexicon, match[0], language), sentence)


def _lower_but(lexicon: Lexicon, text: str, language: str) -> str:
    """The lexicon's words keep their case, by which they are matched, and so do Roman numerals."""

    def lowered(part: str) -> str:
        return "".join(each if at % 2 else lower(each, language) for at, each in enumerate(_NUMERAL.split(part)))

    return "".join(part if at % 2 else lowered(part) for at, part in enumerate(lexicon.split(text, language)))


def _unnamed_language(sentence: str, settings: TextSettings) -> str:
    """English for Latin letters. A voice that has no others leaves them out, so there they do not count."""
    only_latin = settings.symbols and not regex.search(r"(?V1)[\p{L}--\p{Latin}]", settings.symbols)
    return "en" if is_mostly_latin(sentence) or (only_latin and regex.search("[A-Za-z]", sentence)) else ""


def _expand(sentence: str, settings: TextSettings) -> str:
    language, phonemes = language_of(settings) or _unnamed_language(sentence, settings), bool(settings.phonemes)
    if language == "en" and not settings.expand_english:
        return sentence
    sentence = say_noises(join_minus(open_timestamps(sentence)), language, phonemes)
    if language == "de":
        return expand_german(sentence)
    if language == "en":
        sentence = expand_english(sentence, day_first=region_of(settings) != "US")
        return mark_verbs(sentence) if phonemes else sentence
    goes_on = phonemes and not sentence.islower()
    sentence = expand_numbers(sentence, language, region_of(settings), keep_digits=phonemes)
    # The sentence goes on, so this is an abbreviation's or an ordinal's full stop.
    return (
        regex.sub(r"(?<=\b\p{L}{1,4}|\b[0-9]{1,4})\.(?= ?\p{L}| [0-9])", INNER_DOT, sentence) if goes_on else sentence
    )


def _standard(sentence: str, settings: TextSettings) -> str:
    language = language_of(settings)
    text = _expand(" ".join(_respell_variants(sentence).split()), settings)
    text = re.sub(r"(?<=[^\W_])_(?=[^\W_])", " ", text)  # as in a sensor's name
    if settings.phonemes:  # before an apostrophe, espeak-ng would say "dot"
        return re.sub(rf"{INNER_DOT}(?=(?:\w{INNER_DOT}){{0,8}}\w['-])", "-", text)
    return lower(text.replace(INNER_DOT, " ").replace("A- ", "A "), language)


def _clean(text: str, settings: TextSettings) -> str:
    lexicon, language = lexicon_of(settings.lexicon), language_of(settings)
    if reads_words(settings):
        text = _without_shouting(text, language, lexicon)
    text = lexicon.respell(text, language, region_of(settings))
    for name in settings.cleaners:
        text = _standard(text, settings) if name == "standard" else CLEANERS[name](text)
    return text


def _with_sounds_hidden(text: str, settings: TextSettings, dropped: Counter[str]) -> str:
    if "[[" not in text or not reads_words(settings):
        return text
    if settings.phonemes:
        return ipa.INLINE.sub(lambda match: ipa.hide(match[1].replace("g", "ɡ")), text)
    dropped.update("".join(ipa.INLINE.findall(text)))
    return ipa.INLINE.sub("", text)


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
    if settings.reading != "v2" and not reads_words(settings):
        cleaned = _clean(text, settings)
        dropped.update(c for c in text if not c.isascii() and unicodedata.category(c) == "Cf" and c not in cleaned)
        return " ".join(cleaned.split()) if settings.cleaners else cleaned
    if settings.cleaners or settings.phonemes:
        text = _with_sounds_hidden(" ".join(_without(_INVISIBLE, text, "", dropped).split()), settings, dropped)
        sentences = cut_at_sentence_ends(text, settings)
        text = "".join(_clean(each.rstrip(), settings) + each[len(each.rstrip()) :] for each in sentences)
        text = " ".join((_without(_UNSPOKEN, text, " ", dropped) if settings.phonemes else text).split())
    else:
        text = _clean(text, settings)
    if settings.phonemes or settings.reading == "v1":
        return text
    # As jamo, some 70 symbols spell all 11,172 Korean syllables.
    return _HANGUL.sub(lambda match: unicodedata.normalize("NFD", match[0]), text)


def normalise_transcripts(texts: Sequence[str], settings: TextSettings, dropped: Counter[str]) -> list[str]:
    """In a corpus that is all in capitals, even a transcript of one word is no initialism."""
    shouts = sum(map(str.isupper, texts)) >= max(_CAPITALISED_SHARE * len(texts), 2)
    if shouts and reads_words(settings):
        language, lexicon = language_of(settings), lexicon_of(settings.lexicon)
        texts = [_lower_but(lexicon, text, language) for text in texts]
    return [normalise(text, settings, dropped) for text in texts]
