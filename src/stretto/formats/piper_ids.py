"""Piper gives each code point of its own reading an id. These few nodes turn those ids into a model's tokens."""

import re
import string
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stretto.text.piper_sounds import END, PAD, START, SYMBOLS, Rule
from stretto.text.settings import TextSettings
from stretto.text.symbols import SymbolTable, stand_ins

_NOTHING = -1
_MOST_ACCENTS = 2  # on one letter, as in Vietnamese
_MARKS = " .,?!;:"
_PLAIN = str.maketrans("‘’“”–—", "''\"\"--")
_WITHOUT_PADS = """
    all = Reshape(input, flat)
    real = Greater(all, zero)
    ids0 = Compress(all, real)
"""
# An id that makes one letter with the id before it takes that one's place.
_COMPOSING = """
    rest{n} = Slice(ids{n}, one, last)
    next{n} = Concat<axis = 0>(rest{n}, zero)
    row{n} = Mul(ids{n}, id_count)
    pair{n} = Add(row{n}, next{n})
    column{n} = Unsqueeze(pair{n}, one)
    found{n} = Equal(column{n}, pairs)
    chosen{n} = Where(found{n}, letters, zero)
    letter{n} = ReduceMax<keepdims = 0>(chosen{n}, one)
    joins{n} = Greater(letter{n}, zero)
    merged{n} = Where(joins{n}, letter{n}, ids{n})
    earlier{n} = Slice(letter{n}, zero, flat)
    before{n} = Concat<axis = 0>(zero, earlier{n})
    stays{n} = Equal(before{n}, zero)
    ids{m} = Compress(merged{n}, stays{n})
"""
# Each rule has a row of `readings` after those of the ids, and the first rule has the last row.
_RULES = """
    padded = Concat<axis = 0>(zero, ids{n}, zero, zero)
    count = Shape(ids{n})
    places = Squeeze(count)
    positions = Range(origin, places, stride)
    around = Add(window, positions)
    neighbours = Gather(padded, around)
    cells = Add(neighbours, table_starts)
    fitting = Gather(fits, cells)
    wide = Cast<to = 7>(fitting)
    applying = ReduceMin<keepdims = 0>(wide, zero)
    ranked = Mul(applying, rule_rows)
    ruled = ReduceMax<keepdims = 0>(ranked, one)
    ids{m} = Max(ruled, ids{n})
"""
_READING = """
    rows = Gather(readings, ids{n})
    read = Reshape(rows, flat)
    said = GreaterOrEqual(read, zero)
    kept = Compress(read, said)
    tokens = Unsqueeze(kept, zero)
"""


def _prefixes(symbol: str) -> list[str]:
    """For "ế": its parts, "ê" and itself. A Korean syllable is built up in the same way."""
    parts = unicodedata.normalize("NFD", symbol)
    return [*parts, *(unicodedata.normalize("NFC", parts[:end]) for end in range(2, len(parts) + 1))]


class PiperIds:
    def __init__(self, text: TextSettings, rules: Sequence[Rule]) -> None:
        self._text, self._table, self._rules = text, SymbolTable(text), rules[::-1]
        extra = SYMBOLS if text.phonemes else text.symbols.upper() + string.ascii_letters + "‘’“”–—"
        wanted = (part for symbol in text.symbols + _MARKS + extra for part in (symbol, *_prefixes(symbol)))
        # Line breaks would spoil the list of tokens, and Piper reads none.
        symbols = (each for each in (PAD, START, END, *wanted) if len(each) == len(each.splitlines()[0]) == 1)
        self.ids = {symbol: index for index, symbol in enumerate(dict.fromkeys(symbols))}

    def _said(self, symbol: str) -> str:
        """In the voice's own alphabet."""
        alphabet, plain = self._text.symbols, symbol.lower().translate(_PLAIN)
        if said := next((each for each in (symbol, symbol.lower(), plain) if set(each) <= set(alphabet)), ""):
            return said
        parts = unicodedata.normalize("NFD", symbol)
        # An imported voice has no stand-ins in Stretto, but Piper's symbols are not those that it was trained on.
        near = "".join(stand_ins(plain, self._text.model_copy(update={"reading": "v2"})).values())
        return near or ("".join(map(self._said, parts)) if len(parts) > 1 else "")

    def _readings(self) -> NDArray[np.int64]:
        """For each of Piper's ids and then each rule, the model's ids, filled up with `_NOTHING`."""
        empty = self._table.encode("")
        start, end = (empty[:-1], empty[-1:]) if self._text.bos_eos else (empty, [])
        of_symbol = {PAD: [], START: start, END: end}
        for symbol in {*self.ids, *"".join(rule.said for rule in self._rules)} - of_symbol.keys():
            tokens = self._table.encode(self._said(symbol))
            of_symbol[symbol] = tokens[len(start) : len(tokens) - len(end)]
        spellings = [*self.ids, *(rule.said for rule in self._rules)]
        rows = [[token for symbol in spelling for token in of_symbol[symbol]] for spelling in spellings]
        width = max(map(len, rows))
        return np.array([row + [_NOTHING] * (width - len(row)) for row in rows], np.int64)

    def _letters(self) -> dict[int, int]:
        """The letter that two ids make together, by the first times the number of ids plus the second."""
        letters = {}
        for symbol, index in self.ids.items():
            if len(parts := unicodedata.normalize("NFD", symbol)) > 1:
                base = unicodedata.normalize("NFC", parts[:-1])
                if base in self.ids and parts[-1] in self.ids:
                    letters[self.ids[base] * len(self.ids) + self.ids[parts[-1]]] = index
        return letters

    def _fits(self) -> NDArray[np.bool_]:
        """(4 * ids, rules): whether an id fits a rule as the one before, itself, the next, and the one after that."""
        windows = [(rule.before, re.escape(rule.symbols), rule.after, rule.after_next) for rule in self._rules]
        columns = [[bool(re.match(each, symbol)) for each in window for symbol in self.ids] for window in windows]
        return np.array(columns).T

    def nodes(self) -> tuple[str, dict[str, Any]]:
        """ONNX text that goes from `input` to `tokens`, and the constants that it names."""
        constants: dict[str, Any] = {"zero": [0], "one": [1], "flat": [-1], "readings": self._readings()}
        steps, count = [], len(self.ids)
        if letters := self._letters():
            steps += [_COMPOSING] * _MOST_ACCENTS
            constants |= {"last": [2**62], "id_count": [count], "pairs": [*letters], "letters": [*letters.values()]}
        if self._rules:
            steps.append(_RULES)
            window = np.arange(4)[:, None]
            constants |= {"origin": 0, "stride": 1, "window": window, "table_starts": window * count}
            constants |= {"fits": self._fits(), "rule_rows": count + np.arange(len(self._rules))}
        text = "".join(step.format(n=n, m=n + 1) for n, step in enumerate([*steps, _READING]))
        return _WITHOUT_PADS + text, constants
