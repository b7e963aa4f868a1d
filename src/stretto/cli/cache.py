"""`stretto cache`."""

from typing import Annotated

import typer
from rich.filesize import decimal

import stretto


def cache(
    clean: Annotated[bool, typer.Option("--clean", help="Free it. Runs that are training go on.")] = False,
) -> None:
    """Show what the cache holds. All of it can be made again."""
    report = stretto.cache(clean=clean)
    for entry in report.entries:
        kept = "  (in use, and kept)" if clean and entry.freed < entry.bytes else ""
        print(f"{decimal(entry.bytes):>10}  {entry.name}{kept}")
    if clean:
        print(f"Freed {decimal(sum(entry.freed for entry in report.entries))} of {report.folder}")
    else:
        print(f"{decimal(sum(entry.bytes for entry in report.entries))} in {report.folder}. --clean frees it.")
