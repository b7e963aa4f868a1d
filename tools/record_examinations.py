"""Plant each cause of slowness for real, and save what the doctor measures, for tests/doctor/test_doctor.py.

Run it as `python -m tools.record_examinations [NAME]...` on a quiet machine with two cores and no native bf16.
"""

import sys
import time
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from unittest.mock import patch

from stretto.data.batches import BatchSource
from stretto.demo.run import CORPUS
from stretto.doctor import measurements
from stretto.doctor.examine import Case, examine
from stretto.doctor.rules import findings
from stretto.doctor.verdict import render
from stretto.ops.grouped_conv.module import GroupedConv
from stretto.ranks.launcher import on_ranks
from stretto.setup.configure import Source, resolve
from stretto.training.optimizer import Optimizer

FOLDER = Path(__file__).parent.parent / "tests" / "doctor" / "examinations"


@contextmanager
def delayed(owner, name, seconds):
    original = getattr(owner, name)

    def late(self, *arguments):
        time.sleep(seconds(self))
        return original(self, *arguments)

    with patch.object(owner, name, late):
        yield


def nothing(ranks):
    return nullcontext()


def slow_loader(ranks):
    return delayed(BatchSource, "load_shard", lambda _: 0.8)


def slow_rank(ranks):
    return delayed(Optimizer, "take_gradients", lambda _: 0.5 * ranks.rank)


def slow_convolution(ranks):
    return delayed(GroupedConv, "forward", lambda conv: 0.03 * (conv.in_channels == 64))


VOCODER = {"family": "mb-melgan", "train.discriminator_start": 0}
CASES = {
    "healthy": ({}, 1, nothing),
    "healthy-tacotron2": ({"family": "tacotron2"}, 1, nothing),
    "healthy-vocoder": (VOCODER, 1, nothing),
    "healthy-two-ranks": ({}, 2, nothing),
    "slow-loader": ({}, 1, slow_loader),
    "slow-decoder": ({"family": "tacotron2", "model.r": 1, "train.reference": True, "train.batch_size": 2}, 1, nothing),
    "slow-rank": ({}, 2, slow_rank),
    "emulated-bf16": ({"train.precision": "bf16"}, 1, nothing),
    "slow-convolution": (VOCODER, 1, slow_convolution),
}


def examine_case(name, ranks):
    settings, _, plant = CASES[name]
    config = resolve([Source(name, {"size": "small", "audio.sample_rate": 16000} | settings)])
    with plant(ranks):
        return examine(Case(CORPUS, config, None, None), ranks)


if __name__ == "__main__":
    from tools.record_examinations import examine_case  # by a name that the workers can import

    for name in sys.argv[1:] or CASES:
        examination = on_ranks(CASES[name][1], partial(examine_case, name))
        measurements.save(FOLDER / f"{name}.json", examination)
        print(f"== {name}\n{render(examination, findings(examination))}\n", flush=True)
