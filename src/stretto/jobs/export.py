"""A run as an ONNX file, with a JSON file that says how to feed it. It needs the `export` extra."""

import json
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from stretto.errors import InputError
from stretto.files import StrPath, replacing, write_text
from stretto.models.glow_tts.model import GlowTts
from stretto.models.mb_melgan.model import MbMelGan
from stretto.text.symbols import SymbolTable
from stretto.voice.graphs import AcousticGraph, VocoderGraph
from stretto.voice.loading import Trained, load_trained
from stretto.voice.vocoding import load_vocoder, log_mel_range

if TYPE_CHECKING:
    from onnx import ModelProto

FORMAT_VERSION = 1
_OPSET = 18
_EXAMPLE_LENGTH = 64


@dataclass(frozen=True)
class ExportResult:
    onnx: Path
    json: Path
    inputs: list[str]
    output: str


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """It warns of its own deprecations, and of operators from packages that are not installed."""
    loggers = {
        logging.getLogger(name): logging.getLogger(name).level for name in ("torch.onnx", "onnx_ir", "onnxscript")
    }
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings(), torch.random.fork_rng(devices=[]):
            warnings.simplefilter("ignore")
            yield
    finally:
        for logger, level in loggers.items():
            logger.setLevel(level)


def _trace(graph: nn.Module, inputs: dict[str, Tensor], length: str, output: str, output_length: str) -> "ModelProto":
    """The first input's second dimension may have any size."""
    shapes = [{1: torch.export.Dim.DYNAMIC}, *[None] * (len(inputs) - 1)]
    with _quiet_exporter():
        program = torch.onnx.export(
            graph.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=[output],
            dynamic_shapes=tuple(shapes),
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        node.ClearField("metadata_props")  # stack traces, with this machine's paths
    model.graph.ClearField("value_info")
    for value, name in [(model.graph.input[0], length), (model.graph.output[0], output_length)]:
        value.type.tensor_type.shape.dim[1].dim_param = name
    return model


def _acoustic(trained: Trained) -> "ModelProto":
    assert isinstance(trained.model, GlowTts)
    tokens = torch.zeros(1, _EXAMPLE_LENGTH, dtype=torch.long)
    inputs = {"tokens": tokens, "speed": torch.ones(1), "noise": torch.zeros(1)}
    return _trace(AcousticGraph(trained.model, log_mel_range(trained.audio)), inputs, "length", "log_mel", "frames")


def _vocoder(trained: Trained) -> "ModelProto":
    assert isinstance(trained.model, MbMelGan)
    inputs = {"log_mel": torch.zeros(1, trained.model.settings.min_frames + _EXAMPLE_LENGTH, trained.audio.mel_bands)}
    return _trace(VocoderGraph(trained.model, log_mel_range(trained.audio)), inputs, "frames", "samples", "time")


def _joined(acoustic: "ModelProto", vocoder: "ModelProto") -> "ModelProto":
    from onnx import compose

    vocoder = compose.add_prefix(vocoder, "vocoder.", rename_inputs=False, rename_outputs=False)
    vocoder = compose.add_prefix(vocoder, "_", rename_edges=False, rename_outputs=False, rename_initializers=False)
    for model in (acoustic, vocoder):
        model.ClearField("metadata_props")
    return compose.merge_models(acoustic, vocoder, [("log_mel", vocoder.graph.input[0].name)])


def _description(trained: Trained, result: ExportResult, has_vocoder: bool) -> dict[str, Any]:
    description = {
        "format_version": FORMAT_VERSION,
        "models": [trained.family, *["mb-melgan"] * has_vocoder],
        "inputs": result.inputs,
        "output": result.output,
        "audio": trained.audio.model_dump(mode="json") | {"mel_max_hz": trained.audio.mel_top_hz},
    }
    if not isinstance(trained.model, GlowTts):
        return description
    ids, settings = SymbolTable(trained.text).ids, trained.model.settings
    return description | {
        "symbols": {symbol: index for symbol, index in ids.items() if len(symbol) == 1},
        "special_tokens": {name: index for name, index in ids.items() if len(name) > 1},
        "text": trained.text.model_dump(mode="json", exclude={"symbols", "special_tokens"}),
        "defaults": {"speed": settings.speed, "noise": settings.noise},
    }


def export(
    run: StrPath,
    out: StrPath,
    *,
    vocoder: StrPath | None = None,
    checkpoint: str | int = "latest",
    settings: Mapping[str, Any] | None = None,
) -> ExportResult:
    """Write a Glow-TTS or MB-MelGAN run to `out`, which ends in .onnx, and a .json file beside it.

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
    if not isinstance(trained.model, GlowTts | MbMelGan):
        raise InputError(
            f"{run}: holds a {trained.family}, and export is not offered for the Tacotrons, whose decoders loop a frame"
            " at a time. Glow-TTS and MB-MelGAN export; this voice speaks with 'stretto speak'."
        )
    if vocoder is not None and isinstance(trained.model, MbMelGan):
        raise InputError(f"{run}: holds a vocoder already. Leave out --vocoder, or give a Glow-TTS run as RUN.")
    second = None if vocoder is None else load_vocoder(Path(vocoder), trained)
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise InputError("Export needs onnx and onnxscript. Install Stretto with its extra: pip install '.[export]'")

    model = _acoustic(trained) if isinstance(trained.model, GlowTts) else _vocoder(trained)
    if second is not None:
        model = _joined(model, _vocoder(second))
    result = ExportResult(
        path, path.with_suffix(".json"), [value.name for value in model.graph.input], model.graph.output[0].name
    )
    with replacing(path) as partial:
        partial.write_bytes(model.SerializeToString())
        write_text(result.json, json.dumps(_description(trained, result, second is not None), indent=1) + "\n")
    return result
