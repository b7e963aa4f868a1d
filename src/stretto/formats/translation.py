"""Another toolkit's config as Stretto's settings."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stretto.errors import InputError
from stretto.events import Log
from stretto.formats.coqui.config import translate_coqui
from stretto.formats.coqui.weights.checkpoint import CoquiCheckpoint
from stretto.formats.key_map import KeyMap, KeyReport
from stretto.formats.tensorflowtts import is_tensorflowtts, translate_tensorflowtts

log = Log(__name__)


@dataclass(frozen=True)
class Translation:
    toolkit: str
    settings: dict[str, Any]  # dotted
    origins: dict[str, str]  # for each setting, the source's keys
    keys: dict[str, KeyReport]
    warnings: list[str]
    vocabulary: list[str]  # the symbol of each row of the source's embedding


def translate(
    path: Path, tables: dict[str, Any], accept_unsupported: bool, checkpoint: CoquiCheckpoint | None = None
) -> Translation:
    key_map = KeyMap(path, tables, None if checkpoint is None else checkpoint.config)
    vocabulary: list[str] = []
    if not is_tensorflowtts(key_map):
        toolkit, vocabulary = translate_coqui(key_map, checkpoint)
    elif checkpoint is None:
        toolkit = translate_tensorflowtts(key_map)
    else:
        raise InputError(
            f"{path}: is a TensorFlowTTS config, and only Coqui's checkpoints import. Leave out --checkpoint."
        )
    keys = key_map.finish()
    if key_map.refusals and not accept_unsupported:
        raise InputError(
            f"{path}: Stretto cannot build the model that this describes."
            + "".join(f"\n  {refusal}" for refusal in key_map.refusals)
            + "\nCorrect these keys, or add --accept-unsupported to go on without them."
        )
    warnings = key_map.refusals + key_map.warnings
    for warning in warnings:
        log.warning("%s: %s", path, warning)
    return Translation(toolkit, key_map.settings, key_map.origins, keys, warnings, vocabulary)
