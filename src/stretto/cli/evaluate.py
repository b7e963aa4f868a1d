"""`stretto evaluate`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import stretto
from stretto.cli.options import (
    Assignments,
    Checkpoint,
    Json,
    Noise,
    Pitch,
    Run,
    Speaker,
    Speed,
    Vocoder,
    read_lines,
    synthesis_settings,
)
from stretto.display import printable


def _without_unnamed_speaker(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in fields if (name, value) != ("speaker", "")}


def evaluate(
    run: Run,
    vocoder: Vocoder = None,
    file: Annotated[Path | None, typer.Option(help="A sentence on each line. Default: the held-out ones.")] = None,
    speaker: Speaker = None,
    speed: Speed = None,
    noise: Noise = None,
    pitch: Pitch = None,
    checkpoint: Checkpoint = "latest",
    assignments: Assignments = None,
    recogniser: Annotated[
        str | None, typer.Option(help="Whisper or a CTC model. Default: wav2vec2 for English, else Whisper.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Score a voice, or a vocoder's resynthesis: word errors, predicted naturalness and likeness."""
    result = stretto.evaluate(
        run,
        vocoder=vocoder,
        sentences=None if file is None else [line for _, line in read_lines(file)],
        checkpoint=checkpoint,
        settings=synthesis_settings(assignments, speed=speed, noise=noise, pitch=pitch),
        recogniser=recogniser,
        speaker=speaker,
    )
    if as_json:
        print(json.dumps(asdict(result, dict_factory=_without_unnamed_speaker)))
        return
    for sentence in result.sentences:
        print(f"text:  {printable(sentence.text)}\nheard: {printable(sentence.heard)}\n")
    print(f"Step {result.step}, {len(result.sentences)} sentences: {result.wer:.1%} of words wrong,", end=" ")
    print(f"{result.cer:.1%} of characters.")
    if result.naturalness is not None:
        recorded = result.recordings_naturalness
        beside = "" if recorded is None else f", where the held-out recordings get {recorded:.2f}"
        print(f"Predicted naturalness: {result.naturalness:.2f} of 5{beside}.")
    if result.likeness is not None:
        print(f"Likeness to the speaker: {result.likeness:.2f} of 1. Other speakers get about 0.5 to 0.7.")
    for name, own in result.speakers.items():
        scores = {"naturalness": own.naturalness, "recordings": own.recordings_naturalness, "likeness": own.likeness}
        predicted = "".join(f", {kind} {score:.2f}" for kind, score in scores.items() if score is not None)
        print(f"  {name!r}: {own.wer:.1%} of words wrong{predicted}")
