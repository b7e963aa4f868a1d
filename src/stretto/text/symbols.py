"""The symbol table: the special tokens come first, with padding as id 0, and `text.symbols` follows."""

import unicodedata
from collections import Counter
from collections.abc import Container, Iterable
from functools import cache
from typing import NamedTuple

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
