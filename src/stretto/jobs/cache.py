"""Showing what the cache holds, and freeing it."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from stretto.data.cache.locations import cache_root

# STRETTO_CACHE may name a folder that also holds the user's own files. Stretto's all end in a hash.
_OURS = re.compile(r"v\d+/(datasets/.+-[0-9a-f]{12}|[a-z]+/[0-9a-f]{32})")


@dataclass(frozen=True)
class CacheEntry:
    name: str  # a dataset's folder, or a kind of small record
    bytes: int
    freed: int = 0


@dataclass(frozen=True)
class CacheReport:
    folder: Path
    entries: list[CacheEntry]


def _files(entry: Path) -> Iterator[tuple[Path, int]]:
    for path in entry.rglob("*") if entry.is_dir() else [entry]:
        with suppress(OSError):  # another process may remove it meanwhile
            if path.is_file() and path.name != "lock":
                yield path, path.stat().st_size


def _free(entry: Path) -> int:
    """The bytes freed. A run that is training has mapped its files, and they outlive their names."""
    freed = 0
    with ExitStack() as held:
        try:
            for lock in sorted(entry.rglob("lock")) if entry.is_dir() else ():
                held.enter_context(FileLock(lock, timeout=0))
        except (Timeout, OSError):  # it is being prepared, or is not ours to change
            return 0
        # Locks and folders stay, since another process may be about to wait on them.
        for path, size in list(_files(entry)):
            with suppress(OSError):  # Windows keeps a file that is mapped
                path.unlink()
                freed += size
    return freed


def cache(*, clean: bool = False) -> CacheReport:
    """List the cache. With `clean`, also free all of it that is not being prepared at this moment."""
    root, totals = cache_root(), dict[str, tuple[int, int]]()
    for entry in sorted(root.glob("v*/*/*")):
        if _OURS.fullmatch(entry.relative_to(root).as_posix()) and not entry.is_symlink():
            name = entry.name if entry.parent.name == "datasets" else entry.parent.name
            size, freed = totals.get(name, (0, 0))
            totals[name] = size + sum(each for _, each in _files(entry)), freed + (_free(entry) if clean else 0)
    return CacheReport(root, [CacheEntry(name, size, freed) for name, (size, freed) in totals.items() if size])
