"""Losses and attention scores on held-out clips."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import fmean

import torch

from stretto.data.batches import BatchSource
from stretto.training.attention_scores import AttentionScores, score_attention
from stretto.training.schedule import Position
from stretto.training.step import Stepper, named_losses, seed_step

_CLIPS_FOR_ATTENTION = 8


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


def _beside_graphs(stepper: Stepper, action: Callable[[], dict[str, float]]) -> dict[str, float]:
    """`action` may be run twice, so it must not meet the other ranks."""
    return action() if stepper.graphs is None else stepper.graphs.with_room(action)


def _own_totals(stepper: Stepper, source: BatchSource, position: Position) -> dict[str, float]:
    recipe, ranks = stepper.recipe, stepper.ranks
    totals: dict[str, float] = defaultdict(float)
    for number, spec in list(enumerate(source.plan.epoch(0, 0)))[ranks.rank :: ranks.world_size]:
        seed_step(0, number, stepper.device)
        batch = source.load(spec).to(stepper.device)
        totals["frames"] += batch.real_frames
        for part, terms in recipe.losses(batch, recipe.phase(position)):
            for name, loss in named_losses(part, terms).items():
                totals[name] += loss.item() * batch.real_frames
    return totals


def _mean_losses(stepper: Stepper, source: BatchSource, position: Position) -> dict[str, float]:
    shares = stepper.ranks.all_gather(_beside_graphs(stepper, lambda: _own_totals(stepper, source, position)))
    sums = {name: sum(share[name] for share in shares) for name in shares[0]}
    frames = sums.pop("frames")
    return {name: total / frames for name, total in sums.items()}


def _attention_scores(stepper: Stepper, source: BatchSource, position: Position) -> dict[str, float]:
    recipe = stepper.recipe
    seed_step(0, 0, stepper.device)
    batch = source.sample(_CLIPS_FOR_ATTENTION).to(stepper.device)
    scores = [score_attention(weights.cpu()) for weights in recipe.attention(batch, recipe.phase(position))]
    columns = zip(*scores, strict=True)
    return {f"attention_{name}": fmean(column) for name, column in zip(AttentionScores._fields, columns, strict=False)}


def validate(stepper: Stepper, source: BatchSource, position: Position) -> dict[str, float]:
    """Mean losses by real frames and, on rank 0, the scores of a model's attention on the same few clips each time."""
    with evaluating(stepper):
        losses = _mean_losses(stepper, source, position)
        if stepper.ranks.leads:
            losses |= _beside_graphs(stepper, lambda: _attention_scores(stepper, source, position))
        return losses
