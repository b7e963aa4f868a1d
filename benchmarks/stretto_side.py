"""Stretto's step, exactly as its training loop takes it."""

import stretto
from benchmarks.inputs import HOP, SYMBOLS, random_batch, random_tracks, random_waveforms
from stretto.data.batches import Batch
from stretto.ops.common.mixed_precision import tf32
from stretto.ranks.group import ALONE
from stretto.setup.configure import Source, resolve
from stretto.setup.execution import choose_execution
from stretto.training.schedule import Position
from stretto.training.step import Stepper
from stretto.training.tuning.device import open_device


class StrettoSide:
    version = stretto.__version__

    def __init__(self, family, device, settings):
        alphabet = "".join(chr(65 + index) for index in range(SYMBOLS - 3))
        values = {"family": family, "text.symbols": alphabet}
        if family == "mb-melgan":
            values["train.discriminator_start"] = 0
        if family in ("glow-tts", "source-filter"):
            values["train.flat_start_steps"] = 0
        self.config, self.device = resolve([Source("benchmark", values | settings)]), open_device(device)
        self.recipe, self.stepper, self.steps_done = self.config.build_recipe(), None, 0
        self.path = None

    def parameters(self):
        return [parameter for part in self.recipe.parts.values() for parameter in part.module.parameters()]

    def _assemble(self, batch):
        recipe, settings, clips = self.recipe, self.config.train, len(batch.mels)
        for part in recipe.parts.values():
            part.module.to(self.device)
        sample = batch.map(lambda tensor: tensor[:4]) if self.device.type == "cuda" else batch
        execution, precisions, _ = choose_execution(self.config, recipe, self.device, clips, sample, ALONE, {})
        self.stepper = Stepper(recipe, settings, self.device, execution)
        fp32 = "fp32 with TF32" if self.device.type == "cuda" else "fp32"
        names = (choice.precision.replace("fp32", fp32) for choice in precisions.values())
        self.path = f"{execution.path}, {' and '.join(names)}"

    def batch(self, **shape):
        clips, spare = len(shape["frame_counts"]), 0 if self.recipe.segment_frames else self.config.audio.fft_size
        samples = self.recipe.waveform_frames * HOP or shape["frames"] * HOP + spare
        waveforms = random_waveforms(clips, samples if self.recipe.needs.waveforms else 0)
        tracks = random_tracks(clips, shape["frames"]) if self.recipe.needs.tracks else ()
        batch = Batch((), sum(shape["frame_counts"]), *random_batch(**shape), waveforms, (), *tracks)
        if self.stepper is None:
            self._assemble(batch)
        return batch.to(self.device)

    def loss(self, batch):
        return list(self.recipe.losses(batch, self.recipe.phase(Position(self.steps_done))))

    def step(self, batch):
        with tf32(True):
            result = self.stepper.step([batch], Position(self.steps_done))
        self.steps_done += 1
        return result.values["loss"].item()


build = StrettoSide
