"""The on-disk cache. Everything in it can be rebuilt, and several processes may use it at once."""

import hashlib
import os
import re
from pathlib import Path
from typing import Any

import platformdirs

from stretto.errors import InputError
from stretto.events import Log
from stretto.files import write_text
from stretto.sealed import seal, unseal

log = Log(__name__)

# Raise this when a change alters how it is stored, or what is computed from the same input and settings.
_VERSION = 4


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def cache_root() -> Path:
    return Path(os.environ.get("STRETTO_CACHE") or platformdirs.user_cache_dir("stretto")).expanduser()


def cache_path(kind: str, key: str) -> Path:
    return cache_root() / f"v{_VERSION}" / kind / digest(key.encode(errors="surrogateescape"))


def dataset_folder(metadata: Path) -> Path:
    """All that is cached for one dataset, under a name that its owner will know."""
    source = metadata.resolve()
    home = source if source.is_dir() else source.parent.parent if source.parent.name == "etc" else source.parent
    path = cache_path("datasets", str(source))
    return path.with_name(f"{re.sub(r'[^A-Za-z0-9_.]+', '-', home.name).strip('.-')[:40] or 'data'}-{path.name[:12]}")


def read_index(path: Path) -> dict[str, Any]:
    """A cached JSON object; empty if it is absent or damaged."""
    try:
        return unseal(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError):
        log.warning("%s is damaged; rebuilding it.", path)
        return {}


def write_index(path: Path, index: dict[str, Any]) -> None:
    """What an index holds only saves time, so a cache that is read-only or full stops nothing here."""
    try:
        write_text(path, seal(index))
    except InputError as error:
        log.warning("The next start will be slower. %s", error)
