"""A file that Coqui's trainer saved, opened without running anything in it."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from stretto.errors import InputError
from stretto.formats.coqui.statistics import Inert
from stretto.runs.config_file import check_tables

_WEIGHT_NORM = {".weight_g": ".parametrizations.weight.original0", ".weight_v": ".parametrizations.weight.original1"}
_IDENTIFYING_TENSORS = {
    "glow-tts": "encoder.emb.weight",
    "tacotron": "last_linear.weight",
    "tacotron2": "encoder.lstm.weight_ih_l0",
    "mb-melgan": "model_g.pqmf_layer.H",
}


def _stand_ins() -> list[Any]:
    """Older checkpoints keep these beside the weights. Each is replaced by something that does nothing."""
    tables = ["builtins.dict", "collections.defaultdict"]
    objects = ["numpy.dtype", "numpy.core.multiarray.scalar", "numpy._core.multiarray.scalar", "TTS.utils.radam.RAdam"]
    # The loader files each stand-in under one name, so every name needs an object of its own.
    return [(lambda *_: {}, name) for name in tables] + [(type("Inert", (Inert,), {}), name) for name in objects]


@dataclass(frozen=True)
class CoquiCheckpoint:
    path: Path
    tensors: dict[str, Tensor]  # under the current names; a vocoder's begin with model_g or model_d
    config: dict[str, Any]  # empty in older files
    step: int
    r: int  # the reduction factor that training had reached; 0 if the file does not say

    def require_family(self, family: str, config: Path) -> None:
        if (tensor := _IDENTIFYING_TENSORS[family]) not in self.tensors:
            found = (f"a {other}" for other, name in _IDENTIFYING_TENSORS.items() if name in self.tensors)
            holds = next(found, "another model")
            raise InputError(
                f"{self.path}: lacks the tensor {tensor}, so it holds {holds} and not the {family} that {config}"
                " describes. Give the config that was saved beside it."
            )

    def rows(self, *names: str) -> tuple[str, int]:
        """The first of these matrices that it has, and its rows."""
        for name in names:
            if name in self.tensors and self.tensors[name].ndim == 2:
                return name, len(self.tensors[name])
        raise InputError(f"{self.path}: lacks the tensor {' or '.join(names)}. Give a whole checkpoint of Coqui's.")

    def embedding_rows(self) -> tuple[str, int]:
        """The embedding's name, and its rows."""
        return self.rows("embedding.weight", "encoder.emb.weight")

    def widest_r(self, bands: int) -> int:
        name, rows = self.rows("decoder.linear_projection.linear_layer.weight", "decoder.proj_to_mel.weight")
        if bands < 1 or rows % bands:
            raise InputError(
                f"{self.path}: tensor {name} has {rows} rows, which is no multiple of num_mels ({bands}). Give the"
                " config that was saved beside the checkpoint."
            )
        return rows // bands


def _is_from_before_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return torch.serialization.MAGIC_NUMBER.to_bytes(10, "little") in file.read(32)


def load_plain(path: Path) -> Any:
    try:
        with path.open("rb") as file, torch.serialization.safe_globals(_stand_ins()), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return torch.load(file, map_location="cpu", weights_only=True)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    except Exception as error:  # a damaged pickle can raise nearly anything
        if found := re.search(r"GLOBAL (\S+)", str(error)):
            raise InputError(
                f"{path}: holds a pickled {found[1]}, and loading that could run any code, so Stretto will not. If you"
                " trust the file, load it in Coqui's environment and save only its tensors:"
                " torch.save({'model': checkpoint['model']}, 'weights.pth')"
            ) from None
        if "not in the zipfile format" in str(error) and _is_from_before_zip(path):
            raise InputError(
                f"{path}: is in the format from before PyTorch 1.6, which this PyTorch cannot read safely. If you trust"
                " the file, save it again: torch.save(torch.load('FILE', weights_only=False), 'weights.pth')"
            ) from None
        raise InputError(
            f"{path}: is cut short, damaged or no PyTorch checkpoint. Copy Coqui's .pth file again."
        ) from None


def _renamed(tensors: Mapping[Any, Any], prefix: str) -> dict[str, Tensor]:
    renamed = {}
    for name, tensor in tensors.items():
        if isinstance(tensor, Tensor):
            stem, dot, leaf = str(name).removeprefix("module.").rpartition(".")
            renamed[prefix + stem + _WEIGHT_NORM.get(dot + leaf, dot + leaf)] = tensor.detach()
    return renamed


def read_checkpoint(path: Path) -> CoquiCheckpoint:
    saved = load_plain(path)
    weights = saved.get("model", saved) if isinstance(saved, Mapping) else None
    if not isinstance(weights, Mapping) or not (tensors := _renamed(weights, "")):
        raise InputError(f"{path}: has no tensors under the key 'model'. Give a checkpoint that Coqui's trainer saved.")
    if any(name.startswith("pqmf_layer.") for name in tensors):  # an older vocoder, with its networks apart
        discriminator = saved.get("model_disc")
        tensors = _renamed(weights, "model_g.")
        tensors |= _renamed(discriminator, "model_d.") if isinstance(discriminator, Mapping) else {}
    config = saved["config"] if isinstance(saved.get("config"), dict) else {}
    check_tables(path, config)
    step, r = (
        value if type(value) is int and value > 0 else 0
        for value in (saved.get("step"), saved.get("r", config.get("r")))
    )
    return CoquiCheckpoint(path, tensors, config, step, r)
