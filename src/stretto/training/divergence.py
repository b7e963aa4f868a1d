"""Telling broken weights from good ones, before they take the good ones' place on disk.

Gradients that are not finite never reach the weights. But a rate that is far too high leaves weights that are finite
and useless, so their size and a loss are judged too.
"""

import math

import torch

from stretto.data.batches import BatchSource
from stretto.training.schedule import Position
from stretto.training.step import Stepper
from stretto.training.validation import beside_graphs, evaluating

_LARGEST_WEIGHT = 1e4
# A loss may be negative or near 0, so the limit is this many times (1 + the size of the lowest), above the lowest.
_WORST_RISE = 100
_CLIPS_TRIED = 3


class DivergenceCheck:
    """It makes no collective call."""

    def __init__(self, stepper: Stepper, source: BatchSource) -> None:
        self._stepper, self._source, self._lowest = stepper, source, math.inf
        shortest = min(source.plan.epoch(0, 0), key=lambda spec: spec.frames)
        self._clips = shortest.shards(len(shortest.clips))[:_CLIPS_TRIED]

    def weights_fault(self) -> str:
        """What is wrong with the numbers themselves, or ""."""
        parameters = [each.detach() for optimizer in self._stepper.optimizers.values() for each in optimizer.parameters]
        weights = [each for each in self._stepper.recipe.weights().values() if each.is_floating_point()]
        if any(each.isnan().any() for each in weights) or not math.isfinite(
            largest := float(torch.nn.utils.get_total_norm(parameters, math.inf))
        ):
            return "some weights are not finite"
        return f"a weight has reached {largest:.1e}" if largest > _LARGEST_WEIGHT else ""

    def _loss(self, position: Position) -> float:
        """Of one short clip. The others are tried in case that clip is at fault."""
        recipe, loss = self._stepper.recipe, math.nan
        with evaluating(self._stepper):
            for spec in self._clips:
                turns = dict(recipe.losses(self._source.load(spec).to(self._stepper.device), recipe.phase(position)))
                if math.isfinite(loss := sum(term.item() for term in turns["model"].values())):
                    break
        return loss

    def fault(self, position: Position) -> str:
        """What is wrong with the weights or their loss, or "". Earlier calls set the standard."""
        if found := self.weights_fault():
            return found
        loss = beside_graphs(self._stepper, lambda: self._loss(position))
        if not math.isfinite(loss):
            return "the loss is not finite"
        if loss > self._lowest + _WORST_RISE * (1 + abs(self._lowest)):
            return f"the loss has risen from {self._lowest:.3g} to {loss:.3g}"
        self._lowest = min(self._lowest, loss)
        return ""
