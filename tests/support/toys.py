"""Recipes that are simple enough to train by hand."""

import torch
from torch import nn

from stretto.data.batches import Batch
from stretto.training.recipe import Part, Recipe
from stretto.training.settings import OptimizerSettings


class Toy:
    segment_frames = 0
    use_tuned_paths, counts, weights = Recipe.use_tuned_paths, Recipe.counts, Recipe.weights


class Regression(Toy):
    def __init__(self, module, **optimizer):
        self.module = module
        self.parts = {"model": Part(module, OptimizerSettings(**optimizer))}

    def phase(self, position):
        return None

    def losses(self, batch, phase):
        with self.parts["model"].autocast():
            output = self.module(batch.mels)
        yield "model", {"error": (output.float() - 3).square().mean()}


class Adversarial(Toy):
    def __init__(self):
        self.generator, self.critic = nn.Linear(4, 4), nn.Linear(4, 1)
        settings = OptimizerSettings(clip_norm=0, weight_decay=0)
        self.parts = {"model": Part(self.generator, settings), "critic": Part(self.critic, settings)}

    def phase(self, position):
        return position.steps_done >= 2

    def losses(self, batch, critic_is_on):
        fake = self.generator(batch.mels)
        if critic_is_on:
            yield "critic", {"fake": self.critic(fake.detach()).square().mean()}
        yield "model", {"fooled": (self.critic(fake) - 1).square().mean()}


def batch_of(x):
    ones = torch.ones(len(x), dtype=torch.long)
    return Batch(ids=(), real_frames=len(x), tokens=ones, token_counts=ones, mels=x, frame_counts=ones, waveforms=ones)
