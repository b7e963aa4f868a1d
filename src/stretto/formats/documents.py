"""Other toolkits' config files, JSON with comments or YAML, as nested tables."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import json5
import yaml

from stretto.display import excerpt
from stretto.errors import InputError
from stretto.events import Log
from stretto.runs.config_file import check_tables

log = Log(__name__)


def syntax_of(path: Path) -> str:
    return {".json": "json", ".jsonc": "json", ".json5": "json", ".yaml": "yaml", ".yml": "yaml"}.get(
        path.suffix.lower(), "toml"
    )


def _table(path: Path, pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if table.get(str(key), value) != value:
            log.warning("%s gives %s twice. As in its own toolkit, the last counts.", path, excerpt(str(key)))
        table[str(key)] = value
    return table


def _parse_json(path: Path, text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=lambda pairs: _table(path, pairs))
    except json.JSONDecodeError:  # json5 reads comments, but cannot replace json: it splits escaped surrogate pairs
        return json5.loads(text, object_pairs_hook=lambda pairs: _table(path, pairs))


def _parse_yaml(path: Path, text: str) -> Any:
    def children(node: object) -> list[Any]:
        if isinstance(node, yaml.ScalarNode):
            return [node.value]
        if not isinstance(node, yaml.MappingNode):
            return node.value if isinstance(node, yaml.SequenceNode) else []
        scalars = [pair for pair in node.value if all(isinstance(part, yaml.ScalarNode) for part in pair)]
        _table(path, [(key.value, value.value) for key, value in scalars])  # to warn of a repeated key
        return [part for pair in node.value for part in pair]

    # Aliases can make a small file stand for a vast one, so it is measured before it is built.
    check_tables(path, yaml.compose(text, yaml.SafeLoader), children)
    return yaml.safe_load(text)


def parse_document(path: Path, text: str, syntax: str) -> dict[str, Any]:
    try:
        tables = _parse_json(path, text) if syntax == "json" else _parse_yaml(path, text)
    except (yaml.YAMLError, ValueError, RecursionError, KeyError, AttributeError) as error:  # the last two from tags
        cause = re.sub(r'<string>:|in "<unicode string>", line ', "line ", str(error))
        raise InputError(
            f"{path}: not valid {syntax.upper()}: {cause}\nCorrect it, or copy the file again if it is cut short."
        ) from None
    if not isinstance(tables, dict) or not tables:
        raise InputError(f"{path}: holds no table of settings. Give the config that the other toolkit trained with.")
    check_tables(path, tables)
    return tables
