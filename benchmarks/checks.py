"""What the checks for damage, divergence and pauses cost a run: `python -m benchmarks.checks DATASET`.

It trains on one thread from a warm cache, stops half way and resumes, and adds up the CPU seconds inside each check.
Exits with 1 if they take 1% of the training time.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter

import torch

import stretto
from stretto import clock
from stretto.data.cache import journal, locations, store
from stretto.runs import checkpoints
from stretto.training.divergence import DivergenceCheck

CHECKS = {
    "cached arrays": [(store._Snapshot, "check")],
    "cache indexes, with their parsing": [(journal, "unseal"), (locations, "unseal")],
    "checkpoints": [(checkpoints, "_checksum")],
    "divergence": [(DivergenceCheck, "fault")],
    "pauses": [(clock._Clock, "now")],
}


def timed(function, name, seconds, calls):
    def wrapped(*arguments):
        started = time.thread_time()
        try:
            return function(*arguments)
        finally:
            seconds[name] += time.thread_time() - started
            calls[name] += 1

    return wrapped


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset")
    parser.add_argument("--model", default="source-filter")
    parser.add_argument("--size", default="small")
    parser.add_argument("--minutes", type=float, default=2)
    options = parser.parse_args()

    torch.set_num_threads(1)  # so that a thread's own clock sees all of a check's work
    seconds, calls, run = Counter(), Counter(), {"model": options.model, "size": options.size, "progress": False}
    with tempfile.TemporaryDirectory() as folder:
        stretto.train(options.dataset, f"{folder}/warm", steps=1, **run)
        for name, places in CHECKS.items():
            for owner, attribute in places:
                setattr(owner, attribute, timed(getattr(owner, attribute), name, seconds, calls))
        started = time.process_time()
        for share in (0.5, 1):
            result = stretto.train(options.dataset, f"{folder}/run", minutes=share * options.minutes, **run)
        whole = time.process_time() - started
    for name in CHECKS:
        print(f"{name:36}{calls[name]:8,} calls{seconds[name]:8.3f} s")
    share = seconds.total() / whole
    print(f"{seconds.total():.2f} of {whole:.0f} CPU seconds, over {result.step} steps: {share:.2%}")
    sys.exit("Missed: the checks take over 1%" if share >= 0.01 else 0)


if __name__ == "__main__":
    main()
