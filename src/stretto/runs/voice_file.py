"""A voice in one safetensors file: its weights and settings, and its vocoder's, with nothing of the training."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from stretto.errors import InputError
from stretto.files import replacing
from stretto.runs.checkpoints import RunState
from stretto.runs.checksum import checksum
from stretto.runs.migration import FORMAT_VERSION, READABLE

SUFFIX = ".safetensors"
VOCODER = "vocoder/"  # begins the names of the vocoder's tensors
_FORMAT = "stretto-voice"


class Contents(BaseModel):
    model: RunState
    vocoder: RunState | None = None


def write_voice_file(path: Path, contents: Contents, tensors: Mapping[str, Tensor]) -> None:
    text, tensors = contents.model_dump_json(), {name: tensor.contiguous() for name, tensor in tensors.items()}
    header = {"format": _FORMAT, "format_version": str(FORMAT_VERSION), "contents": text}
    with replacing(path) as partial:
        partial.write_bytes(save(tensors, header | {"sha256": checksum(text, sorted(tensors.items()))}))


def read_voice_file(path: Path) -> tuple[Contents, dict[str, Tensor]]:
    """All of the file, checked and in memory, so that it may be replaced while the voice is in use."""
    remedy = "Give a run's folder, or a file that 'stretto export -o VOICE.safetensors' wrote."
    damaged = "Copy or download it again, or export it anew."
    try:
        with safe_open(path, "pt") as file:
            header = file.metadata() or {}
            if header.get("format") != _FORMAT:
                if {"contents", "sha256"} <= header.keys():
                    raise InputError(f"{path}: has a damaged header. {damaged}")
                what = "one checkpoint of a run" if "state" in header else "not a Stretto voice"
                raise InputError(f"{path}: is {what}. {remedy}")
            if (version := header.get("format_version", "")) not in map(str, READABLE):
                raise InputError(
                    f"{path}: has format {version!r}, and this Stretto reads {FORMAT_VERSION}. Upgrade Stretto."
                    " If that does not help, the file is damaged."
                )
            tensors = {name: file.get_tensor(name).clone() for name in sorted(file.keys())}
    except (SafetensorError, RuntimeError) as error:
        raise InputError(f"{path}: is cut short, damaged or not a safetensors file ({error}). {damaged}") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror or error}). Check the path.") from None
    if header.get("sha256") != checksum(header.get("contents", ""), sorted(tensors.items())):
        raise InputError(f"{path}: is damaged, as its checksum does not match. {damaged}")
    try:
        return Contents.model_validate_json(header["contents"]), tensors
    except (KeyError, ValidationError):
        raise InputError(f"{path}: does not describe a voice. {remedy}") from None
