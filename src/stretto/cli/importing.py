"""`stretto import`."""

import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import stretto
from stretto.cli.options import Assignments, Json, parse_assignments, speak_command, with_run_options
from stretto.display import printable, quoted


@with_run_options("accept_unsupported")
def import_run(
    config: Annotated[Path, typer.Argument(metavar="CONFIG", help="Coqui or Mozilla JSON, or TensorFlowTTS YAML.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for config.toml, and the weights.")],
    checkpoint: Annotated[Path | None, typer.Option(metavar="FILE", help="A .pth file of Coqui's.")] = None,
    assignments: Assignments = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Bring a config, and perhaps a checkpoint, from another toolkit."""
    report = stretto.import_run(config, out, checkpoint=checkpoint, settings=parse_assignments(assignments), **options)
    if as_json:
        print(json.dumps(asdict(report), default=str))
        return
    for key, account in report.keys.items():
        print(printable(f"{account.status:<12}{key}: {account.note}"))
    counts = Counter(account.status for account in report.keys.values())
    print(f"\n{report.model} from {report.toolkit}:", ", ".join(f"{n} {status}" for status, n in counts.most_common()))
    run, written = quoted(out), quoted(out / "config.toml")
    if report.step is None:
        print(f"Train it: stretto train DATASET --config {written} --out RUN")
        return
    print(f"Speak: {speak_command(out, report.model)}")
    print(f"Fine-tune: stretto train DATASET --init {run} --out RUN")
