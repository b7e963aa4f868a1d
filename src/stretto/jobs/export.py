"""A run as files that work without it: one voice file, a Piper voice, or plain ONNX."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

from stretto.errors import InputError
from stretto.files import StrPath, replacing, write_text
from stretto.formats import onnx
from stretto.formats.piper import PiperVoice
from stretto.runs import voice_file
from stretto.runs.checkpoints import RunState, weights_prefix
from stretto.voice.loading import Trained, held_out_clips, is_voice_file, load_trained
from stretto.voice.vocoding import load_vocoder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExportResult:
    onnx: Path  # for a voice file, both paths are that file
    json: Path
    inputs: list[str]
    output: str


def _state(trained: Trained) -> RunState:
    """With any changed settings, and without what names the trainer's files."""
    sections = {"audio": trained.audio, "text": trained.text, "model": trained.settings}
    config = trained.checkpoint.state.config | {name: each.model_dump(mode="json") for name, each in sections.items()}
    return RunState(step=trained.step, data_fingerprint="", config=config | {"data": {}})


def _write_voice_file(path: Path, trained: Trained, vocoder: Trained | None) -> ExportResult:
    tensors = trained.model.state_dict(prefix=weights_prefix("model"))
    if vocoder is not None:
        tensors |= vocoder.model.state_dict(prefix=voice_file.VOCODER + weights_prefix("model"))
    clips = held_out_clips(trained)
    contents = voice_file.Contents(
        model=_state(trained),
        vocoder=_state(vocoder) if vocoder else None,
        held_out=[clip.text for clip in clips],
        held_out_speakers=[clip.speaker for clip in clips if clip.speaker],
    )
    voice_file.write_voice_file(path, contents, tensors)
    return ExportResult(path, path, [trained.model.takes], (vocoder or trained).model.gives)


def _require_ours(path: Path, start: str) -> None:
    """The user named only the graph's file, so another may be replaced only if an export wrote it."""
    if path.exists() and not (path.is_file() and path.read_bytes().replace(b"\r", b"").startswith(start.encode())):
        raise InputError(f"{path}: is not from an export, and would be lost. Give -o another name.")


def _write_graph(path: Path, trained: Trained, vocoder: Trained | None, for_piper: bool) -> ExportResult:
    piper, models = PiperVoice(trained, vocoder) if for_piper else None, [trained, vocoder] if vocoder else [trained]
    described, tokens = Path(f"{path}.json") if piper else path.with_suffix(".json"), path.with_suffix(".tokens.txt")
    _require_ours(described, '{\n "stretto_version"' if piper else '{\n "format_version": 1,\n "models"')
    if piper:
        _require_ours(tokens, "_ 0\n^ 1\n$ 2\n")
        if trained.text.lexicon:
            log.warning("Piper reads text by itself, so it will not use this voice's lexicon.")
        if not trained.text.phonemes:
            log.warning("This voice reads characters, and Piper will not spell out numbers for it.")
    proto = reduce(onnx.join, map(onnx.trace, models))
    proto, description = (piper.graph(proto), piper.config()) if piper else (proto, onnx.describe(proto, *models))
    with replacing(path) as partial:
        partial.write_bytes(proto.SerializeToString())
        write_text(described, json.dumps(description, indent=1) + "\n")
        if piper:
            write_text(tokens, piper.tokens())
    return ExportResult(path, described, [value.name for value in proto.graph.input], proto.graph.output[0].name)


def export(
    run: StrPath,
    out: StrPath,
    *,
    vocoder: StrPath | None = None,
    checkpoint: str | int = "latest",
    settings: Mapping[str, Any] | None = None,
    format: str | None = None,
) -> ExportResult:
    """Write a run, and any `vocoder`, to `out`. The other arguments are as in `Voice.load`.

    A name that ends in .safetensors gets one voice file. One that ends in .onnx gets a graph with a JSON file beside
    it, which needs the `export` extra; with `format="piper"` that is a Piper voice.
    """
    path = Path(out)
    if format not in (None, "piper"):
        raise InputError(f"--format {format}: is not known. Give piper, or leave it out to go by the file's name.")
    if not (is_voice_file(path) and format is None) and (path.suffix.lower() != ".onnx" or path.is_dir()):
        other = "" if format else ", or in .safetensors for a voice file"
        raise InputError(f"{path}: cannot hold this export. Give -o a file name that ends in .onnx{other}.")
    trained = load_trained(Path(run), checkpoint, settings or {})
    second = load_vocoder(None if vocoder is None else Path(vocoder), trained)
    if is_voice_file(path):
        return _write_voice_file(path, trained, second)
    return _write_graph(path, trained, second, format == "piper")
