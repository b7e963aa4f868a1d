"""Time whole optimiser steps on a GPU, beside Coqui TTS or else the eager reference path: `make gpu-bench`."""

import argparse
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import cases, machine
from benchmarks.arithmetic import flops_per_frame, matrix_product_rate
from benchmarks.sides import PEER_PYTHON, Side, SideError, take_turns

# Clips and frames. 560 frames is LJSpeech's mean.
BATCHES = {"tacotron2": (32, 560), "tacotron": (32, 560), "glow-tts": (32, 560), "mb-melgan": (64, 64)}
_OWN = {"source-filter": (28, 560), "source-filter-vocoder": (64, 64)}  # Coqui has no such models
BATCHES |= _OWN
LARGER_BATCHES = (64, 128, 256, 512)
REFERENCE = "Stretto's reference path, eager, with a batched alignment search"
TASKS = ("compare", "sweep", "profile", "memory")
# Past RAdam's first updates, the loss scale's first overflows and the capture.
_WARM_UPS = 10


def why_not_coqui(options):
    if options.size != "base":
        return "it is only timed at the published size"
    if not Path(options.peer_python).exists():
        return f"{options.peer_python} does not exist"
    test = f"import torch, TTS; torch.zeros(1, device={options.device!r})"
    ended = subprocess.run([options.peer_python, "-c", test], capture_output=True, text=True)
    return f"it failed to start: {ended.stderr.strip()[-300:]}" if ended.returncode else None


class Benchmark:
    def __init__(self, options):
        self.options, self.deadline = options, time.monotonic() + options.seconds
        self.why_not_coqui = why_not_coqui(options)

    def ours(self, family, seconds, **settings):
        settings = {f"train.{key}": value for key, value in settings.items()} | {"size": self.options.size}
        return Side("stretto", family, self.options.device, settings, seconds=seconds)

    def baseline(self, family, seconds):
        if self.why_not_coqui or family in _OWN:
            return Side("plain", family, self.options.device, {"size": self.options.size}, seconds=seconds)
        return Side("coqui", family, self.options.device, python=self.options.peer_python, seconds=seconds)

    def shapes(self, family, clips=None):
        usual, frames = BATCHES[family]
        shrink = self.options.shrink
        return cases.uniform(family, max((clips or usual) // shrink, 1), max(frames // shrink, 16), 0).shapes["stretto"]

    def compare(self, family, seconds):
        shapes = self.shapes(family)
        with self.ours(family, seconds) as ours, self.baseline(family, seconds) as theirs:
            sides = {"stretto": ours, "baseline": theirs}
            result = take_turns(sides, dict.fromkeys(sides, shapes), self.options.rounds, _WARM_UPS)
        ratio = result["stretto"]["frames_per_second"] / result["baseline"]["frames_per_second"]
        print(f"{family}: {ratio:.2f}x, {result['stretto']['frames_per_second']:,.0f} frames/s", flush=True)
        if family in _OWN:
            flops = flops_per_frame(family, shapes[0]["frames"], shapes[0]["tokens"], self.options.size)
            rate = matrix_product_rate(self.options.device, 8192 // self.options.shrink)
            result |= {"beside": REFERENCE, "share_of_peak": flops * result["stretto"]["frames_per_second"] / rate}
        return {"clips": len(shapes[0]["frame_counts"]), "frames": shapes[0]["frames"], "ratio": ratio, **result}

    def sweep(self, family, seconds):
        """Frames/s at larger batches, until one fails."""
        speeds = {}
        with self.ours(family, seconds) as ours:
            for clips in LARGER_BATCHES:
                shapes = {"stretto": self.shapes(family, clips)}
                try:
                    result = take_turns({"stretto": ours}, shapes, self.options.rounds, 2)["stretto"]
                except SideError as error:
                    return {"frames_per_second": speeds, "stopped": f"at {clips} clips, {error}"}
                speeds[len(shapes["stretto"][0]["frame_counts"])] = result["frames_per_second"]
        return {"frames_per_second": speeds}

    def profile(self, family, seconds):
        """Where one step's time goes, by kernel."""
        (shape,) = self.shapes(family)
        with self.ours(family, seconds) as ours:
            for _ in range(_WARM_UPS):
                ours.ask("step", shape)
            return ours.ask("profile", shape)

    def memory(self, family, seconds):
        """What mixed precision keeps for the backward pass, as a share of fp32's."""
        with self.ours(family, seconds) as mixed, self.ours(family, seconds, precision="fp32", graphs=False) as full:
            kept = [side.ask("memory", self.shapes(family)[0])["bytes"] for side in (mixed, full)]
        return {"bytes": kept[0], "fp32_bytes": kept[1], "share": kept[0] / kept[1]}

    def run(self, report):
        models = self.options.models
        # The headline comes first: Tacotron2's ratio, and then the batch that makes its epoch shortest.
        tasks = [(self.compare, "tacotron2"), (self.sweep, "tacotron2")] if "tacotron2" in models else []
        tasks += [(self.compare, family) for family in models if family != "tacotron2"]
        tasks += [(task, family) for task in (self.profile, self.memory) for family in models]
        for task, family in [task for task in tasks if task[0].__name__ in self.options.tasks]:
            left = self.deadline - time.monotonic()
            try:
                if left < 5:
                    raise SideError("no time was left")
                result = task(family, min(left, self.options.seconds / 3))  # one that hangs must leave others time
            except SideError as error:
                print(f"{task.__name__} {family}: {error}", flush=True)
                result = {"error": str(error)}
            report.setdefault(task.__name__, {})[family] = result
            machine.write_report(self.options.json, report)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, required=True)
    parser.add_argument("--models", nargs="+", choices=BATCHES, default=list(BATCHES))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--peer-python", default=PEER_PYTHON, help="has coqui-tts and a CUDA build of PyTorch")
    parser.add_argument("--rounds", type=int, default=10, help="timed steps for each side; the median counts")
    parser.add_argument("--seconds", type=float, default=440, help="for everything")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--size", default="base")
    parser.add_argument("--shrink", type=int, default=1, help="divide clips and frames by this")
    options = parser.parse_args(arguments)
    report = machine.describe(options.device)
    benchmark = Benchmark(options)
    report |= {"size": options.size, "baseline": REFERENCE if benchmark.why_not_coqui else "Coqui TTS"}
    if benchmark.why_not_coqui:
        report["why_not_coqui"] = benchmark.why_not_coqui
        print(f"Coqui TTS is not the baseline, since {benchmark.why_not_coqui}.")
    print(f"On {report['card'] or 'the CPU'}, beside {report['baseline']}.", flush=True)
    benchmark.run(report)
    return int(any("error" in result for task in options.tasks for result in report.get(task, {}).values()))


if __name__ == "__main__":
    sys.exit(main())
