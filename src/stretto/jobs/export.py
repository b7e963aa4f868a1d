"""A run as files that work without it: one voice file, a Piper voice, or plain ONNX."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

from stretto.errors import InputError
from stretto.events import Log
from stretto.files import StrPath, replacing
from stretto.formats import onnx
from stretto.formats.piper import PiperVoice
from stretto.overwriting import require_replaceable
from stretto.runs import voice_file
from stretto.runs.checkpoints import RunState, weights_prefix
from stretto.voice.loading import Stored, held_out_clips, is_voice_file, open_voice
from stretto.voice.vocoding import load_vocoder

log = Log(__name__)


@dataclass(frozen=True)
class ExportResult:
    path: Path
    description: Path | None  # the JSON file beside a graph
    inputs: list[str]
    output: str


def _state(trained: Stored) -> RunState:
    """With any changed settings, and without what names the trainer's files."""
    sections = {"audio": trained.audio, "text": trained.text, "model": trained.settings}
    config = trained.checkpoint.state.config | {name: each.model_dump(mode="json") for name, each in sections.items()}
    return RunState(
        step=trained.step, data_fingerprint="", config=config | {"data": {}}, versions=trained.checkpoint.state.versions
    )


def _write_voice_file(path: Path, trained: Stored, vocoder: Stored | None) -> ExportResult:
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
    return ExportResult(path, None, [trained.model.takes], (vocoder or trained).model.gives)


def _is_ours(path: Path, start: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(2 * len(start)).replace(b"\r", b"").startswith(start.encode())


def _write_graph(path: Path, trained: Stored, vocoder: Stored | None, for_piper: bool) -> ExportResult:
    piper, models = PiperVoice(trained, vocoder) if for_piper else None, [trained, vocoder] if vocoder else [trained]
    plain, config, tokens = path.with_suffix(".json"), Path(f"{path}.json"), path.with_suffix(".tokens.txt")
    starts = {
        plain: f'{{\n "format_version": {onnx.FORMAT_VERSION},\n "models"',
        config: '{\n "stretto_version"',
        tokens: "_ 0\n^ 1\n$ 2\n",
    }
    # The user named only the graph's file, so another may be replaced only if an export wrote it.
    earlier = [each for each, start in starts.items() if _is_ours(each, start)]
    if tokens in earlier and config not in earlier:  # other tools' lists of tokens begin alike
        earlier.remove(tokens)
    require_replaceable((config, tokens) if piper else (plain,), earlier.__contains__)
    if piper and trained.text.lexicon:
        log.warning("Piper reads text by itself, so it will not use this voice's lexicon.")
    if piper and not trained.text.phonemes:
        log.warning("This voice reads characters, and Piper will not spell out numbers for it.")
    proto = reduce(onnx.join, map(onnx.trace, models))
    proto, description = (piper.graph(proto), piper.config()) if piper else (proto, onnx.describe(proto, *models))
    graph, described = proto.SerializeToString(), config if piper else plain
    texts = {tokens: piper.tokens()} if piper else {}
    texts[described] = json.dumps(description | {"onnx_sha256": hashlib.sha256(graph).hexdigest()}, indent=1) + "\n"
    # All is written before anything is replaced. Then the old descriptions go first and the new ones come last, so a
    # kill may leave a graph alone, but never beside another graph's.
    with ExitStack() as stack:
        for each, text in texts.items():
            stack.enter_context(replacing(each)).write_text(text, encoding="utf-8")
        stack.enter_context(replacing(path)).write_bytes(graph)
        for each in reversed(earlier):
            each.unlink()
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
    trained = open_voice(Path(run), checkpoint, settings)
    second = load_vocoder(None if vocoder is None else Path(vocoder), trained)
    if is_voice_file(path):
        return _write_voice_file(path, trained, second)
    return _write_graph(path, trained, second, format == "piper")
