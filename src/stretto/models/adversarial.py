"""Least-squares adversarial losses and feature matching, for any recipe.

A discriminator gives a list of features for each of its sub-discriminators; the last of each list are its scores.
"""

from collections.abc import Iterable
from itertools import chain

import torch
from torch import Tensor

from stretto.ops.common.mixed_precision import widened
from stretto.ops.feature_loss.module import FeatureLoss
from stretto.training.recipe import Part, Terms


def _mean(losses: Iterable[Tensor]) -> Tensor:
    return torch.stack(list(losses)).mean()


def discriminator_terms(discriminator: Part, made: Tensor, real: Tensor) -> Terms:
    with discriminator.autocast():
        scores = [widened(features[-1]).chunk(2) for features in discriminator.module(torch.cat([made, real]))]
    return {
        "fake": _mean(of_made.square().mean() for of_made, _ in scores),
        "real": _mean((of_real - 1).square().mean() for _, of_real in scores),
    }


def generator_terms(
    discriminator: Part, made: Tensor, real: Tensor, weight: float, feature_weight: float, feature_loss: FeatureLoss
) -> Terms:
    # Frozen, so that the generator's update forms no gradients of the discriminator's weights.
    discriminator.module.requires_grad_(False)
    try:
        with discriminator.autocast():
            ours = discriminator.module(made)
            theirs = discriminator.module(real) if feature_weight else []
    finally:
        discriminator.module.requires_grad_(True)
    terms = {"adversarial": weight * _mean((widened(features[-1]) - 1).square().mean() for features in ours)}
    if theirs:
        terms["features"] = feature_weight * feature_loss([*chain(*ours)], [*chain(*theirs)])
    return terms
