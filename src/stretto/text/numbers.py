"""Numbers in languages that have no rules of their own here. They are said in their plain form, without inflection."""

import re
from collections.abc import Callable
from functools import cache

from unicode_rbnf import RbnfEngine

from stretto.text.rules import MAX_CARDINAL_DIGITS, Match, apply

# The words for a decimal sign, "%", "&" and "€".
_WORDS = {
    "ca": ("coma", "per cent", "i", "euros"),
    "cs": ("čárka", "procent", "a", "eur"),
    "da": ("komma", "procent", "og", "euro"),
    "es": ("coma", "por ciento", "y", "euros"),
    "fi": ("pilkku", "prosenttia", "ja", "euroa"),
    "fr": ("virgule", "pour cent", "et", "euros"),
    "id": ("koma", "persen", "dan", "euro"),
    "it": ("virgola", "per cento", "e", "euro"),
    "nb": ("komma", "prosent", "og", "euro"),
    "nl": ("komma", "procent", "en", "euro"),
    "pl": ("przecinek", "procent", "i", "euro"),
    "pt": ("vírgula", "por cento", "e", "euros"),
    "ro": ("virgulă", "la sută", "și", "euro"),
    "ru": ("запятая", "процентов", "и", "евро"),
    "sv": ("komma", "procent", "och", "euro"),
    "uk": ("кома", "відсотків", "і", "євро"),
}
_DECIMAL_POINT_LANGUAGES = "am bn fil gu he hi ja km kn ko lo ml mr ms mt my ne pa sw ta te th ur yue zh"
_UNSPACED_LANGUAGES = ("ja", "ko", "th", "yue", "zh")


@cache
def _speller(language: str) -> Callable[[str], str] | None:
    """From a number with a decimal point, by Unicode's rules. They cover more languages than num2words does."""
    language = "no" if language == "nb" else language
    if language not in RbnfEngine.get_supported_languages():
        return None
    engine = RbnfEngine.for_language(language)
    return lambda number: engine.format_number(number).text.replace("・", "点")


def tidy_numbers(text: str, language: str) -> str:
    """What espeak-ng would misread: digits in spaced groups, a currency before its amount, and some signs."""
    text = re.sub(r"(?<![0-9])(?<![0-9] )[0-9]{1,3}(?: [0-9]{3})+(?![0-9])", lambda m: m[0].replace(" ", ""), text)
    text = re.sub(r"(?<!\w)([€$£₹¥₽]) ?([0-9]+(?:[.,][0-9]+)*)", r"\2 \1", text)
    if language not in _WORDS:
        return text
    words = dict(zip("%&€", _WORDS[language][1:], strict=True))
    return apply([("[%&€]", lambda match: f" {words[match[0]]} ")], text)


def spell_numbers(text: str, language: str) -> str:
    """For a voice on characters. Where the language has no number words, the digits stay."""
    text, speller = tidy_numbers(text, language), _speller(language)
    if speller is None:
        return text
    point, groups = (r"\.", ",") if language in _DECIMAL_POINT_LANGUAGES.split() else ("[.,]", r"\.")
    gap = "" if language in _UNSPACED_LANGUAGES else " "

    def digit_by_digit(digits: str) -> str:
        return gap.join(map(speller, digits))

    def number(match: Match) -> str:
        sign, whole, fraction = match[1] or "", re.sub("[.,]", "", match[2]), match[3]
        if len(whole) > MAX_CARDINAL_DIGITS - 3 or (len(whole) > 1 and whole[0] == "0"):
            said = digit_by_digit(whole + (fraction or ""))
        elif fraction and language in _WORDS:
            said = f"{speller(sign + whole)} {_WORDS[language][0]} {digit_by_digit(fraction)}"
        else:
            said = speller(f"{sign}{whole}.{fraction[:MAX_CARDINAL_DIGITS]}" if fraction else sign + whole)
        before, after = match.string[match.start() - 1 : match.start()], match.string[match.end() : match.end() + 1]
        return f"{gap if before.isalpha() else ''}{said}{gap if after.isalpha() else ''}"

    text = re.sub(r"(?<=[0-9]):(?=[0-9])", " ", text)
    integer = rf"[0-9]{{1,3}}(?:{groups}[0-9]{{2,3}}){{0,4}}{groups}[0-9]{{3}}(?![0-9])|[0-9]+"
    return re.sub(rf"((?<!\S)-)?({integer})(?:{point}([0-9]+))?", number, text)
