"""`stretto train`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import stretto
from stretto.cli.options import (
    AcceptUnsupported,
    Assignments,
    BatchSize,
    Config,
    Dataset,
    Devices,
    Epochs,
    Init,
    Minutes,
    Model,
    Precision,
    Reference,
    Seed,
    Size,
    Speakers,
    Steps,
    parse_assignments,
    speak_command,
)
from stretto.display import Unfailing
from stretto.ranks.place import place_from


def train(
    dataset: Dataset,
    out: Annotated[Path, typer.Option(metavar="RUN", help="The run's folder. An existing run is resumed.")],
    model: Model = None,
    size: Size = None,
    config: Config = None,
    assignments: Assignments = None,
    steps: Steps = None,
    epochs: Epochs = None,
    minutes: Minutes = None,
    batch_size: BatchSize = None,
    seed: Seed = None,
    log_every: Annotated[int | None, typer.Option(help="Steps between rows of metrics.")] = None,
    save_every: Annotated[int | None, typer.Option(help="Steps between checkpoints.")] = None,
    precision: Precision = None,
    devices: Devices = None,
    reference: Reference = False,
    init: Init = None,
    teacher: Annotated[
        Path | None, typer.Option(metavar="RUN", help="Train a vocoder on this acoustic model's mels.")
    ] = None,
    audio_from: Annotated[
        Path | None, typer.Option(metavar="RUN", help="Take this voice's audio settings, for a vocoder that fits it.")
    ] = None,
    speakers: Speakers = False,
    accept_unsupported: AcceptUnsupported = False,
) -> None:
    """Train a model, or resume its training."""
    result = stretto.train(
        dataset,
        out,
        model=model,
        size=size,
        config=config,
        settings=parse_assignments(assignments),
        steps=steps,
        epochs=epochs,
        minutes=minutes,
        batch_size=batch_size,
        seed=seed,
        log_every=log_every,
        save_every=save_every,
        precision=precision,
        devices=devices,
        reference=reference,
        init=init,
        teacher=teacher,
        audio_from=audio_from,
        speakers=speakers,
        accept_unsupported=accept_unsupported,
    )
    if (place := place_from()) and place.rank:
        return
    print(f"Saved at step {result.step}. Try: {speak_command(out, result.model)}", file=Unfailing(sys.stdout))
