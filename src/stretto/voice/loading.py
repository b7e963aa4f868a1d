"""A run's model, ready for synthesis."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from stretto.audio.settings import AudioSettings
from stretto.errors import InputError
from stretto.models.base import Model, ModelSettings
from stretto.models.families import FAMILIES
from stretto.runs.checkpoints import Checkpoint
from stretto.runs.config_file import require_same_fixed
from stretto.runs.folder import RunFolder
from stretto.settings import Layers
from stretto.text.lexicon import with_lexicon_read
from stretto.text.settings import TextSettings
from stretto.text.symbols import SymbolTable


@dataclass(frozen=True)
class Trained:
    run: RunFolder
    family: str
    model: Model
    audio: AudioSettings
    text: TextSettings
    settings: ModelSettings
    step: int


def _choose(run: RunFolder, wanted: str | int) -> Checkpoint:
    if wanted == "latest":
        chosen = run.checkpoints.latest()
    elif wanted == "best":
        chosen = run.checkpoints.best()
    else:
        chosen = next((found for found in run.checkpoints.intact() if str(found.state.step) == str(wanted)), None)
    if chosen is None:
        steps = ", ".join(str(found.state.step) for found in run.checkpoints.intact())
        remedy = f"Choose 'latest' or one of these steps: {steps}." if steps else "Train, or import with --checkpoint."
        raise InputError(f"{run.checkpoints.folder}: has no '{wanted}' checkpoint. {remedy}")
    return chosen


def open_run(path: Path, wanted: str | int) -> tuple[RunFolder, dict[str, Any], Checkpoint]:
    """A run's folder, its config file's tables, and the wanted checkpoint."""
    if path.is_file() and path.suffix in (".pth", ".pt", ".tar"):
        raise InputError(
            f"{path}: is another toolkit's checkpoint. Make a run of it first: stretto import CONFIG --checkpoint"
            f" {path} --out RUN"
        )
    run = RunFolder(path)
    stored = run.stored_config()
    if stored is None:
        raise InputError(f"{path}: is not a run, as it has no config.toml. Give the folder that 'train --out' wrote.")
    return run, stored, _choose(run, wanted)


def load_trained(path: Path, wanted: str | int, overrides: Mapping[str, Any]) -> Trained:
    run, stored, checkpoint = open_run(path, wanted)
    family = checkpoint.state.config["family"]
    if family not in FAMILIES:
        raise InputError(f"{checkpoint.path}: holds a '{family}' model, which this Stretto lacks. Upgrade Stretto.")
    kind = FAMILIES[family]
    sections: dict[str, Any] = {"audio": AudioSettings, "text": TextSettings, "model": kind.settings_type}
    layers = Layers(sections)
    layers.add({name: stored.get(name, {}) for name in sections}, str(run.config))
    for control in {control for model in FAMILIES.values() for control in model.controls} - set(kind.controls):
        if f"model.{control}" in overrides:
            having = " and ".join(name for name, model in FAMILIES.items() if control in model.controls)
            raise InputError(f"{path}: holds a {family}, which has no {control} control. {having} voices have one.")
    layers.add(with_lexicon_read(overrides), "--set")
    require_same_fixed(path, checkpoint.state.config, built := layers.build())
    audio, text, settings = built.values()
    with torch.random.fork_rng(devices=[]):
        model = kind(settings, audio, SymbolTable(text).vocabulary)
    checkpoint.load_weights("model", model)
    return Trained(run, family, model.eval(), audio, text, settings, checkpoint.state.step)
