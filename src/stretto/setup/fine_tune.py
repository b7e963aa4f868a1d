"""Starting a run from another's settings and weights."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from stretto.errors import InputError
from stretto.models.attention.settings import AttentionModelSettings
from stretto.models.glow_tts.flat_start import SymbolMeans
from stretto.models.glow_tts.recipe import GlowTtsTraining
from stretto.models.mb_melgan.recipe import MbMelGanTraining
from stretto.recipes.families import RECIPES
from stretto.runs.checkpoints import Checkpoint, weights_prefix
from stretto.settings import flatten
from stretto.setup.configure import RunConfig, Source, identify, resolve
from stretto.text.symbols import SymbolTable
from stretto.training.recipe import Recipe
from stretto.training.schedule import Position, learning_rate
from stretto.training.settings import LIMITS, OptimizerSettings
from stretto.voice.loading import open_run
from stretto.voice.vocoding import differing_features

log = logging.getLogger(__name__)

# These belong to one command on one machine, as the `data` settings belong to one dataset.
_MACHINE = ("device", "precision", "kernels", "graphs", "loaders", "exchange", "stall_seconds", "reference")
_NOT_INHERITED = {f"train.{name}" for name in (*LIMITS, "seed", *_MACHINE)}
_SHARE_OF_STEPS = 0.1
# The rate carries on from where the schedule stood, within these shares of its peak.
# More adapts sooner to the new speaker, but at first costs much of what the voice could say.
_LEAST_RATE, _MOST_RATE = 0.1, 0.2
_WARMUP_STEPS = 50
_NAMES_SHOWN = 12


def _open(init: Path) -> tuple[RunConfig, Checkpoint]:
    checkpoint = open_run(init, "latest")[2]
    return resolve([Source(str(checkpoint.path), checkpoint.state.config)]), checkpoint


def _discriminator_start(train: MbMelGanTraining, checkpoint: Checkpoint) -> int:
    updates = checkpoint.tensors("optimizer/discriminator/")
    if any(tensor.any() for tensor in updates.values()):
        return 0
    return max(train.discriminator_start - checkpoint.state.step, 0)


def _defaults(source: RunConfig, checkpoint: Checkpoint, sets_r: bool) -> dict[str, Any]:
    step = checkpoint.state.step
    values = {key: value for key, value in flatten(source.tables()).items() if not key.startswith("data.")}
    values = {key: value for key, value in values.items() if key not in _NOT_INHERITED}
    values["train.steps"] = round(RECIPES[source.family].sizes[source.size]["train.steps"] * _SHARE_OF_STEPS)
    for name, optimizer in source.train:
        if isinstance(optimizer, OptimizerSettings):
            reached = learning_rate(optimizer, Position(step))
            rate = min(max(reached, _LEAST_RATE * optimizer.lr), _MOST_RATE * optimizer.lr)
            changes = {
                "lr": float(f"{rate:.3g}"),
                "schedule": "constant",
                "milestones": [],
                "decay": 1.0,
                "warmup_steps": _WARMUP_STEPS,
            }
            values |= {f"train.{name}.{key}": value for key, value in changes.items()}
    if isinstance(source.train, GlowTtsTraining):
        values["train.flat_start_steps"] = 0
    if isinstance(source.train, MbMelGanTraining):
        values["train.discriminator_start"] = _discriminator_start(source.train, checkpoint)
    if isinstance(source.model, AttentionModelSettings):
        r, widest = source.model.r_at(max(step - 1, 0)), source.model.max_r
        values |= {"model.r": widest, "model.r_schedule": [] if sets_r or r == widest else [[0, r]]}
    return values


def configure_fine_tuning(init: Path, given: Sequence[Source]) -> RunConfig:
    source, checkpoint = _open(init)
    sets_r = any("model.r" in flatten(each.values) for each in given)
    sources = [Source(str(init), _defaults(source, checkpoint, sets_r)), *given]
    family, size = identify(sources)
    if (family, size) != (source.family, source.size):
        raise InputError(
            f"{init}: holds a {source.size} {source.family}, whose weights cannot start a {size} {family}. Leave out"
            " --model and --size, and any config that sets them."
        )
    config = resolve(sources)
    if lines := differing_features(config.audio, source.audio)[0]:
        changes = lines.replace(": voice", ": now").replace(", vocoder", ", before")
        log.warning("The features differ from those of %s, so the model has more to learn again:%s", init, changes)
    if bool(config.text.phonemes) != bool(source.text.phonemes) and RECIPES[family].needs.text:
        log.warning("text.phonemes differs from that of %s, so symbols that both have may sound unlike.", init)
    return config


def _by_symbol(module: nn.Module) -> set[str]:
    """The tensors that have a row for each symbol."""
    owners = (named for named in module.named_modules() if isinstance(named[1], nn.Embedding | SymbolMeans))
    return {name for prefix, owner in owners for name in owner.state_dict(prefix=f"{prefix}.")}


def _copy(module: nn.Module, saved: Mapping[str, Tensor], rows: Mapping[int, int]) -> list[str]:
    """`rows` maps the new symbol ids to the old. Returns the tensors that had no counterpart of their shape."""
    fresh, by_symbol = [], _by_symbol(module)
    for name, tensor in module.state_dict().items():
        if name in saved and name in by_symbol and saved[name].shape[1:] == tensor.shape[1:]:
            tensor[list(rows)] = saved[name][list(rows.values())].to(tensor)
        elif name in saved and saved[name].shape == tensor.shape:
            tensor.copy_(saved[name])
        else:
            fresh.append(name)
    return fresh


def inherit_weights(recipe: Recipe, config: RunConfig, init: Path) -> None:
    source, checkpoint = _open(init)
    ids, old_ids = SymbolTable(config.text).ids, SymbolTable(source.text).ids
    rows = {index: old_ids[symbol] for symbol, index in ids.items() if symbol in old_ids}
    new_symbols = [repr(symbol) for symbol in ids if symbol not in old_ids]
    fresh = [f"the symbols {', '.join(new_symbols)}"] if new_symbols and recipe.needs.text else []
    rescaled = any(
        getattr(config.model, f"feature_{key}") != getattr(source.model, f"feature_{key}")
        for key in ("mean", "deviation")
    )
    for name, part in recipe.parts.items():
        saved = checkpoint.tensors(weights_prefix(name))
        saved = {key: tensor for key, tensor in saved.items() if not (rescaled and "scaler." in key)}
        names = _copy(part.module, saved, rows)
        if not saved:
            fresh.append(f"the {name}")
        elif names:
            more = f" and {len(names) - _NAMES_SHOWN} more tensors" * (len(names) > _NAMES_SHOWN)
            fresh.append(f"in the {name}, {', '.join(names[:_NAMES_SHOWN])}{more}")
    listing = "".join(f"\n  {line}" for line in [*fresh, "the optimiser's state"])
    log.info("Fine-tuning %s from its step %d. What starts fresh:%s", init, checkpoint.state.step, listing)
