"""`stretto doctor`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import stretto
from stretto.cli import options
from stretto.display import printable_lines
from stretto.ranks.place import place_from

_IGNORED = typer.Option(hidden=True)  # train's options that no step depends on, so that its command can be pasted


def doctor(
    dataset: options.Dataset,
    model: options.Model = None,
    size: options.Size = None,
    config: options.Config = None,
    assignments: options.Assignments = None,
    steps: options.Steps = None,
    epochs: options.Epochs = None,
    minutes: options.Minutes = None,
    batch_size: options.BatchSize = None,
    seed: options.Seed = None,
    precision: options.Precision = None,
    devices: options.Devices = None,
    reference: options.Reference = False,
    init: options.Init = None,
    accept_unsupported: options.AcceptUnsupported = False,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the measurements, for --compare.")] = None,
    compare: Annotated[Path | None, typer.Option(metavar="FILE", help="Set saved measurements beside these.")] = None,
    trace: Annotated[Path | None, typer.Option(metavar="FILE", help="Write one step's profile, for Perfetto.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    out: Annotated[Path | None, _IGNORED] = None,
    teacher: Annotated[Path | None, _IGNORED] = None,
    log_every: Annotated[int | None, _IGNORED] = None,
    save_every: Annotated[int | None, _IGNORED] = None,
) -> None:
    """Say what limits the speed of training with these options. No run is touched."""
    diagnosis = stretto.diagnose(
        dataset,
        model=model,
        size=size,
        config=config,
        settings=options.parse_assignments(assignments),
        steps=steps,
        epochs=epochs,
        minutes=minutes,
        batch_size=batch_size,
        seed=seed,
        precision=precision,
        devices=devices,
        reference=reference,
        init=init,
        accept_unsupported=accept_unsupported,
        save=save,
        compare=compare,
        trace=trace,
    )
    if not ((place := place_from()) and place.rank):
        print(json.dumps(asdict(diagnosis)) if as_json else printable_lines(diagnosis.text))
