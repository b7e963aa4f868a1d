"""Resume a stored run under this source and another checkout's, in turns: `python -m benchmarks.beside --help`.

Each side trains a copy of the run through its own command line, so loading and logging are in the figures.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.sides import ROOT


def rows_of(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def resume(checkout, threads, options, own_options=()):
    """Frames a second after the warm-up, peak bytes, and the last validation's loss."""
    start = rows_of(options.run)[-1]["step"] + options.warm_up
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as said:
        copy = shutil.copytree(options.run, Path(folder) / "run")
        command = [sys.executable, "-m", "stretto", "train", options.dataset, "--out", copy, *own_options]
        variables = os.environ | {"PYTHONPATH": str(checkout / "src"), "OMP_NUM_THREADS": str(threads)}
        process = subprocess.Popen(
            [*command, "--steps", str(start + options.steps)], env=variables, stderr=said, stdout=said
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        if status:
            said.seek(0)
            sys.exit(f"Training failed under {checkout}:\n{said.read()}")
        rows = rows_of(copy)
    timed = [row for row in rows if "frames" in row and row["step"] - row["steps"] >= start]
    speed = sum(row["frames"] for row in timed) / sum(row["seconds"] for row in timed)
    return speed, usage.ru_maxrss * 1024, rows[-1].get("validation_loss", float("nan"))


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="of the release that stored the run")
    parser.add_argument("run", type=Path, help="it is left as it is")
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--threads", type=int, nargs="+", default=[2, 1])
    parser.add_argument("--precisions", nargs="+", default=["auto"], help="of this source")
    parser.add_argument("--steps", type=int, default=100, help="timed in each turn")
    parser.add_argument("--warm-up", type=int, default=40, help="steps before those")
    parser.add_argument("--rounds", type=int, default=3, help="the median counts")
    options = parser.parse_args(arguments)
    sides = {"other": (options.checkout, ())} | {name: (ROOT, ("--precision", name)) for name in options.precisions}
    turns = {(name, threads): [] for threads in options.threads for name in sides}
    for _ in range(options.rounds):
        for (name, threads), found in turns.items():
            found.append(resume(sides[name][0], threads, options, sides[name][1]))
    medians = {key: [median(figures) for figures in zip(*found, strict=True)] for key, found in turns.items()}
    print("side   threads  frames/s  beside the other  peak GB  validation loss  each turn")
    for (name, threads), (speed, peak, loss) in medians.items():
        ratio, each = speed / medians["other", threads][0], " ".join(f"{turn[0]:.0f}" for turn in turns[name, threads])
        print(f"{name:7}{threads:7}{speed:10,.0f}{ratio:17.2f}x{peak / 1e9:9.2f}{loss:17.4f}  {each}")


if __name__ == "__main__":
    main()
