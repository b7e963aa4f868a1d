"""Driving the sides of a comparison, each a process of its own."""

import json
import math
import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from statistics import median

import torch

ROOT = Path(__file__).parent.parent
PEER_PYTHON = str(ROOT / ".venv-peer/bin/python")
# Stretto tells glibc to keep freed memory whenever it trains on a CPU. This gives every side the same, from its start.
ALLOCATOR = {"GLIBC_TUNABLES": f"glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={2**62}"}


class SideError(Exception):
    pass


class Side:
    def __init__(self, toolkit, family, device="cpu", settings=None, python=sys.executable, seconds=None):
        """After `seconds` the process is ended."""
        command = [python, "-m", "benchmarks.worker", f"benchmarks.{toolkit}_side", family]
        command += [str(torch.get_num_threads()), device, json.dumps(settings or {})]
        self._name = f"{toolkit}'s {family}"
        self._process = subprocess.Popen(
            command, cwd=ROOT, env=os.environ | ALLOCATOR, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self._timer = threading.Timer(seconds, self._process.kill)  # None waits for ever
        self._timer.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._timer.cancel()
        self._process.kill()
        with suppress(BrokenPipeError):
            self._process.communicate()

    def ask(self, do, shape=None):
        with suppress(BrokenPipeError):
            print(json.dumps({"do": do, "shape": shape}), file=self._process.stdin, flush=True)
        if answer := self._process.stdout.readline():
            return json.loads(answer)
        killed = self._process.wait() < 0
        raise SideError(f"{self._name} {'ran out of time or memory' if killed else 'failed; its error is above'}")


def frames_per_second(frames, seconds):
    """`seconds` holds each batch's timed steps, of which the median counts."""
    return frames / sum(map(median, seconds))


def take_turns(sides, shapes, rounds, warm_ups=1):
    """Time each side on its shapes, step by step in turn, so that a noisy machine slows all alike."""
    for name, side in sides.items():
        for _ in range(warm_ups):
            side.ask("step", shapes[name][0])
    steps = {name: [[] for _ in shapes[name]] for name in sides}
    for _ in range(rounds):
        for index in range(max(map(len, steps.values()))):
            for name, side in sides.items():
                steps[name][index].append(side.ask("step", shapes[name][index]))
    results = {}
    for name, side in sides.items():
        if not all(math.isfinite(step["loss"]) for repeats in steps[name] for step in repeats):
            raise SideError(f"{name}'s loss is not finite, so its timing means nothing")
        seconds = [[round(step["seconds"], 6) for step in repeats] for repeats in steps[name]]
        frames = sum(sum(shape["frame_counts"]) for shape in shapes[name])
        figures = {"frames": frames, "seconds": seconds, "frames_per_second": frames_per_second(frames, seconds)}
        results[name] = side.ask("describe") | figures | {"peak_bytes": steps[name][-1][-1]["peak_bytes"]}
    return results
