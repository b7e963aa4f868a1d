"""The symbol table: the special tokens come first, with padding as id 0, and `text.symbols` follows."""

import unicodedata
from collections import Counter
from collections.abc import Container, Iterable
from functools import cache
from typing import NamedTuple

from text_unidecode import unidecode

from stretto.text.ipa import like_sounds
from stretto.text.settings import TextSettings

PAD = 0
_STRESS_MARKS = str.maketrans("", "", "ˈˌ")
# Marks that do one job in several scripts, and what stands in for each group.
_MARKS = {
    "stop": (".。।۔։።॥｡．။", "comma"),
    "question": ("?？؟՞፧", "stop"),
    "exclamation": ("!！՜", "stop"),
    "comma": (",，、،፣՝､၊", "space"),
    "semicolon": (";；؛፤·", "comma"),
    "colon": (":：፥", "comma"),
    "dash": ("-", "space"),
    "space": (" ", ""),
}
_LIKE_LETTERS = {
    "q": "k c",
    "x": "ks cs s",
    "z": "s",
    "w": "v u",
    "y": "i j",
    "j": "i y",
    "k": "c",
    "c": "k",
    "v": "w f",
}


def nearest_symbols(symbol: str, alphabet: Container[str]) -> str:
    """What a voice that lacks the symbol says in its stead: the parts of a letter, or a like mark, or nothing."""
    group = next((name for name, (marks, _) in _MARKS.items() if symbol in marks), "")
    while group:
        marks, group = _MARKS[group]
        if known := next((mark for mark in marks if mark in alphabet), ""):
            return known
    name = unicodedata.name(symbol, "")
    if name.startswith(("HANGUL CHOSEONG", "HANGUL JUNGSEONG", "HANGUL JONGSEONG")) and symbol <= "\u11c2":
        symbol = _standalone_jamo().get(name.split()[-1], symbol)
    parts = unicodedata.normalize("NFD", symbol)
    return parts if all(part in alphabet for part in parts) else ""


def nearest_sounds(symbol: str, alphabet: Container[str]) -> str:
    """As `nearest_symbols`, for a voice on phonemes, which can also say a like sound."""
    choices = [symbol if like_sounds(symbol) else unicodedata.normalize("NFD", symbol)[0]]
    for choice in choices:  # it grows, so that nearer sounds are tried first
        choices += [near for near in like_sounds(choice) if near not in choices]
    return nearest_symbols(symbol, alphabet) or _first_within(choices, alphabet)


def _nearest_letters(symbol: str, alphabet: Container[str]) -> str:
    base = unicodedata.normalize("NFD", symbol)[0]
    latin = [unidecode(symbol), *_LIKE_LETTERS.get(base, "").split()] if "LATIN" in unicodedata.name(symbol, "") else []
    return nearest_symbols(symbol, alphabet) or _first_within([base, *latin], alphabet)


def _first_within(choices: Iterable[str], alphabet: Container[str]) -> str:
    return next((choice for choice in choices if choice and all(each in alphabet for each in choice)), "")


def stand_ins(spellings: Iterable[str], settings: TextSettings) -> dict[str, str]:
    """For each symbol that the voice lacks, the nearest mark, sound or letter that it has, or nothing."""
    unknown = {symbol for spelling in spellings for symbol in spelling} - set(settings.symbols)
    nearest = nearest_sounds if settings.phonemes else _nearest_letters
    return {
        symbol: nearest(symbol, settings.symbols) if settings.reading != "coqui" else "" for symbol in sorted(unknown)
    }


def fitted(spelling: str, settings: TextSettings) -> str:
    """In the voice's alphabet. A stored run's transcripts may need this, since the rules for words have improved."""
    spelling = as_read(spelling, settings)
    return spelling.translate(str.maketrans(stand_ins([spelling], settings)))


@cache
def _standalone_jamo() -> dict[str, str]:
    return {unicodedata.name(chr(code)).split()[-1]: chr(code) for code in range(0x3131, 0x3164)}


def decomposed_for(alphabet: str, spelling: str) -> str:
    """An imported alphabet may hold a letter and its accent apart, where text has them as one."""
    if spelling.isascii() or not alphabet:
        return spelling
    return "".join(c if c in alphabet or not c.isalpha() else nearest_symbols(c, alphabet) or c for c in spelling)


def as_read(spelling: str, settings: TextSettings) -> str:
    return spelling if settings.stress else spelling.translate(_STRESS_MARKS)


class Vocabulary(NamedTuple):
    """The names of a model's symbols and speakers, each in the order of its ids."""

    symbols: tuple[str, ...]
    speakers: tuple[str, ...] = ()


class SymbolTable:
    """`ids` is keyed by symbol, or by a special token's name, which is longer than one character."""

    def __init__(self, settings: TextSettings) -> None:
        self._settings = settings
        used = {"start": settings.bos_eos, "end": settings.bos_eos, "blank": settings.blanks}
        names = dict.fromkeys([*settings.special_tokens, *filter(used.get, used), *settings.symbols])
        self.ids = {name: index for index, name in enumerate(names)}
        self.vocabulary = Vocabulary(tuple(names))

    def unknown(self, spellings: Iterable[str]) -> Counter[str]:
        counts = Counter(as_read("".join(spellings), self._settings))
        return Counter({symbol: count for symbol, count in counts.items() if symbol not in self.ids})

    def encode(self, spelling: str) -> list[int]:
        """The ids of the known symbols. Callers report the `unknown` ones."""
        ids = [self.ids[symbol] for symbol in as_read(spelling, self._settings) if symbol in self.ids]
        if self._settings.blanks:
            blank = self.ids["blank"]
            ids = [blank, *(token for known in ids for token in (known, blank))]
        return [self.ids["start"], *ids, self.ids["end"]] if self._settings.bos_eos else ids


def token_count(spelling: str, settings: TextSettings) -> int:
    symbols = len(as_read(spelling, settings))
    return symbols + (symbols + 1) * settings.blanks + 2 * settings.bos_eos


def describe(symbols: Counter[str]) -> str:
    return ", ".join(f"{symbol!r} x{count}" for symbol, count in symbols.most_common())
