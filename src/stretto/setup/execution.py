"""Choosing how a step is computed on this device: its precisions, its operations' forms, and its path."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace

import torch

from stretto.data.batches import Batch
from stretto.ranks.group import Ranks
from stretto.setup.configure import RunConfig
from stretto.training.recipe import Recipe
from stretto.training.step import Execution, StepPath
from stretto.training.tuning.autotune import autotune, in_graphs
from stretto.training.tuning.check import Check, check_apart
from stretto.training.tuning.paths import CheckFailure, candidates, first_safe
from stretto.training.tuning.precision import DTYPES, Choice, choose_precisions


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

    The recipe is on `device`. The timings are for batches of `clips`, and `earlier` winners stand.
    """
    settings = config.train
    own = choose_precisions(recipe, settings.precision, device, clips) if ranks.leads else None
    choices = ranks.broadcast(own, dict[str, Choice])
    precisions = {name: DTYPES[choice.precision] for name, choice in choices.items()}

    def as_it_trains(part: str) -> AbstractContextManager[object]:
        return replace(recipe.parts[part], precision=precisions[part]).autocast()

    def checked(execution: Execution) -> Execution:
        def check(path: StepPath) -> CheckFailure | None:
            weights = {name: tensor.cpu() for name, tensor in recipe.weights().items()}
            return check_apart(Check(config.build_recipe, weights, execution, sample, device), path)

        optimizers = [part.optimizer.kind for part in recipe.parts.values()]
        forms = [*execution.implementations, *execution.kernel_forms]
        identity = f"{config.family} {config.model!r} {config.audio!r} {precisions} {optimizers} {forms}"
        return replace(execution, path=first_safe(candidates(settings, device), check, identity, device))

    winners: dict[str, str] = {}
    for part, tunables in recipe.tunables(clips).items() if ranks.leads and not settings.reference else ():
        with as_it_trains(part):
            winners |= autotune(tunables, device, earlier)
    winners = ranks.broadcast(winners)
    execution = checked(Execution(precisions=precisions, implementations=tuple(winners.values())))

    # Only kernels that have passed may run in this process. Each rank has its own path, and so times its own.
    forms, changed = list[str](), False
    for part, tunable in recipe.kernel_tunables(clips) if execution.path.kernels else ():
        timed = in_graphs(tunable, execution.recorder()) if execution.path.graphs else tunable
        with as_it_trains(part):
            winners |= (won := autotune([timed], device, earlier))
        forms += won.values()
        changed |= forms[-1] != next(iter(tunable.trials))
    return checked(replace(execution, kernel_forms=tuple(forms))) if changed else execution, choices, winners
