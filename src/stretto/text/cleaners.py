"""Steps that respell text the way Coqui's and Mozilla's cleaners do, for voices that were trained behind those.

Their quirks are kept, since such a voice has only ever seen text with them.
"""

import re
from collections.abc import Callable

from num2words import num2words
from text_unidecode import unidecode

from stretto.text import romance_cleaners

_TITLES = {
    "capt": "captain",
    "co": "company",
    "col": "colonel",
    "dr": "doctor",
    "drs": "doctors",
    "esq": "esquire",
    "ft": "fort",
    "gen": "general",
    "hon": "honorable",
    "jr": "junior",
    "lt": "lieutenant",
    "ltd": "limited",
    "maj": "major",
    "mr": "mister",
    "mrs": "misess",
    "rev": "reverend",
    "sgt": "sergeant",
    "st": "saint",
}
_CURRENCIES = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "£": ("pound sterling", "pounds sterling", "penny", "pence"),
    "¥": ("yen", "yen", "sen", "sen"),
}
_MARKS = {";": ",", ":": ",", "-": " "} | dict.fromkeys('<>()[]"', "")
_CLOCK = r"\b([01]?[0-9]|2[0-3]):([0-5][0-9])\s*"
_MAX_CARDINAL_DIGITS = 36


def _two_digits(number: int) -> str:
    return f"{'oh ' * (number < 10)}{num2words(number)}"


def _time(match: re.Match[str]) -> str:
    hour, minute = int(match[1]), int(match[2])
    half = (match[3] or ("am" if 0 < hour < 12 else "pm")).replace(".", "")
    return " ".join([num2words(hour % 12 or 12), *([_two_digits(minute)] if minute else []), *half])


def _money(match: re.Match[str]) -> str:
    unit, units, cent, cents = _CURRENCIES[match[1]]
    if match[2].count(".") > 1:
        return f"{match[2]} {units}"
    whole, _, fraction = (digits.lstrip("0") for digits in match[2].replace(",", "").partition("."))
    amounts = [(whole, unit if whole == "1" else units), (fraction, cent if fraction == "1" else cents)]
    return " ".join(f"{digits} {name}" for digits, name in amounts if digits) or f"zero {units}"


def _number(match: re.Match[str]) -> str:
    sign, digits, ordinal = match.groups()
    if len(digits) > _MAX_CARDINAL_DIGITS:
        return " ".join(num2words(int(digit)) for digit in digits)
    if ordinal:
        return sign + num2words(int(digits), to="ordinal")
    number = int(sign + digits)
    if 1000 < number < 3000 and not 2000 <= number < 2010:
        century, year = divmod(number, 100)
        return f"{num2words(century)} {_two_digits(year) if year else 'hundred'}"
    return num2words(number).replace(" and ", " ")


def _numbers(text: str) -> str:
    text = re.sub(r"(?<=[0-9]),+(?=[0-9])", "", text)
    text = re.sub(r"([$£¥])([0-9,.]*[0-9])", _money, text)
    text = re.sub(r"(?<![0-9])([0-9]+)\.([0-9]+)", r"\1 point \2", text)
    return re.sub(r"(-?)([0-9]+)(st|nd|rd|th)?", _number, text)


def _replacing(replacements: dict[str, str]) -> Callable[[str], str]:
    table = str.maketrans(replacements)
    return lambda text: text.translate(table)


CLEANERS: dict[str, Callable[[str], str]] = {
    "ascii": unidecode,
    "lower": str.lower,
    "lower_tr": lambda text: text.replace("I", "ı").lower(),
    "times": lambda text: re.sub(rf"{_CLOCK}(am|pm)?\b", _time, text),
    "numbers": _numbers,
    "numbers_it": romance_cleaners.italian_numbers,
    "titles": lambda text: re.sub(
        rf"\b({'|'.join(_TITLES)})\.", lambda match: _TITLES[match[1].lower()], text, flags=re.IGNORECASE | re.ASCII
    ),
    "titles_fr": romance_cleaners.french_titles,
    "titles_it": romance_cleaners.italian_titles,
    "ampersands": _replacing({"&": " and "}),
    "ampersands_ca": _replacing({"&": " i "}),
    "ampersands_fr": _replacing({"&": " et "}),
    "ampersands_it": _replacing({"&": " e "}),
    "marks": _replacing(_MARKS),
    "marks_ca": _replacing(_MARKS | {"-": "", "'": ""}),
    "marks_el": _replacing(_MARKS | {";": ";"}),
}
