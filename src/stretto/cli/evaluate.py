"""`stretto evaluate`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import stretto
from stretto.cli.options import (
    Assignments,
    Checkpoint,
    Json,
    Noise,
    Run,
    Speed,
    Vocoder,
    read_lines,
    synthesis_settings,
)


def evaluate(
    run: Run,
    vocoder: Vocoder = None,
    file: Annotated[Path | None, typer.Option(help="A sentence on each line. Default: the held-out ones.")] = None,
    speed: Speed = None,
    noise: Noise = None,
    checkpoint: Checkpoint = "latest",
    assignments: Assignments = None,
    recogniser: Annotated[
        str | None, typer.Option(help="Whisper or a CTC model. Default: wav2vec2 for English, else Whisper.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Score how well a speech recogniser understands a voice, or a vocoder's resynthesis."""
    result = stretto.evaluate(
        run,
        vocoder=vocoder,
        sentences=None if file is None else [line for _, line in read_lines(file)],
        checkpoint=checkpoint,
        settings=synthesis_settings(assignments, speed, noise),
        recogniser=recogniser,
    )
    if as_json:
        print(json.dumps(asdict(result)))
        return
    for sentence in result.sentences:
        print(f"text:  {sentence.text}\nheard: {sentence.heard}\n")
    print(f"Step {result.step}, {len(result.sentences)} sentences: {result.wer:.1%} of words wrong,", end=" ")
    print(f"{result.cer:.1%} of characters.")
