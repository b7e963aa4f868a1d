"""The one rule for overwriting: a file is replaced only if the user named that very file, or if Stretto wrote it."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from stretto.errors import InputError


def require_replaceable(paths: Iterable[Path], is_ours: Callable[[Path], bool] = lambda _: False) -> None:
    """`paths` are those that a command would write though the user did not name them. An empty folder is nobody's."""
    for path in paths:
        if os.path.lexists(path) and not (path.is_dir() and not any(path.iterdir())) and not is_ours(path):
            raise InputError(
                f"{path}: would be overwritten, and is not known to be as Stretto wrote it. Move it away, or write the"
                " output somewhere else."
            )
