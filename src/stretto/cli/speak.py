"""`stretto speak`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

import stretto
from stretto.cli.options import (
    Assignments,
    Checkpoint,
    Noise,
    Pitch,
    Run,
    Speed,
    Vocoder,
    read_lines,
    synthesis_settings,
)
from stretto.errors import InputError
from stretto.text.sentences import check_length


def _speech_jobs(text: str | None, file: Path | None, out: Path) -> list[tuple[str, str, Path]]:
    """For each WAV to write: where its text came from, the text, and its path."""
    if text is not None and file is None:
        if out.suffix.lower() != ".wav" or out.is_dir():
            raise InputError(f"{out}: speech is written as one WAV file. Give -o a file name that ends in .wav.")
        return [("TEXT", text, out)]
    if text is not None or file is None:
        raise InputError("Give either TEXT or --file LINES.txt.")
    lines = read_lines(file)
    return [(f"{file}, line {number}", line, out / f"{n:04d}.wav") for n, (number, line) in enumerate(lines, 1)]


@contextmanager
def _blaming(origin: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None


def speak(
    run: Run,
    out: Annotated[Path, typer.Option("--out", "-o", help="A WAV file; with --file, a folder.")],
    text: Annotated[str | None, typer.Argument(metavar="[TEXT]", help="What to say.")] = None,
    file: Annotated[
        Path | None, typer.Option(help="Speak each line that is not blank, to OUT/0001.wav and on.")
    ] = None,
    vocoder: Vocoder = None,
    speed: Speed = None,
    noise: Noise = None,
    pitch: Pitch = None,
    checkpoint: Checkpoint = "latest",
    assignments: Assignments = None,
    seed: Annotated[int, typer.Option(help="Another seed gives another reading.")] = 0,
) -> None:
    """Speak text with a trained voice."""
    jobs = _speech_jobs(text, file, out)
    for origin, line, _ in jobs:
        with _blaming(origin):
            check_length(line)
    settings = synthesis_settings(assignments, speed=speed, noise=noise, pitch=pitch)
    voice = stretto.Voice.load(run, vocoder=vocoder, checkpoint=checkpoint, settings=settings)
    for origin, line, path in jobs:
        with _blaming(origin):
            speech = voice.speak(line, seed=seed)
        speech.save(path)
        print(f"Wrote {path} ({speech.seconds:.1f} s)")
