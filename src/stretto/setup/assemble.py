"""From settings and a dataset to a step that is ready to take, on every rank."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch

from stretto.data.batches import Batch, BatchSource
from stretto.data.dataset import Dataset
from stretto.data.plan import BatchPlan
from stretto.display import counted
from stretto.errors import InputError
from stretto.ranks.group import Ranks
from stretto.runs.checkpoints import Checkpoint
from stretto.setup.configure import RunConfig
from stretto.setup.fine_tune import inherit_weights
from stretto.text.symbols import SymbolTable
from stretto.training.recipe import Recipe
from stretto.training.step import Execution, StepPath, Stepper, seed_step
from stretto.training.tuning.autotune import autotune
from stretto.training.tuning.check import Check, check_apart
from stretto.training.tuning.device import open_device
from stretto.training.tuning.memory import can_hold, expect_shapes, largest_fitting, one_of_each_shape
from stretto.training.tuning.paths import CheckFailure, candidates, first_safe
from stretto.training.tuning.precision import DTYPES, Choice, choose_precisions

log = logging.getLogger(__name__)

_FIRST_BUDGET_TRIED = 16000
_CLIPS_FOR_THE_CHECK = 6


@dataclass
class Assembly:
    config: RunConfig  # with the frame budget that was found to fit
    stepper: Stepper
    training: BatchSource
    validation: BatchSource | None
    precisions: Mapping[str, Choice]
    implementations: dict[str, str]


def _plan(config: RunConfig, ranks: int, frames: Sequence[int], tokens: Sequence[int]) -> BatchPlan:
    budget = config.train.frame_budget or _FIRST_BUDGET_TRIED
    return BatchPlan(frames, tokens, config.train.batch_size, budget, config.data, ranks)


def _autotune(
    recipe: Recipe, clips: int, device: torch.device, precisions: Mapping[str, torch.dtype], earlier: Mapping[str, str]
) -> dict[str, str]:
    winners: dict[str, str] = {}
    for name, tunables in recipe.tunables(clips).items():
        with replace(recipe.parts[name], precision=precisions[name]).autocast():
            winners |= autotune(tunables, device, earlier)
    return winners


def choose_execution(
    config: RunConfig,
    recipe: Recipe,
    device: torch.device,
    clips: int,
    sample: Batch,
    ranks: Ranks,
    earlier: Mapping[str, str],
) -> tuple[Execution, dict[str, Choice], dict[str, str]]:
    """The fastest way to take a step that passes its check on `sample`, with the choices that led to it.

    The recipe is on `device`. Rank 0 takes the timings, for batches of `clips`, and `earlier` winners stand.
    """
    settings = config.train
    own = choose_precisions(recipe, settings.precision, device, clips) if ranks.leads else None
    choices = ranks.broadcast(own, dict[str, Choice])
    precisions = {name: DTYPES[choice.precision] for name, choice in choices.items()}
    timed = ranks.leads and not settings.reference
    winners = ranks.broadcast(_autotune(recipe, clips, device, precisions, earlier) if timed else {})
    execution = Execution(precisions=precisions, implementations=tuple(winners.values()))

    def check(path: StepPath) -> CheckFailure | None:
        weights = {name: tensor.cpu() for name, tensor in recipe.weights().items()}
        return check_apart(Check(config.build_recipe, weights, execution, sample, device), path)

    optimizers = [part.optimizer.kind for part in recipe.parts.values()]
    identity = f"{config.family} {config.model!r} {config.audio!r} {precisions} {optimizers} {list(winners.values())}"
    return replace(execution, path=first_safe(candidates(settings, device), check, identity, device)), choices, winners


def fit_to_memory(config: RunConfig, stepper: Stepper, source: BatchSource) -> RunConfig:
    """Shrink the frame budget until the worst batch fits or, if it is 0, find the largest. A batch size is kept."""
    ranks, settings = stepper.ranks, config.train
    key = "batch_size" if settings.batch_size else "frame_budget"

    def fits(size: int) -> bool:
        source.replan(partial(_plan, config.changed("train", **{key: size}), ranks.world_size))
        shapes = one_of_each_shape(source.plan)
        graphs = len(shapes) * min(settings.accumulate, 2)  # a step's last batch has graphs of its own
        trials = [*source.plan.worst(), max(shapes, key=lambda spec: spec.frames)]
        return all(ranks.all_gather(can_hold(stepper, [source.load_shard(spec, 0) for spec in trials], graphs)))

    wanted = getattr(settings, key)
    longest = max(spec.frames for spec in source.plan.worst())
    found = largest_fitting(
        fits, wanted or _FIRST_BUDGET_TRIED, wanted or source.plan.clips * longest // ranks.world_size
    )
    if not found:
        raise InputError(
            f"{stepper.device} cannot hold even one clip of this dataset's longest. Free its memory, skip long clips"
            " with data.max_seconds, or choose a smaller --size."
        )
    if settings.batch_size and found < wanted:
        raise InputError(
            f"--batch-size {wanted}: the longest clips do not fit in {stepper.device}'s memory. Use --batch-size"
            f" {found}, with --set train.accumulate={-(-wanted // found)} to keep as many clips in a step."
        )
    if found < wanted:
        log.warning("%d frames a batch do not fit in memory, so train.frame_budget is now %d.", wanted, found)
    elif not wanted:
        log.info("Up to %d frames a batch fit in memory.", found)
    config = config.changed("train", **{key: found})
    source.replan(partial(_plan, config, ranks.world_size))
    return config


def assemble(
    config: RunConfig, dataset: Dataset, ranks: Ranks, checkpoint: Checkpoint | None = None, init: Path | None = None
) -> Assembly:
    """Only rank 0 needs `checkpoint` and `init`: the others take their tensors from it."""
    settings, symbols = config.train, SymbolTable(config.text)
    device = open_device(settings.device, ranks)
    if device.type != "cuda" and not (settings.batch_size or settings.frame_budget):
        raise InputError("train.frame_budget = 0 fills a GPU's memory, and this is a CPU. Give a number of frames.")
    seed_step(settings.seed, 0, device)
    recipe = config.build_recipe()
    kept, held_out = dataset.split(config.data)
    source = partial(BatchSource, segment_frames=recipe.segment_frames, speakers=config.vocabulary.speakers)
    training = source(dataset, kept, symbols, partial(_plan, config, ranks.world_size))
    if ranks.leads and checkpoint is None:
        recipe.initialise(training)
        if init is not None:
            inherit_weights(recipe, config, init)
    for name, part in recipe.parts.items():
        if checkpoint is not None:
            checkpoint.load_weights(name, part.module)
        part.module.to(device)
    # Wait for rank 0 here: in NCCL's first call a rank would wait in the store, where that stops its heartbeat.
    ranks.barrier()
    ranks.broadcast_(recipe.weights().values())

    worst = training.plan.worst()[-1]
    clips = len(worst.shards(ranks.world_size)[0].clips)
    sample = training.load(worst.shards(-(-len(worst.clips) // _CLIPS_FOR_THE_CHECK))[0])
    earlier = checkpoint.state.implementations if checkpoint else {}
    execution, precisions, implementations = choose_execution(config, recipe, device, clips, sample, ranks, earlier)
    stepper = Stepper(recipe, settings, device, execution, ranks)
    for name, optimizer in stepper.optimizers.items():
        if checkpoint is not None:
            optimizer.load_state(checkpoint.tensors(f"optimizer/{name}/"))
        ranks.broadcast_(optimizer.state.values())
        optimizer.notice_end_of_start()
    if device.type == "cuda":
        config = fit_to_memory(config, stepper, training)
    expect_shapes(stepper, training)
    validation = None
    if held_out:  # each rank takes whole batches
        validation = source(dataset, held_out, symbols, partial(_plan, config, 1))
    return Assembly(config, stepper, training, validation, precisions, implementations)


def describe(assembly: Assembly) -> list[str]:
    """Log what is about to train, and return the same lines."""
    config, stepper, plan = assembly.config, assembly.stepper, assembly.training.plan
    parameters = sum(p.numel() for optimizer in stepper.optimizers.values() for p in optimizer.parameters) / 1e6
    if stepper.device.type == "cuda":
        place = torch.cuda.get_device_name(stepper.device)
    else:
        place = f"cpu ({counted(torch.get_num_threads(), 'thread')})"
    place = f"{plan.ranks} x {place}" if plan.ranks > 1 else place
    lines = [f"{config.size} {config.family}: {parameters:.1f}M parameters on {place}, {stepper.execution.path}."]
    for name, (precision, reason) in assembly.precisions.items():
        with_tf32 = " with TF32" if precision == "fp32" and stepper.device.type == "cuda" else ""
        lines.append(f"The {name} computes in {precision}{with_tf32}: {reason}.")
    held_out = assembly.validation.plan.clips if assembly.validation else 0
    epoch = f"{counted(plan.clips, 'clip')} in {len(plan):,} {'batches' if len(plan) > 1 else 'batch'}"
    lines.append(f"{epoch} an epoch, {plan.padding:.1%} padding; {held_out} held out.")
    if plan.ranks > 1:
        clips = plan.clips / len(plan)
        lines.append(
            f"The global batch is {clips:.0f} clips: {clips / plan.ranks:.0f} on each of {plan.ranks} devices."
        )
    for line in lines:
        log.info("%s", line)
    return lines
