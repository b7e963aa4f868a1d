"""The JSON file beside a graph. People edit it, so it records what was written, and a new export keeps the edits."""

import hashlib
import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stretto.errors import InputError
from stretto.events import Log
from stretto.files import read_text
from stretto.formats.piper import INFERENCE

log = Log(__name__)

Key = tuple[str, ...]

_RECORD = "as_exported"
_OF_THIS_EXPORT = {"stretto_version", "onnx_sha256", _RECORD}
_ID_MAPS = ("phoneme_id_map", "speaker_id_map")
_TABLES = ("audio", "language", "espeak", "inference", "defaults", "text")  # whose keys are edited one by one
PLAIN_KEYS = {"format_version", "models", "inputs", "output", "audio"}
PIPER_KEYS = {"stretto_version", "phoneme_id_map"}
_FIRST_KEYS = PLAIN_KEYS | {"symbols", "special_tokens", "speakers", "phoneme_type", "num_symbols", "num_speakers"}
_MAX_BYTES = 10_000_000


def read_description(path: Path, keys: set[str]) -> dict[str, Any]:
    """The file's JSON object if it has these keys, however it has been laid out since. Otherwise it is not ours."""
    try:
        found: dict[str, Any] = json.loads(read_text(path, _MAX_BYTES))
        if found.keys() >= keys:
            is_edited(found)  # raises if its maps or its record have lost their form
            return found
    except json.JSONDecodeError as error:
        if '"onnx_sha256"' in error.doc:
            raise InputError(
                f"{path}, line {error.lineno}: is no longer valid JSON ({error.msg}). Correct it to keep your edits, or"
                " delete it."
            ) from None
    except (InputError, ValueError, RecursionError, AttributeError, TypeError, LookupError):
        pass
    return {}


def _leaves(description: Mapping[str, Any]) -> dict[Key, Any]:
    leaves: dict[Key, Any] = {}
    for name, value in description.items():
        if name in _TABLES and isinstance(value, dict):
            leaves |= {(name, key): each for key, each in value.items()}
        elif name not in (*_OF_THIS_EXPORT, *_ID_MAPS):
            leaves[name,] = value
    return leaves


def _digest(value: Any) -> int:
    """Not the value itself, which a search and replace would change too. Some editors write 1.0 as 1."""
    return zlib.crc32(json.dumps(json.loads(json.dumps(value), parse_int=float), sort_keys=True).encode())


def _ids(value: Any) -> list[int]:
    return [int(each) for each in value] if isinstance(value, list) else [int(value)]


def _record(description: Mapping[str, Any]) -> dict[str, Any]:
    """A digest of each value, and for each map the name of each id. Of two names for one id, the first is its own."""
    record: dict[str, Any] = {"digests": {".".join(key): _digest(value) for key, value in _leaves(description).items()}}
    for name in (name for name in _ID_MAPS if name in description):
        owners = {ids[0]: key for key, value in reversed(description[name].items()) if len(ids := _ids(value)) == 1}
        record[name] = {str(index): owners[index] for index in sorted(owners)}
    return record


def _as_exported(old: Mapping[str, Any]) -> dict[str, Any]:
    if _RECORD in old:
        return dict(old[_RECORD])
    # The first exports had no record. What they always wrote alike, or never wrote, still shows an edit.
    first = {name: value for name, value in old.items() if name in (*_FIRST_KEYS, *_TABLES, *_ID_MAPS)}
    if "phoneme_id_map" in old:
        rate, voice = old["audio"]["sample_rate"], old["espeak"]["voice"]
        first |= {
            "inference": INFERENCE,
            "audio": {"sample_rate": rate, "quality": "medium" if rate > 16000 else "low"},
        }
        if "-" not in voice:
            first["language"] = dict.fromkeys(("code", "family"), old["language"]["family"])
    return _record(first)


def _edits(old: Mapping[str, Any]) -> dict[Key, Any]:
    digests = _as_exported(old)["digests"]
    return {key: value for key, value in _leaves(old).items() if digests.get(".".join(key)) != _digest(value)}


def is_edited(old: Mapping[str, Any]) -> bool:
    record = _as_exported(old)
    maps = [
        {key: _ids(value) for key, value in old.get(name, {}).items()}
        != {key: [int(index)] for index, key in record.get(name, {}).items()}
        for name in _ID_MAPS
    ]
    return bool(_edits(old)) or any(maps)


def _renumbered(old: Mapping[str, Any], names: Mapping[str, str], new: Mapping[str, Any]) -> dict[str, Any]:
    """`new`, with the entries that were added to `old`, changed or removed. `names` says what the old ids stood for."""
    merged = {key: value for key, value in new.items() if key in old or key not in names.values()}
    for key, value in old.items():
        meant = [names.get(str(index), "") for index in _ids(value)]
        if meant != [key] and all(name in new for name in meant):
            ids = [_ids(new[name])[0] for name in meant]
            merged[key] = ids if isinstance(value, list) else ids[0]
        elif not names:  # a name for a voice's only speaker
            merged.setdefault(key, value)
        elif meant != [key]:
            log.warning("The edited entry %r is dropped, since this voice lacks what it stood for.", key)
    return merged


def _with_edits(new: Mapping[str, Any], old: Mapping[str, Any]) -> dict[str, Any]:
    record, fresh, merged = _as_exported(old), _leaves(new), json.loads(json.dumps(new))
    for key, value in _edits(old).items():
        name = ".".join(key)
        # A value that the export itself has changed since, such as the sample rate, belongs to another voice.
        changed = key in fresh and record["digests"].get(name, _digest(fresh[key])) != _digest(fresh[key])
        if key == ("language", "code") and str(value).startswith(f"{fresh.get(('language', 'family'))}_"):
            changed = False
        if key == ("default_speaker_id",):
            changed = record.get("speaker_id_map") != _record(new).get("speaker_id_map")
        if changed and value != fresh.get(key):
            log.warning("%s had been edited to %r, which was for the earlier export. It is not kept.", name, value)
        else:
            (merged.setdefault(key[0], {}) if len(key) > 1 else merged)[key[-1]] = value
    for name in (name for name in _ID_MAPS if name in new and name in old):
        merged[name] = _renumbered(old[name], record.get(name, {}), new[name])
    return dict(merged)


def description_text(new: Mapping[str, Any], graph: bytes, old: Mapping[str, Any]) -> str:
    """`old` is the description that this one replaces, or empty."""
    own = {"onnx_sha256": hashlib.sha256(graph).hexdigest(), _RECORD: _record(new)}
    return json.dumps((_with_edits(new, old) if old else dict(new)) | own, indent=1) + "\n"
