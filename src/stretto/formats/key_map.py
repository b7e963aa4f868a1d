"""Mapping another toolkit's keys to Stretto's settings, with a report of what became of each key."""

import difflib
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

from stretto.errors import InputError

Status = Literal["mapped", "unneeded", "unsupported"]
T = TypeVar("T")

_FLAGS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_MISSPELT_SIMILARITY = 0.85


@dataclass(frozen=True)
class KeyReport:
    status: Status
    note: str


def leaves(tables: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tables.items():
        if isinstance(value, Mapping) and value:
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _as_number(value: Any) -> float | None:
    try:
        number = float(value)  # YAML reads 1e-3 as a string
    except (TypeError, ValueError, OverflowError):
        return None
    return None if isinstance(value, bool) or math.isnan(number) else number


def same(first: Any, second: Any) -> bool:
    """Equal, whatever the letter case or the spelling of a number."""
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(same, first, second))
    if _as_number(first) is not None and _as_number(second) is not None:
        return _as_number(first) == _as_number(second)
    return bool(first == second) or str(first).lower() == str(second).lower()


class KeyMap:
    """Reads typed values from a config, and collects the settings, refusals and warnings that they lead to.

    Keys are dotted and in lower case, and a null reads as the default. `trained_with` is the config inside a
    checkpoint, which supplies the keys that the file lacks.
    """

    def __init__(self, path: Path, tables: Mapping[str, Any], trained_with: Mapping[str, Any] | None = None) -> None:
        self.path, self.has_weights = path, trained_with is not None
        self.settings: dict[str, Any] = {}
        self.origins: dict[str, str] = {}  # for each setting, the file's keys that it came from
        self.refusals: list[str] = []
        self.warnings: list[str] = []
        self.given: dict[str, Any] = {}
        self._spelt: dict[str, str] = {}
        for key, value in leaves(tables):
            if (other := self._spelt.setdefault(key.lower(), key)) != key:
                raise InputError(f"{path}: has both '{other}' and '{key}'. Remove one.")
            self.given[key.lower()] = value
        self.trained_with = {key.lower(): value for key, value in leaves(trained_with or {})}
        self._values = self.trained_with | self.given
        self._reports: dict[str, KeyReport] = {}
        self._known: set[str] = set()

    def has(self, *keys: str) -> bool:
        return any(key in self._values for key in keys)

    def under(self, table: str) -> list[str]:
        """The table's keys; or its own, if it is empty or null."""
        return [key for key in self._values if key == table or key.startswith(f"{table}.")]

    def invalid(self, key: str, remedy: str) -> InputError:
        shown = f"{self._values.get(key)!r:.80}"
        return InputError(f"{self.path}: {self._spelt.get(key, key)} = {shown} is not valid. {remedy}.")

    def get(self, key: str, default: Any = None) -> Any:
        self._known.add(key)
        table = key.rpartition(".")[0]
        if self._values.get(table) not in (None, {}):
            raise self.invalid(table, "Give a table of settings")
        if self._values.get(key) is None and any(other.startswith(f"{key}.") for other in self.given):
            raise InputError(f"{self.path}: {key} is a table. Give it a single value.")
        return default if self._values.get(key) is None else self._values[key]

    def number(self, key: str, default: float, *, infinite: bool = False) -> float:
        number = _as_number(self.get(key, default))
        if number is None or (abs(number) > 1e15 and not infinite):
            raise self.invalid(key, "Give a finite number")
        return number

    def positive(self, key: str, default: float) -> float:
        if (number := self.number(key, default)) <= 0:
            raise self.invalid(key, "Give a number above 0")
        return number

    def integer(self, key: str, default: int) -> int:
        if not (number := self.number(key, default)).is_integer():
            raise self.invalid(key, "Give a whole number")
        return int(number)

    def numbers(self, key: str, default: list[Any]) -> list[float]:
        values = self.get(key, default)
        numbers = [_as_number(value) for value in values] if isinstance(values, list | tuple) else [None]
        if None in numbers:
            raise self.invalid(key, "Give a list of numbers")
        return [int(number) if number.is_integer() else number for number in numbers if number is not None]

    def rows(self, key: str, width: int) -> list[list[float]]:
        rows = self.get(key, [])
        if not isinstance(rows, list) or not all(
            isinstance(row, list) and len(row) == width and all(type(value) in (int, float) for value in row)
            for row in rows
        ):
            raise self.invalid(key, f"Give a list of lists, each of {width} numbers")
        return rows

    def flag(self, key: str, default: bool) -> bool:
        if (word := str(self.get(key, default)).lower()) not in _FLAGS:
            raise self.invalid(key, "Give true or false")
        return _FLAGS[word]

    def text(self, key: str, default: str) -> str:
        if not isinstance(value := self.get(key, default), str):
            raise self.invalid(key, "Give text in quotes")
        return value

    def name(self, key: str, default: str) -> str:
        return self.text(key, default).strip().lower()

    def choice(self, key: str, default: str, meanings: Mapping[str, T]) -> T:
        if (name := self.name(key, default)) not in meanings:
            raise self.invalid(key, f"Choose one of {', '.join(meanings)}")
        return meanings[name]

    def _report(self, keys: tuple[str, ...], status: Status, note: str) -> list[str]:
        """Returns the keys that the file has, as it spells them."""
        self._known.update(keys)
        present = [key for key in keys if key in self.given]
        for key in present:
            before = self._reports.get(key)
            if before is not None and before.status == status == "mapped":
                self._reports[key] = KeyReport(status, f"{before.note}; {note}")
            elif before is None or (before.status != "unsupported" and status != "unneeded"):
                self._reports[key] = KeyReport(status, note)
        return [self._spelt[key] for key in present]

    def put(self, setting: str, value: Any, *keys: str, note: str = "") -> None:
        """Give one of Stretto's settings a value that came from these keys."""
        self.settings[setting] = value
        shown = f"{value!r}" if len(f"{value!r}") <= 60 else f"{len(value)} values"
        if present := self._report(keys, "mapped", f"{setting} = {shown} ({note})" if note else f"{setting} = {shown}"):
            self.origins[setting] = ", ".join(present)

    def copy(self, setting: str, key: str, default: bool | float) -> None:
        """The default's type says what the key must hold."""
        readers: dict[type, Any] = {bool: self.flag, int: self.integer, float: self.number}
        self.put(setting, readers[type(default)](key, default), key)

    def unneeded(self, why: str, *keys: str) -> None:
        """A table's name stands for all its keys. Keys that are already reported stay as they are."""
        self._known.update(keys)
        self._report(tuple(leaf for key in keys for leaf in self.under(key)), "unneeded", why)

    def unsupported(self, note: str, *keys: str, changes_model: bool) -> None:
        present = self._report(keys, "unsupported", note)
        names = ", ".join(present) or f"{keys[0]} (not in the file, so as the toolkit has it)"
        (self.refusals if changes_model else self.warnings).append(f"{names}: {note}.")

    def agrees(self, key: str) -> None:
        self._report((key,), "mapped", "the same in Stretto")

    def expect(self, key: str, value: Any, otherwise: str, *, changes_model: bool = True) -> None:
        """For a key whose only supported value is `value`. `otherwise` says what Stretto does instead."""
        found = self.flag(key, value) if isinstance(value, bool) else self.get(key, value)
        if same(found, value):
            self.agrees(key)
        else:
            self.unsupported(otherwise, key, changes_model=changes_model)

    def warn(self, key: str, harm: str) -> None:
        self.warnings.append(f"{self._spelt.get(key, key)}: {harm}.")

    def finish(self) -> dict[str, KeyReport]:
        """Mark the keys that nothing read as unknown, and return every report in the file's order and spelling."""
        absent = sorted(self._known - self.given.keys())
        for key, value in self.given.items():
            if key in self._reports:
                continue
            if value in (None, {}) and any(known.startswith(f"{key}.") for known in self._known):
                self.unneeded("it is empty, so the toolkit's defaults apply", key)
                continue
            table, _, name = key.rpartition(".")
            siblings = {known.rpartition(".")[2]: known for known in absent if known.rpartition(".")[0] == table}
            near = [siblings[found] for found in difflib.get_close_matches(name, siblings, 1, _MISSPELT_SIMILARITY)]
            namesakes = [known for known in absent if known.endswith(f".{name}")]
            near += difflib.get_close_matches(key, namesakes, 1, _MISSPELT_SIMILARITY)
            if near:
                note = f"unknown key; did you mean '{near[0]}'? It would have no effect"
                self.unsupported(note, key, changes_model=True)
            else:
                self.unsupported("unknown key, which has no effect here", key, changes_model=False)
        reports = {}
        for key, value in self.given.items():
            reports[self._spelt[key]] = self._reports[key]
            items = enumerate(value) if isinstance(value, list) else ()
            inner = leaves({f"{self._spelt[key]}.{index}": item for index, item in items if isinstance(item, Mapping)})
            reports |= {leaf: self._reports[key] for leaf, _ in inner}
        return reports
