"""What the languages' rules for numbers and abbreviations share."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import partial

Match = re.Match[str]
Rule = tuple[str, str | Callable[[Match], str]]

# A full stop that is no pause: between letters that are spelt, or after an abbreviation that espeak-ng is left to read.
INNER_DOT = "\u2024"
SENTENCE_END = r"[\"')\]]*$"
# An abbreviation's full stop. It stays if it also ends the sentence.
DOT = rf"(?:\.(?!{SENTENCE_END})|(?=\.))"
MAYBE_DOT = rf"(?:\.(?!{SENTENCE_END}))?"
ROMAN = r"(?=[IVX])X{0,3}(?:IX|IV|V?I{0,3})(?<=[IVX])"
LONG_ROMAN = r"(?=[IVXLC])C?(?:XC|XL|L?X{0,3})(?:IX|IV|V?I{0,3})(?<=[IVXLC])"
MAX_CARDINAL_DIGITS = 15
SPACED_GROUPS = r"(?<![\w.,:/-])(?<![0-9] )[1-9][0-9]{0,2}(?:[ '][0-9]{3})+(?! ?[0-9]|-[^\W\d])"
PAIR = r"(?<![\w.,:/-])(?!0[0-9])([0-9]{1,3})( ?)-\2([0-9]{1,3})(?![\w-]|[.,:/][0-9])"  # a range or a score
PHONE = r"(?<![\w)])\+(?=(?:[ ()-]{0,2}[0-9]){8})[0-9]{1,3}(?:[ -]?\([0-9]{1,5}\)|[ -][0-9]{1,10}){1,6}(?![0-9])"
_TIMESTAMP = re.compile(
    r"\b([0-9]{4}-[0-9]{2}-[0-9]{2})(?:T| (?=[0-9:.]{8,18}[Z+-]))([0-9]{2}:[0-9]{2}(?::[0-9]{2})?)(?:\.[0-9]{1,9})?"
    r"(?:(Z|[+-]00:?00)\b|([+-])([0-9]{2}):?([0-9]{2})\b)?"
)
_DOMAINS = (
    "com|org|net|edu|gov|info|biz|io|ai|dev|app|co|tv|uk|de|at|ch|fr|nl|eu|ca|au|nz|html?|pdf|txt|py|js|json|wav|csv"
)
_QUERY = r"(?:[?#][\w=&%.+-]{0,500}\w)?"  # which is not said
ADDRESS = (
    rf"(?<![\w.@-])(?:https?://)?(?:[\w.+-]{{1,64}}@)?(?:[\w-]{{1,63}}\.){{1,8}}(?:{_DOMAINS})\b(?:/[\w/.-]*\w)?/?"
    rf"{_QUERY}|(?<![\w.@-])(?:https?://|www\.|[\w.+-]{{1,64}}@)[\w-]+\.[\w/.-]*\w/?{_QUERY}"
)


def _spaced(replacement: Callable[[Match], str], match: Match) -> str:
    """A space at an end of the replacement is kept only beside another word, not beside a mark."""
    said, text = replacement(match), match.string
    before = said.startswith(" ") and (
        match[0].startswith(" ") or re.match(r"[\w%]", text[match.start() - 1 : match.start()])
    )
    after = said.endswith(" ") and (match[0].endswith(" ") or re.match(r"[\w$£€]", text[match.end() : match.end() + 1]))
    return f"{' ' if before else ''}{' '.join(said.split())}{' ' if after else ''}"


def apply(rules: Sequence[Rule], text: str) -> str:
    for pattern, replacement in rules:
        text = re.sub(pattern, replacement if isinstance(replacement, str) else partial(_spaced, replacement), text)
    return text


def any_of(words: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(words, key=len, reverse=True)))


def table(entries: str) -> dict[str, str]:
    """From "key=value, key=value"."""
    return dict(entry.strip().split("=") for entry in entries.split(","))


def spelt(letters: str) -> str:
    return INNER_DOT.join(filter(str.isalpha, letters.upper()))


def say_address(address: str, words: dict[str, str]) -> str:
    """A web or mail address, or a file's name. `words` names its signs."""
    parts = re.split(r"([./@_+-])", re.sub("^https?://|/?(?:[?#].*)?$", "", address))
    return " ".join(words.get(part) or (spelt(part) if part in ("www", "uk", "de", "io") else part) for part in parts)


def roman_value(numeral: str) -> int:
    values = [{"I": 1, "V": 5, "X": 10, "L": 50, "C": 100}[letter] for letter in numeral.upper()]
    return sum(-value if value < after else value for value, after in zip(values, [*values[1:], 0], strict=True))


def open_fraction(match: Match) -> str:
    """ "½" as " 1/2"."""
    return " " + unicodedata.normalize("NFKC", match[0]).replace("⁄", "/")


def open_timestamps(text: str) -> str:
    """ISO 8601's "2024-03-15T14:30Z" as a date, a time and a zone, which every language's rules can read."""

    def opened(match: Match) -> str:
        day, time, utc, sign, hours, minutes = match.groups()
        offset = f" {sign}{int(hours)}{f' {minutes}' * (minutes != '00')}" if sign else ""
        zone = f" {spelt('UTC')}" if utc or sign else ""
        return f"{day}, {time}{zone}{offset}"

    return _TIMESTAMP.sub(opened, text)


def join_minus(text: str) -> str:
    """A debt that is written "€ -5" or "-€ 5" as "-€5"."""
    return re.sub(r"(?<![\w-])(?<![0-9] )(?:([€$£]) ?-|-([€$£]) )(?=[0-9])", r"-\1\2", text)


def word_before(match: Match, back: int = 1) -> str:
    words = match.string[max(match.start() - 60, 0) : match.start()].split()
    return words[-back].lstrip("\"'([").lower() if len(words) >= back else ""


def word_after(match: Match) -> str:
    following = re.match(r" ([^\W\d]+)", match.string[match.end() : match.end() + 60])
    return following[1] if following else ""
