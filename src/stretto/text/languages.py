"""Which language a voice speaks, and what follows from that."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import regex

from stretto.text.settings import TextSettings

_ALIASES = {"cmn": "zh", "no": "nb", "nn": "nb", "pcm": "en"}
# The tested espeak-ng voices that read ordinary text in full.
_VOICES = "bn cmn cs da de el en-us es fi fr hi hy it ko nl pl pt ru sv ta tr uk ur vi"
# The code for texts that are not English, where it is unsure what they are.
UNDETERMINED = "und"
_LANGUAGES_BY_SCRIPT = {
    "Arabic": "ar fa sd ug ur",
    "Armenian": "hy hyw",
    "Bengali": "as bn bpy",
    "Cherokee": "chr",
    "Cyrillic": "ba be bg cv kk ky mk nog ru sr tt uk",
    "Devanagari": "hi kok mr ne",
    "Ethiopic": "am",
    "Georgian": "ka",
    "Greek": "el grc",
    "Gujarati": "gu",
    "Gurmukhi": "pa",
    "Han": "zh yue",
    "Hangul": "ko",
    "Hebrew": "he",
    "Hiragana": "ja",
    "Kannada": "kn",
    "Katakana": "ja",
    "Malayalam": "ml",
    "Myanmar": "my shn",
    "Oriya": "or",
    "Sinhala": "si",
    "Tamil": "ta",
    "Telugu": "te",
    "Thai": "th",
}
_ALSO_LATIN = {"chr", "sr", "zh"}
# A guess within one of these groups is not sure enough to contradict the user.
_ALIKE = (
    "af fy nl, an ca es ext gl oc, ar ary arz, as bn, az crh tr, be ru uk, bg mk ru sr, bs hr sl sr, cs sk, da nb,"
    " de lb, el grc, fr gcf gcr ht wa, gl pt, gom hi mr ne sa, hbo he, id ms, it lij vec, ltg lv, uz uzs, wuu yue zh"
)
# Common in English, and not words of its neighbours.
_ENGLISH_WORDS = {"the", "and", "that", "it", "you", "with", "this", "they", "she", "his", "not", "are", "were", "what"}
_ENGLISH_SHARE = 0.08
_SAMPLE_CHARACTERS = 4000
_LEAST_LETTERS = 12
_LEAST_CONFIDENCE = 0.85
_NOT_ENGLISH = 0.003


@cache
def base_code(name: str) -> str:
    """The code "de" for "de-AT", and for the espeak-ng voices "gmw/de" and "de+m3"."""
    code = re.split("[-_+]", name.lower().rpartition("/")[2])[0]
    return _ALIASES.get(code, code)


def language_of(settings: TextSettings) -> str:
    """A code such as "de", or "" if the settings name none."""
    return base_code(settings.language or settings.phonemes)


def region_of(settings: TextSettings) -> str:
    """A code such as "GB", or "". English with none is American, but espeak-ng's plain "en" is British."""
    for name in (settings.language, settings.phonemes):
        if base_code(name) == language_of(settings) and (found := re.search(r"(?i)[a-z][-_]([a-z]{2})\b", name)):
            return found[1].upper()
    return "" if language_of(settings) not in ("", "en") else "GB" if base_code(settings.phonemes) == "en" else "US"


def reads_words(settings: TextSettings) -> bool:
    """Whether Stretto's rules apply. An imported voice keeps its toolkit's, and a notation's signs are sounds."""
    return settings.reading != "coqui" and "standard" in settings.cleaners


def voice_for(language: str) -> str:
    """An espeak-ng voice to suggest, or "" if none is known to suit."""
    return next((voice for voice in _VOICES.split() if base_code(voice) == base_code(language)), "")


def scripts_of(voice: str) -> list[str]:
    """The scripts that an espeak-ng voice reads."""
    language = base_code(voice)
    scripts = [script for script, languages in _LANGUAGES_BY_SCRIPT.items() if language in languages.split()]
    return [*scripts, "Latin"] if not scripts or language in _ALSO_LATIN or "latn" in voice.lower() else scripts


def languages_in(letter: str) -> tuple[str, list[str]]:
    """The letter's script, and the espeak-ng voices that read it."""
    for script, languages in _LANGUAGES_BY_SCRIPT.items():
        if regex.match(rf"\p{{{script}}}", letter):
            return script, languages.replace("zh", "cmn").split()
    return "Latin" if regex.match(r"\p{Latin}", letter) else "foreign", []


def is_mostly_latin(text: str) -> bool:
    return text.isascii() or 2 * len(regex.findall(r"\p{Latin}", text)) >= len(regex.findall(r"\p{L}", text))


def lower(text: str, language: str) -> str:
    if language in ("tr", "az"):
        text = text.replace("I", "ı")
    if language == "ga":  # a prefixed n or t is told from the word by its case alone
        text = re.sub(r"\b([nt])(?=[AEIOUÁÉÍÓÚ])", r"\1-", text)
    return text.replace("İ", "i").lower()


@cache
def _identifier() -> Any:
    from py3langid import langid

    return langid.LanguageIdentifier.from_model_file(langid.MODEL_FILE, norm_probs=True)


def guess_language(texts: Sequence[str]) -> str:
    """The language that the texts are plainly in; UNDETERMINED; or "" if they may be English."""
    # Sorted, so that the order of a dataset's lines changes nothing.
    spread = sorted(texts)[:: max(sum(map(len, texts)) // _SAMPLE_CHARACTERS, 1)]
    sample = " ".join(regex.findall(r"[\p{L}\p{M}']+", " ".join(spread)[: 2 * _SAMPLE_CHARACTERS].lower()))
    words = sample.split()
    if len(sample) < _LEAST_LETTERS:
        return ""
    if sum(word in _ENGLISH_WORDS for word in words) >= _ENGLISH_SHARE * len(words):
        return "en"
    chances = _identifier().rank(sample)
    language, confidence = chances[0]
    if confidence >= _LEAST_CONFIDENCE and language != "zxx":  # the code for no language at all
        return base_code(language)
    return UNDETERMINED if dict(chances)["en"] < _NOT_ENGLISH else ""


def contradicts(guess: str, language: str) -> bool:
    """Whether texts that look like `guess` cannot be in `language`."""
    if guess in ("", UNDETERMINED, language) or any(
        {guess, language} <= set(group.split()) for group in _ALIKE.split(",")
    ):
        return False
    return language in map(base_code, _identifier().nb_classes)


def with_language(settings: TextSettings, texts: Sequence[str]) -> TextSettings:
    """A new voice on characters takes its transcripts' language, unless that is English or the user has chosen."""
    chosen = language_of(settings) or not settings.expand_english or "standard" not in settings.cleaners
    if chosen or settings.reading != "v2" or (guess := guess_language(texts)) in ("", "en"):
        return settings
    return settings.model_copy(update={"language": guess})
