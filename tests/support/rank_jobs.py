"""What the tests' worker processes run. One launch serves many tests, since starting the processes is the cost."""

import io
import logging
import time
from dataclasses import replace

import torch

from recipes import build, no_dropout, random_batch
from stretto.models.families import FAMILIES
from stretto.ops.norm_block.module import NormBlock
from stretto.ranks.group import ALONE
from stretto.training.replicas import keep_in_step
from stretto.training.schedule import Position
from stretto.training.settings import TrainSettings
from stretto.training.step import Execution, Stepper

_NO_STFT = {"train.full_band_weight": 0, "train.sub_band_weight": 0}
# Name: family, settings, whether batch norm uses its running statistics, clips in a batch, batches in a step.
CASES = {
    "glow-tts": ("glow-tts", {"train.flat_start_steps": 0}, False, 5, 1),
    "glow-tts, accumulating": ("glow-tts", {"train.flat_start_steps": 0}, False, 5, 2),
    "glow-tts, a rank without clips": ("glow-tts", {"train.flat_start_steps": 0}, False, 1, 1),
    "tacotron2": ("tacotron2", {"train.coverage": 0.3}, True, 5, 1),
    "tacotron2, unmasked": ("tacotron2", {"train.loss_masking": False}, True, 5, 1),
    "tacotron": ("tacotron", {"train.optimizer.kind": "muon"}, True, 5, 1),
    "mb-melgan": ("mb-melgan", _NO_STFT | {"train.discriminator_start": 0}, False, 3, 1),
    "tacotron2, batch norm": ("tacotron2", {}, False, 5, 1),
    "tacotron, batch norm": ("tacotron", {}, False, 5, 1),
    "mb-melgan, spectral convergence": ("mb-melgan", {"train.discriminator_start": 2}, False, 3, 1),
    "glow-tts, bf16 exchange": ("glow-tts", {"train.flat_start_steps": 0}, False, 5, 1),
    "source-filter, spectral convergence": ("source-filter", {"train.flat_start_steps": 0}, False, 5, 1),
    "source-filter-vocoder, spectral convergence": ("source-filter-vocoder", {"train.blurred_share": 0}, False, 3, 1),
}
CASES |= {name: (name, {}, False, 5, 1) for name in FAMILIES if name not in {case[0] for case in CASES.values()}}


def shard(batch, ranks):
    pieces = [batch.map(lambda tensor, rank=rank: tensor[rank :: ranks.world_size]) for rank in range(ranks.world_size)]
    own = pieces[ranks.rank] if len(pieces[ranks.rank].mels) else pieces[0]
    return replace(own, shards=tuple(piece.lengths_by_rank()[0] for piece in pieces))


def start(name, ranks):
    family, settings, frozen, clips, _ = CASES[name]
    recipe = build(family, settings | no_dropout(family))
    for module in recipe.parts["model"].module.modules():
        if frozen and isinstance(module, NormBlock):
            module.eval()
    exchange = "bf16" if "bf16" in name else "fp32"
    stepper = Stepper(recipe, TrainSettings(steps=1, exchange=exchange), torch.device("cpu"), Execution(), ranks)

    def batch():
        if recipe.segment_frames:
            return shard(random_batch([16] * clips, [0] * clips, spare_samples=0), ranks)
        return shard(random_batch([40, 23, 35, 9, 30][:clips], [9, 5, 8, 3, 4][:clips]), ranks)

    return stepper, batch


def two_steps(name, ranks=ALONE):
    stepper, batch = start(name, ranks)
    for done in range(2):
        torch.manual_seed(done)
        stepper.step([batch() for _ in range(CASES[name][-1])], Position(done))
    return stepper.tensors()


def two_steps_shard_by_shard(name):
    """In one process, accumulating the batches that two ranks would each take, and averaging their statistics."""
    stepper, batch = start(name, ALONE)
    losses, statistics = stepper.recipe.losses, [b for b in stepper.recipe.model.buffers() if b.is_floating_point()]
    seen = []

    def from_the_same_statistics(*arguments):
        seen.append([buffer.clone() for buffer in statistics])
        torch._foreach_copy_(statistics, seen[0])
        return losses(*arguments)

    stepper.recipe.losses = from_the_same_statistics
    for done in range(2):
        torch.manual_seed(done)
        whole = replace(batch(), shards=())
        stepper.step([whole.map(lambda tensor, rank=rank: tensor[rank::2]) for rank in range(2)], Position(done))
        torch._foreach_lerp_(statistics, seen[1], 0.5)
        seen.clear()
    return stepper.tensors()


def overflow_on_one_rank(ranks):
    stepper, batch = start("tacotron2, batch norm", ranks)
    before, poisoned = {name: tensor.clone() for name, tensor in stepper.tensors().items()}, batch()
    if ranks.rank == 1:
        poisoned.mels.fill_(torch.inf)
    applied = bool(stepper.step([poisoned], Position(0)).applied)
    return applied, all(tensor.equal(before[name]) for name, tensor in stepper.tensors().items())


def drift(ranks):
    stepper, notes = start("glow-tts", ranks)[0], []
    logger = logging.getLogger("stretto.training.replicas")
    logger.addFilter(lambda record: notes.append(record.getMessage()))
    keep_in_step(stepper, 1)
    weight = stepper.optimizers["model"].parameters[0].detach()
    weight.view(-1)[20] += 1e-12 * ranks.rank
    keep_in_step(stepper, 2)
    return notes, weight


def everything(ranks):
    results = {name: two_steps(name, ranks) for name in CASES}
    results |= {"overflow": overflow_on_one_rank(ranks), "drift": drift(ranks), "threads": torch.get_num_threads()}
    torch.save(results, buffer := io.BytesIO())  # tensors are not plain data
    return [torch.load(io.BytesIO(bytes.fromhex(each))) for each in ranks.all_gather(buffer.getvalue().hex())]


def stall(ranks):

    ranks.expect_progress(1)
    time.sleep(600 * ranks.rank)
    ranks.barrier()
