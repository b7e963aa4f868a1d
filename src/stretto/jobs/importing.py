"""Another toolkit's config, and perhaps its checkpoint, as a run."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from stretto.errors import InputError
from stretto.events import Log
from stretto.files import StrPath
from stretto.formats.coqui.weights.checkpoint import CoquiCheckpoint, read_checkpoint
from stretto.formats.coqui.weights.fill import fill_parts
from stretto.formats.documents import parse_document, syntax_of
from stretto.formats.key_map import KeyReport
from stretto.formats.translation import translate
from stretto.runs.checkpoints import IMPORTED, RunState, weights_prefix
from stretto.runs.config_file import read_config_text, write_config
from stretto.runs.folder import RunFolder
from stretto.setup.configure import RunConfig, Source, resolve
from stretto.text.lexicon import with_lexicon_read
from stretto.text.symbols import SymbolTable
from stretto.voice.loading import refuse_foreign_voice

log = Log(__name__)


@dataclass(frozen=True)
class ImportReport:
    run: Path
    toolkit: str
    model: str
    step: int | None  # the checkpoint's; None if only a config was imported
    keys: dict[str, KeyReport]  # every leaf key of the source, each with `status` and `note`
    warnings: list[str]


def _weights(
    checkpoint: CoquiCheckpoint, config: RunConfig, vocabulary: list[str]
) -> tuple[dict[str, Tensor], list[str]]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        modules = {name: part.module for name, part in config.build_recipe().parts.items()}
    filled, notes = fill_parts(checkpoint, modules, SymbolTable(config.text).ids, vocabulary)
    tensors: dict[str, Tensor] = {}
    for name in filled:
        tensors |= modules[name].state_dict(prefix=weights_prefix(name))
    return tensors, notes


def import_run(
    config: StrPath,
    out: StrPath,
    *,
    checkpoint: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    accept_unsupported: bool = False,
) -> ImportReport:
    """Write a Coqui, Mozilla or TensorFlowTTS `config` as `out`/config.toml, with dotted `settings` on top.

    With a Coqui `checkpoint`, `out` becomes a run that speaks and can be fine-tuned. A setting that would change the
    model, and that Stretto lacks, raises InputError unless `accept_unsupported` is true.
    """
    path, run = Path(config), RunFolder(Path(out))
    for given_file in filter(None, (config, checkpoint)):
        refuse_foreign_voice(Path(given_file))
    text = read_config_text(path)
    if (syntax := syntax_of(path)) == "toml":
        raise InputError(
            f"{path}: ends in neither .json nor .yaml. Give the other toolkit's config; Stretto's own TOML needs no"
            " import, and goes to 'stretto train --config'."
        )
    tables = parse_document(path, text, syntax)
    saved = None if checkpoint is None else read_checkpoint(Path(checkpoint))
    translation = translate(path, tables, accept_unsupported, saved)
    given = Source("--set", with_lexicon_read(settings or {}))
    resolved = resolve([Source(str(path), translation.settings, translation.origins), given])
    tensors, notes = ({}, []) if saved is None else _weights(saved, resolved, translation.vocabulary)
    with run.locked():
        if run.stored_config() not in (None, resolved.tables()) or any(run.checkpoints.folder.glob("step-*")):
            raise InputError(f"{run.path}: already holds a run or another config. Import into a new folder.")
        write_config(run.config, resolved.tables())
        if saved is not None:
            run.checkpoints.save(
                tensors, RunState(step=saved.step, data_fingerprint=IMPORTED, config=resolved.tables()), 1
            )
    for note in notes:
        log.info("%s", note)
    step = None if saved is None else saved.step
    return ImportReport(
        run.path, translation.toolkit, resolved.family, step, translation.keys, translation.warnings + notes
    )
