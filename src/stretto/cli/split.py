"""`stretto split`."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import stretto
from stretto.cli.options import Json
from stretto.cli.reports import findings, show, wrapped
from stretto.display import clock, counted, excerpt, printable, quoted

_EXCERPT = 200


def _lines(report: "stretto.SplitReport") -> Iterator[str]:
    if report.left_out_text:
        yield "\nText left out:"
    for text in report.left_out_text:
        yield wrapped(f"  line {text.line}: ", f"{text.reason}: {excerpt(text.text, _EXCERPT)}", 6)
    if report.left_out_audio:
        yield "\nAudio left out:"
    for sound in report.left_out_audio:
        place = f"  {printable(sound.recording.name)} {clock(sound.start)} to {clock(sound.end)}: "
        yield wrapped(place, sound.reason + (f": {excerpt(sound.heard, _EXCERPT)}" if sound.heard else ""), 6)
    yield from findings("Kept, but doubtful:", report.doubtful)
    yield ""
    yield from (wrapped("", note, 2) for note in report.notes)
    if report.model_made:
        made = f"The transcripts are model-made, by {report.recogniser}. Read them, and correct them in metadata.csv."
        yield wrapped("", made, 2)
    kept, doubtful = sum(clip.end - clip.start for clip in report.clips), len({each.id for each in report.doubtful})
    clips = counted(len(report.clips), "clip")
    yield f"Wrote {clips} ({doubtful:,} doubtful), which hold {clock(kept)} of {clock(report.seconds)} recorded."
    if report.clips_in_dataset > len(report.clips):
        yield f"With those of its other recordings, the dataset has {report.clips_in_dataset:,}."
    # Beside the dataset, since two people's datasets may have one name.
    dataset = report.dataset if report.dataset.name not in ("", "..") else report.dataset.resolve()
    yield f"Next: stretto train {quoted(dataset)} --out {quoted(f'{dataset}-run')} --language {quoted(report.language)}"


def split(
    recordings: Annotated[list[Path], typer.Argument(metavar="RECORDING...", help="Audio, video, or folders.")],
    out: Annotated[Path, typer.Option(metavar="DATASET", help="The folder to add the clips to.")],
    text: Annotated[Path | None, typer.Option(metavar="FILE", help="What was read. Default: Whisper's words.")] = None,
    language: Annotated[str | None, typer.Option(metavar="CODE", help="Such as de. Default: detected.")] = None,
    recogniser: Annotated[str | None, typer.Option(help="A Whisper model. Default: openai/whisper-small.")] = None,
    speaker: Annotated[int | None, typer.Option(metavar="N", help="Of several people, the one to keep.")] = None,
    one_speaker: Annotated[bool, typer.Option("--one-speaker", help="It is all one person: do not check.")] = False,
    as_json: Json = False,
) -> None:
    """Cut long recordings into a dataset of clips with transcripts."""
    report = stretto.split(
        recordings, out, text=text, language=language, recogniser=recogniser, speaker=speaker, one_speaker=one_speaker
    )
    if as_json:
        print(json.dumps(asdict(report), default=str))
    else:
        show(_lines(report))
