"""Losses, and a family's own measures, on held-out clips."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain

import torch

from stretto.data.batches import BatchSource
from stretto.training.cuda_graphs import Result
from stretto.training.recipe import Milestone
from stretto.training.schedule import Position
from stretto.training.step import Stepper, qualified, seed_step

_CLIPS_MEASURED = 8


@contextmanager
def evaluating(stepper: Stepper) -> Iterator[None]:
    """Calls of the models inside this change nothing that training depends on: each step seeds itself."""
    stepper.set_training(False)
    seed_step(0, 0, stepper.device)  # some dropout stays on, and should not move the results
    try:
        with torch.no_grad():
            yield
    finally:
        stepper.set_training(True)


def beside_graphs(stepper: Stepper, action: Callable[[], Result]) -> Result:
    """`action` may be run twice, so it must not meet the other ranks."""
    return action() if stepper.graphs is None else stepper.graphs.with_room(action)


def _own_terms(stepper: Stepper, source: BatchSource, position: Position) -> list[tuple[str, str, float, int]]:
    """For each of this rank's batches and terms: the part, the term, its value and the count that it is a mean over."""
    recipe, ranks, phase, found = stepper.recipe, stepper.ranks, stepper.recipe.phase(position), []
    for number, spec in list(enumerate(source.plan.epoch(0, 0)))[ranks.rank :: ranks.world_size]:
        seed_step(0, number, stepper.device)
        batch = source.load(spec).to(stepper.device)
        counts = recipe.counts(batch.shards[0], phase)
        for part, terms in recipe.losses(batch, phase):
            found += [(part, name, term.item(), counts.get(name, counts[""])) for name, term in terms.items()]
    return found


def _mean_losses(stepper: Stepper, source: BatchSource, position: Position) -> dict[str, float]:
    found = stepper.ranks.all_gather(beside_graphs(stepper, lambda: _own_terms(stepper, source, position)))
    weighted, losses = defaultdict(list), defaultdict[str, float](float)
    for part, name, value, count in chain(*found):
        weighted[part, name].append((value, count))
    for (part, name), pairs in weighted.items():
        mean = sum(value * count for value, count in pairs) / sum(count for _, count in pairs)
        losses[qualified(part, "loss")] += mean
        losses[qualified(part, f"{name}_loss")] = mean
    return dict(losses)


def _measures(stepper: Stepper, source: BatchSource, position: Position, milestone: Milestone) -> dict[str, float]:
    seed_step(0, 0, stepper.device)
    figures = stepper.recipe.measures(source.sample(_CLIPS_MEASURED).to(stepper.device), stepper.recipe.phase(position))
    return {milestone.key(name): figure for name, figure in figures.items()}


def validate(stepper: Stepper, source: BatchSource, position: Position) -> dict[str, float]:
    """Losses, weighted as in training, and, on rank 0, the family's measures on the same few clips each time."""
    with evaluating(stepper):
        losses = _mean_losses(stepper, source, position)
        if stepper.ranks.leads and (milestone := stepper.recipe.milestone):
            losses |= beside_graphs(stepper, lambda: _measures(stepper, source, position, milestone))
        return losses
