"""`stretto export`."""

from pathlib import Path
from typing import Annotated

import typer

import stretto
from stretto.cli.options import Assignments, Checkpoint, Run, parse_assignments


def export(
    run: Run,
    out: Annotated[Path, typer.Option("--out", "-o", metavar="FILE.onnx", help="A .json file is written beside it.")],
    vocoder: Annotated[Path | None, typer.Option(metavar="RUN", help="A vocoder's run to join to the voice.")] = None,
    checkpoint: Checkpoint = "latest",
    assignments: Assignments = None,
) -> None:
    """Write a voice, a vocoder or the two joined as ONNX. The Tacotrons do not export."""
    result = stretto.export(run, out, vocoder=vocoder, checkpoint=checkpoint, settings=parse_assignments(assignments))
    print(f"Wrote {result.onnx} ({', '.join(result.inputs)} -> {result.output}) and {result.json}")
