"""`stretto doctor`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import stretto
from stretto.cli.options import Assignments, Dataset, Json, parse_assignments, with_run_options
from stretto.display import printable_lines
from stretto.ranks.place import place_from


@with_run_options()
def doctor(
    dataset: Dataset,
    assignments: Assignments = None,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the measurements, for --compare.")] = None,
    compare: Annotated[Path | None, typer.Option(metavar="FILE", help="Set saved measurements beside these.")] = None,
    trace: Annotated[Path | None, typer.Option(metavar="FILE", help="Write one step's profile, for Perfetto.")] = None,
    as_json: Json = False,
    out: Annotated[Path | None, typer.Option(hidden=True)] = None,  # so that train's command can be pasted
    **options: Any,
) -> None:
    """Say what limits the speed of training with these options. No run is touched."""
    settings = parse_assignments(assignments)
    diagnosis = stretto.diagnose(dataset, settings=settings, save=save, compare=compare, trace=trace, **options)
    if not ((place := place_from()) and place.rank):
        print(json.dumps(asdict(diagnosis)) if as_json else printable_lines(diagnosis.text))
