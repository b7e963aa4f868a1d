"""The symbol table: the special tokens come first, with padding as id 0, and `text.symbols` follows."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from stretto.text.settings import TextSettings

PAD = 0
_STRESS_MARKS = str.maketrans("", "", "ˈˌ")


def _as_read(spelling: str, settings: TextSettings) -> str:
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
        counts = Counter(_as_read("".join(spellings), self._settings))
        return Counter({symbol: count for symbol, count in counts.items() if symbol not in self.ids})

    def encode(self, spelling: str) -> list[int]:
        """The ids of the known symbols. Callers report the `unknown` ones."""
        ids = [self.ids[symbol] for symbol in _as_read(spelling, self._settings) if symbol in self.ids]
        if self._settings.blanks:
            blank = self.ids["blank"]
            ids = [blank, *(token for known in ids for token in (known, blank))]
        return [self.ids["start"], *ids, self.ids["end"]] if self._settings.bos_eos else ids


def token_count(spelling: str, settings: TextSettings) -> int:
    symbols = len(_as_read(spelling, settings))
    return symbols + (symbols + 1) * settings.blanks + 2 * settings.bos_eos


def describe(symbols: Counter[str]) -> str:
    return ", ".join(f"{symbol!r} x{count}" for symbol, count in symbols.most_common())
