"""Other toolkits' config files, JSON with comments or YAML, as nested tables."""

import json
import logging
import re
from pathlib import Path
from typing import Any

import json5
import yaml

from stretto.errors import InputError
from stretto.runs.config_file import MAX_DEPTH, check_tables, too_deep

log = logging.getLogger(__name__)

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*"?|//.*|/\*(?s:.*?)(?:\*/|\Z)')
_TOML_LINE = re.compile(r"\s*(\[[\w.\"' -]+\]\s*(#|$)|[\w.\"' -]+=)")


def syntax_of(path: Path, text: str) -> str:
    """One of "toml", "json" and "yaml". The first line that says anything decides; the file's name breaks a tie."""
    first = next((line for line in map(str.strip, text.split("\n")) if line and not line.startswith("#")), "")
    if first.startswith(("{", "//", "/*")):
        return "json"
    if _TOML_LINE.match(first):
        return "toml"
    if re.match(r"---|%YAML|[\w\"' -]+:(\s|$)", first):
        return "yaml"
    return {".json": "json", ".yaml": "yaml", ".yml": "yaml"}.get(path.suffix.lower(), "toml")


def _table(path: Path, pairs: list[tuple[Any, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if table.get(str(key), value) != value:
            log.warning("%s gives '%s' twice. As in its own toolkit, the last counts.", path, key)
        table[str(key)] = value
    return table


def _parse_json(path: Path, text: str) -> Any:
    depth = 0
    for bracket in re.findall(r"[\[\]{}]", _STRING_OR_COMMENT.sub("", text)):
        depth += 1 if bracket in "[{" else -1
        if depth > MAX_DEPTH:
            raise too_deep(path)
    try:
        try:
            return json.loads(text, object_pairs_hook=lambda pairs: _table(path, pairs))
        except json.JSONDecodeError:  # json5 reads comments and trailing commas, but is far slower
            return json5.loads(text, object_pairs_hook=lambda pairs: _table(path, list(pairs)))
    except (ValueError, RecursionError) as error:
        line = re.match(r"<string>:(\d+) (.*)", str(error))
        if line is None:
            raise InputError(f"{path}: not valid JSON ({error}). Correct it.") from None
        raise _syntax_error(path, text, "JSON", int(line[1]), line[2]) from None


def _parse_yaml(path: Path, text: str) -> Any:
    try:
        depth = 0
        for event in yaml.parse(text, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise too_deep(path)
        loader = yaml.SafeLoader(text)
        root = loader.get_single_node()
        _check_nodes(path, root)
        return None if root is None else loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise _syntax_error(path, text, "YAML", line, str(error.problem)) from None
    except (yaml.YAMLError, ValueError, KeyError, AttributeError) as error:  # the last three from tagged values
        raise InputError(f"{path}: not valid YAML ({error}). Correct it.") from None


def _check_nodes(path: Path, root: yaml.Node | None) -> None:
    """Aliases can make a small file stand for a vast one, so it is measured before it is built."""

    def children(node: object) -> list[Any]:
        if not isinstance(node, yaml.MappingNode):
            return node.value if isinstance(node, yaml.SequenceNode) else []
        scalars = [(key, value) for key, value in node.value if isinstance(value, yaml.ScalarNode)]
        _table(path, [(key.value, value.value) for key, value in scalars if isinstance(key, yaml.ScalarNode)])
        return [part for pair in node.value for part in pair]

    check_tables(path, root, children)


def _syntax_error(path: Path, text: str, syntax: str, line: int, cause: str) -> InputError:
    keys = re.findall(r'(?m)(?:^|[{,])\s*"?(\w+)"?\s*:', "\n".join(text.split("\n")[:line]))
    where = f", at or after the key '{keys[-1]}'" if keys else ""
    return InputError(
        f"{path}, line {line}{where}: not valid {syntax} ({cause}). Correct it, or copy the file again if it is cut"
        " short."
    )


def parse_document(path: Path, text: str, syntax: str) -> dict[str, Any]:
    tables = _parse_json(path, text) if syntax == "json" else _parse_yaml(path, text)
    if not isinstance(tables, dict) or not tables:
        raise InputError(f"{path}: holds no table of settings. Give the config that the other toolkit trained with.")
    check_tables(path, tables)
    return tables
