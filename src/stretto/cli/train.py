"""`stretto train`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import stretto
from stretto.cli.options import Assignments, Dataset, parse_assignments, speak_command, with_run_options
from stretto.display import Unfailing
from stretto.ranks.place import place_from


@with_run_options()
def train(
    dataset: Dataset,
    out: Annotated[
        Path | None, typer.Option(metavar="RUN", help="The run's folder; a run there resumes. Default: runs/DATASET.")
    ] = None,
    assignments: Assignments = None,
    **options: Any,
) -> None:
    """Train a voice, or resume its training."""
    result = stretto.train(dataset, out, settings=parse_assignments(assignments), **options)
    if (place := place_from()) and place.rank:
        return
    print(f"Saved at step {result.step}. Try: {speak_command(result.run, result.model)}", file=Unfailing(sys.stdout))
