"""The reading "v1", which has no repairs to its phonemes and few rules for its words.

Such a voice has only ever seen text with these rules' faults, so nothing here may change.
"""

import re

from num2words import num2words

from stretto.text.settings import TextSettings

_TITLES = {"mr": "mister", "mrs": "missus", "dr": "doctor", "prof": "professor", "capt": "captain", "vs": "versus"}
_CURRENCIES = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
    "€": ("euro", "euros", "cent", "cents"),
}
_SIGNS = {"%": "percent", "&": "and"}
_MAX_CARDINAL_DIGITS = 15
_INTEGER = r"(?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)"
_PLAIN = str.maketrans(
    dict.fromkeys("‘’‚‛`´", "'")
    | dict.fromkeys("“”„‟«»", '"')
    | dict.fromkeys("‐‑‒–−", "-")
    | dict.fromkeys("—―", " - ")
    | dict.fromkeys("\u00ad\u200b\u2060\ufeff", "")
    | {"…": "..."}
)
_SENTENCE_END = re.compile(r"(?<![.!?…])[.!?…]+[\"'”’)\]]*\s+|[。！？]+\s*|\n\s*\n")
_NOT_AN_END = re.compile(r"\b(?:(?i:mrs?|ms|dr|prof|capt|st|vs|e\.g|i\.e)|[A-HJ-Z])\.\s+$")
# What espeak-ng is not given. A full stop, comma or colon between digits belongs to the number.
MARKS = re.compile(r"((?:\s*(?:[;!?\"()\[\]¡¿]|(?<!\d)[.,:]|[.,:](?!\d)|--+|(?<!\S)-(?!\S)))+\s*)")


def _words(number: int, form: str = "cardinal") -> str:
    return num2words(number, to=form).replace(",", "")


def _digit_by_digit(digits: str) -> str:
    return " ".join(_words(int(digit)) for digit in digits)


def _integer(written: str, form: str = "cardinal") -> str:
    digits = written.replace(",", "")
    if len(digits) > _MAX_CARDINAL_DIGITS or (len(digits) > 1 and digits[0] == "0"):
        return _digit_by_digit(digits)
    return _words(int(digits), form)


def _decimal(whole: str, fraction: str | None) -> str:
    return _integer(whole) + (f" point {_digit_by_digit(fraction)}" if fraction else "")


def _money(match: re.Match[str]) -> str:
    sign, whole, fraction, scale = match.groups()
    unit, units, cent, cents = _CURRENCIES[sign]
    if scale or (fraction and len(fraction) != 2):
        return f"{_decimal(whole, fraction)}{scale or ''} {units}"
    parts = [f"{_integer(whole)} {unit if whole == '1' else units}"]
    if fraction and int(fraction):
        parts = [*(parts if whole != "0" else []), f"{_words(int(fraction))} {cent if fraction == '01' else cents}"]
    return " ".join(parts)


def _time(match: re.Match[str]) -> str:
    hour, minute = int(match[1]), int(match[2])
    return _words(hour) + (" o'clock" if minute == 0 else f" {'oh ' * (minute < 10)}{_words(minute)}")


def _number(match: re.Match[str]) -> str:
    whole, fraction, suffix = match.groups()
    if suffix in ("st", "nd", "rd", "th") and not fraction:
        return _integer(whole, "ordinal")
    is_year = not fraction and len(whole) == 4 and 1100 <= int(whole) <= 2099
    words = _words(int(whole), "year") if is_year else _decimal(whole, fraction)
    return re.sub("y$", "ie", words) + "s" if suffix == "s" else words


def _expand_english(text: str) -> str:
    """`text` is in lower case."""
    text = re.sub(rf"\b({'|'.join(_TITLES)})\b\.?", lambda match: _TITLES[match[1]], text)
    text = re.sub(r"(?<=\S)(?=[%&])|(?<=[%&])(?=\w)", " ", text)
    text = re.sub("[%&]", lambda match: _SIGNS[match[0]], text)
    if not re.search("[0-9]", text):
        return text
    text = re.sub(r"(?<=[a-z])(?=[0-9])|(?<=[0-9])(?!(?:st|nd|rd|th|s)\b)(?=[a-z])", " ", text)
    text = re.sub(r"(?<!\S)-(?=[0-9])", "minus ", text)
    text = re.sub(rf"([$£€])({_INTEGER})(?:\.([0-9]+))?( (?:thousand|[mb]illion|trillion))?", _money, text)
    text = re.sub(r"\b([012]?[0-9]):([0-5][0-9])\b", _time, text)
    return re.sub(rf"({_INTEGER})(?:\.([0-9]+))?(st|nd|rd|th|s)?", _number, text)


def _mostly_ascii(text: str) -> bool:
    letters = [character for character in text if character.isalpha()]
    return 2 * sum(letter.isascii() for letter in letters) >= len(letters)


def standard(text: str, settings: TextSettings) -> str:
    text = text.translate(_PLAIN).lower()
    english_voice = not settings.phonemes or settings.phonemes.lower().startswith("en")
    if settings.expand_english and english_voice and (text.isascii() or _mostly_ascii(text)):
        return _expand_english(text)
    return text


def sentence_ends(text: str) -> list[int]:
    return [
        match.end()
        for match in _SENTENCE_END.finditer(text)
        if not _NOT_AN_END.search(text, max(match.start() - 5, 0), match.end())
    ]
