"""Where a run starts from: its settings, its alphabet and its first weights."""

import logging
from dataclasses import replace
from pathlib import Path

from stretto.data.batches import BatchSource
from stretto.data.dataset import Dataset
from stretto.errors import InputError
from stretto.jobs.importing import IMPORTED
from stretto.runs.checkpoints import Checkpoint
from stretto.runs.config_file import require_same_fixed
from stretto.runs.folder import RunFolder
from stretto.setup.configure import RunConfig, Source, identify, resolve
from stretto.setup.fine_tune import configure_fine_tuning, inherit_weights
from stretto.text.symbols import SymbolTable, describe
from stretto.training.recipe import Recipe

log = logging.getLogger(__name__)


def configure_run(run: RunFolder, given: list[Source], init: Path | None) -> tuple[RunConfig, Checkpoint | None]:
    """`init` matters only until the run has a checkpoint of its own."""
    stored = run.stored_config()
    checkpoint = None if stored is None else run.checkpoints.latest()
    if init is not None and checkpoint is None:
        return configure_fine_tuning(init, given), None
    if stored is None:
        return resolve(given), None
    if checkpoint is not None and checkpoint.state.data_fingerprint == IMPORTED:
        raise InputError(
            f"{run.path}: holds an imported voice, which has no optimiser state to resume from. Train on from it with"
            f" --init {run.path} and another --out folder."
        )
    sources = [Source(str(run.config), stored), *given]
    before, now = identify(sources[:1]), identify(sources)
    if checkpoint is None:
        # Nothing is trained yet, so nothing binds: not the alphabet, nor another model's settings.
        return resolve([sources[0], Source("", {"text.symbols": ""}), *given] if before == now else given), None
    if before != now:
        raise InputError(
            f"{run.path}: holds a {before[1]} {before[0]}, not a {now[1]} {now[0]}. Leave out --model and --size to"
            " resume it, or train into another folder."
        )
    config = resolve(sources)
    trained = checkpoint.state.config
    if trained["text"]["symbols"].startswith(config.text.symbols):  # the run added to the alphabet that it was given
        config = _with_symbols(config, trained["text"]["symbols"])
    require_same_fixed(run.path, trained, {"audio": config.audio, "text": config.text, "model": config.model})
    if init is not None:
        log.info("%s has weights of its own by now, so those of %s are not read.", run.path, init)
    return config, checkpoint


def _with_symbols(config: RunConfig, symbols: str) -> RunConfig:
    return replace(config, text=config.text.model_copy(update={"symbols": symbols}))


def cover_alphabet(config: RunConfig, dataset: Dataset, resuming: bool) -> RunConfig:
    unknown = SymbolTable(config.text).unknown(example.spelling for example in dataset.examples)
    if unknown and resuming:
        raise InputError(
            f"{dataset.metadata}: uses symbols that this run was not built for ({describe(unknown)})."
            " Respell those transcripts, or train into another folder."
        )
    return _with_symbols(config, config.text.symbols + "".join(sorted(unknown)))


def initialise(recipe: Recipe, config: RunConfig, source: BatchSource, init: Path | None) -> None:
    """Set a new run's weights."""
    recipe.initialise(source)
    if init is not None:
        inherit_weights(recipe, config, init)
