"""Config files: TOML with a format version."""

import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import tomli_w

from stretto.errors import InputError
from stretto.files import read_text, write_text
from stretto.settings import Settings

FORMAT_VERSION = 1
# For any toolkit's config. Real ones are about 10 KB, 4 deep and 300 values.
_MAX_BYTES = 256 << 10
_MAX_DEPTH = 32
_MAX_VALUES = 20_000
# tomllib's time and memory grow with the square of a dotted key's parts, so the size cap alone does not bound them.
_DEEP_KEY = re.compile(rf"(?m)(?:^|[{{,])[\[ \t]{{0,80}}(?:[\w-]+[ \t]*\.[ \t]*){{{_MAX_DEPTH}}}")


def read_config_text(path: Path) -> str:
    return read_text(path, _MAX_BYTES)


def _children(value: Any) -> Iterable[Any]:
    return value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else ()


def check_tables(path: Path, root: Any, children: Callable[[Any], Iterable[Any]] = _children) -> None:
    """Refuse a parsed config that is too deep or too large, as YAML's aliases can make a small file."""
    pending, count = [(root, 0)], 0
    while pending:
        value, depth = pending.pop()
        count += 1
        if depth > _MAX_DEPTH or count > _MAX_VALUES:
            excess = f"{_MAX_DEPTH} levels" if depth > _MAX_DEPTH else f"{_MAX_VALUES:,} values"
            raise InputError(f"{path}: has more than {excess}, the limit for a config. Check that it is the right one.")
        pending += [(child, depth + 1) for child in children(value)]


def read_config(path: Path) -> dict[str, Any]:
    return parse_config(path, read_config_text(path))


def parse_config(path: Path, text: str) -> dict[str, Any]:
    """The file's tables. A file without `format_version` is taken to be of the current format."""
    if _DEEP_KEY.search(text):
        raise InputError(f"{path}: has a key of more than {_MAX_DEPTH} levels. Check that it is the right file.")
    try:
        tables = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}. Any run's config.toml shows the form.") from None
    check_tables(path, tables)
    version = tables.get("format_version", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path}: has format_version {version!r}, and this Stretto reads {FORMAT_VERSION}. Upgrade Stretto."
        )
    return tables


def write_config(path: Path, tables: Mapping[str, Any]) -> None:
    write_text(path, tomli_w.dumps(tables))


def require_same_fixed(run: Path, trained: Mapping[str, Any], wanted: Mapping[str, Settings]) -> None:
    """Refuse `wanted` sections that differ, in what the weights depend on, from the tables they were trained with."""
    changes = []
    for section, settings in wanted.items():
        before = type(settings).model_validate(trained[section]).fixed()
        changes += [
            f"\n  {section}.{key}: trained with {before[key]!r}, now {value!r}"
            for key, value in settings.fixed().items()
            if value != before[key]
        ]
    if changes:
        raise InputError(
            f"{run}: its weights depend on settings that now differ. Restore them, or train into another folder."
            + "".join(changes)
        )
