"""Writing an export's files: one voice file, or a graph with what describes it."""

import hashlib
import json
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

from stretto.errors import InputError
from stretto.events import progress
from stretto.files import read_text, replacing
from stretto.formats import onnx
from stretto.formats.piper import PiperVoice
from stretto.overwriting import require_replaceable
from stretto.runs import voice_file
from stretto.runs.checkpoints import RunState, weights_prefix
from stretto.voice.loading import Stored, held_out_clips


@dataclass(frozen=True)
class ExportResult:
    path: Path
    description: Path | None  # the JSON file beside a graph
    inputs: list[str]
    output: str
    stopped: bool = False  # then nothing was written


def _state(trained: Stored) -> RunState:
    """With any changed settings, and without what names the trainer's files."""
    state, sections = (
        trained.checkpoint.state,
        {"audio": trained.audio, "text": trained.text, "model": trained.settings},
    )
    config = state.config | {name: each.model_dump(mode="json") for name, each in sections.items()}
    return RunState(step=state.step, data_fingerprint="", config=config | {"data": {}}, versions=state.versions)


def write_one_file(path: Path, trained: Stored, vocoder: Stored | None) -> ExportResult:
    tensors, clips = trained.model.state_dict(prefix=weights_prefix("model")), held_out_clips(trained)
    if vocoder is not None:
        tensors |= vocoder.model.state_dict(prefix=voice_file.VOCODER + weights_prefix("model"))
    contents = voice_file.Contents(model=_state(trained), vocoder=_state(vocoder) if vocoder else None)
    contents.held_out, contents.held_out_speakers = [c.text for c in clips], [c.speaker for c in clips if c.speaker]
    progress("writing", 1.0)
    voice_file.write_voice_file(path, contents, tensors)
    return ExportResult(path, None, [trained.model.takes], (vocoder or trained).model.gives)


def _parsed(path: Path, *keys: str) -> dict[str, Any]:
    """The file's JSON object if it has these keys, however it has been laid out since."""
    with suppress(InputError, ValueError, RecursionError):
        if isinstance(found := json.loads(read_text(path)), dict) and found.keys() >= set(keys):
            return found
    return {}


def write_graph(path: Path, trained: Stored, vocoder: Stored | None, for_piper: bool) -> ExportResult:
    piper, models = PiperVoice(trained, vocoder) if for_piper else None, [trained, vocoder] if vocoder else [trained]
    plain, config, tokens = path.with_suffix(".json"), Path(f"{path}.json"), path.with_suffix(".tokens.txt")
    earlier = [plain] if _parsed(plain, "format_version", "models", "inputs", "output", "audio") else []
    if before := _parsed(config, "stretto_version", "phoneme_id_map"):
        earlier.append(config)
        with suppress(InputError, TypeError):  # other tools' lists of tokens look alike
            listed = {line.rpartition(" ")[0] for line in read_text(tokens).splitlines() if line}
            earlier += [tokens] * (listed <= set(before["phoneme_id_map"]))
    require_replaceable((config, tokens) if piper else (plain,), earlier.__contains__)
    proto = reduce(onnx.join, (onnx.trace(each, place / len(models)) for place, each in enumerate(models)))
    proto, description = (piper.graph(proto), piper.config()) if piper else (proto, onnx.describe(proto, *models))
    graph, described = proto.SerializeToString(), config if piper else plain
    texts = {tokens: piper.tokens()} if piper else {}
    texts[described] = json.dumps(description | {"onnx_sha256": hashlib.sha256(graph).hexdigest()}, indent=1) + "\n"
    progress("writing", 1.0)
    # The old descriptions go first and the new ones come last, so a kill never leaves a graph beside another's.
    with ExitStack() as stack:
        for each, text in texts.items():
            stack.enter_context(replacing(each)).write_text(text, encoding="utf-8")
        stack.enter_context(replacing(path)).write_bytes(graph)
        for each in reversed(earlier):
            each.unlink()
    return ExportResult(path, described, [value.name for value in proto.graph.input], proto.graph.output[0].name)
