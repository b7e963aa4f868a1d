"""A run as an ONNX file, with a JSON file that says how to feed it. It needs the `export` extra."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

from stretto.errors import InputError
from stretto.files import StrPath, replacing, write_text
from stretto.formats import onnx
from stretto.voice.loading import load_trained
from stretto.voice.vocoding import load_vocoder


@dataclass(frozen=True)
class ExportResult:
    onnx: Path
    json: Path
    inputs: list[str]
    output: str


def export(
    run: StrPath,
    out: StrPath,
    *,
    vocoder: StrPath | None = None,
    checkpoint: str | int = "latest",
    settings: Mapping[str, Any] | None = None,
) -> ExportResult:
    """Write a run to `out`, which ends in .onnx, and a .json file beside it.

    With a `vocoder` run, one graph goes from tokens to samples. The other arguments are as in `Voice.load`.
    """
    path = Path(out)
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise InputError(f"{path}: the voice is written as one ONNX file. Give -o a file name that ends in .onnx.")
    if path.with_suffix(".json").is_file() and b'"output"' not in path.with_suffix(".json").read_bytes():
        raise InputError(
            f"{path.with_suffix('.json')}: is not from an export, and would be lost. Give -o another name."
        )
    trained = load_trained(Path(run), checkpoint, settings or {})
    vocoders = [] if vocoder is None else [load_vocoder(Path(vocoder), trained)]
    proto = reduce(onnx.join, map(onnx.trace, [trained, *vocoders]))
    description = onnx.describe(proto, trained, *vocoders)
    with replacing(path) as partial:
        partial.write_bytes(proto.SerializeToString())
        write_text(path.with_suffix(".json"), json.dumps(description, indent=1) + "\n")
    return ExportResult(path, path.with_suffix(".json"), description["inputs"], description["output"])
