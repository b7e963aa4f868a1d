"""Time whole optimiser steps beside Coqui TTS: `make bench`, or `python -m benchmarks.compare --help`.

The two sides take turns, step by step, so that a noisy machine slows both alike.
"""

import argparse
import os
import sys
from datetime import UTC, datetime
from pathlib import Path

from benchmarks import cases, machine, tables
from benchmarks.arithmetic import flops_per_frame, matrix_product_rate
from benchmarks.sides import PEER_PYTHON, Side, take_turns

_FP32 = {"train.precision": "fp32"}


def time_own(name, rounds):
    """A model that Coqui lacks, in fp32 and as it trains by default."""
    (family, size), (clips, frames) = name.split(":"), cases.OWN[name]
    case, sized = cases.uniform(family, clips, frames, rounds), {"size": size}
    with Side("stretto", family, settings=sized | _FP32) as full, Side("stretto", family, settings=sized) as auto:
        sides = {"fp32": full, "auto": auto}
        rounds *= 10 if size == "small" else 1  # such a step is over in a moment
        result = take_turns(sides, dict.fromkeys(sides, case.shapes["stretto"]), rounds, warm_ups=2)
    flops = flops_per_frame(family, frames, case.shapes["stretto"][0]["tokens"], size)
    return {"batch": case.batch, "flops_per_frame": flops, **result}


def time_case(case, peer_python):
    load = os.getloadavg()[0]
    with Side("stretto", case.family, settings=_FP32) as ours, Side("coqui", case.family, python=peer_python) as theirs:
        result = take_turns({"stretto": ours, "coqui": theirs}, case.shapes, case.rounds)
    for name, shapes in case.shapes.items():
        frames, tokens = (sum(sum(shape[key]) for shape in shapes) for key in ("frame_counts", "token_counts"))
        clips = sum(len(shape["frame_counts"]) for shape in shapes)
        # A GAN's step is not three forward passes' worth, so its share is left out.
        flops = None if case.family == "mb-melgan" else flops_per_frame(case.family, frames // clips, tokens // clips)
        result[name]["flops_per_frame"] = flops
    return {"family": case.family, "batch": case.batch, "load_before": load, **result}


def kept_per_frame(family, peer_python, batch=8, frames=200, tokens=100):
    shape, kept = cases.shape([frames] * batch, [tokens] * batch), {}
    for name, python, settings in (("stretto", sys.executable, _FP32), ("coqui", peer_python, None)):
        with Side(name, family, settings=settings, python=python) as side:
            kept[name] = side.ask("memory", shape)["bytes"] / (batch * frames)
    return kept


def main():
    now = datetime.now(UTC)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", default=PEER_PYTHON, help="has coqui-tts installed")
    parser.add_argument("--lengths", type=Path, help="CSV of LJSpeech's clips, with columns samples_22050 and chars")
    every = [*cases.OWN, *cases.NAMES]
    parser.add_argument("--cases", nargs="+", choices=every, metavar="CASE", help=", ".join(every))
    parser.add_argument("--rounds", type=int, default=5, help="timed steps for each side; the median counts")
    parser.add_argument("--json", type=Path, default=tables.RESULTS / f"{now:%Y-%m-%d-%H%M%S}.json")
    options = parser.parse_args()
    if not Path(options.peer_python).exists() and {*(options.cases or every)} - {*cases.OWN}:
        parser.error(f"{options.peer_python} does not exist. 'make peer' builds it.")
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more.")
    if not options.lengths and cases.REAL_LENGTHS in (options.cases or ()):
        parser.error(f"{cases.REAL_LENGTHS} needs --lengths.")
    if not (options.lengths or options.cases):
        print(f"No --lengths was given, so {cases.REAL_LENGTHS} is not timed.")
    names = options.cases or [name for name in every if options.lengths or name != cases.REAL_LENGTHS]

    report = {"date": f"{now:%Y-%m-%d}", "commit": machine.commit(), "machine": machine.describe("cpu")}
    report |= {"product_rate": matrix_product_rate(), "own": {}, "cases": {}, "kept_bytes_per_frame": {}}
    options.json.parent.mkdir(exist_ok=True)
    for name in names:
        print(f"Timing {name}", flush=True)
        if name in cases.OWN:
            report["own"][name] = time_own(name, options.rounds)
            machine.write_report(options.json, report)
            continue
        case = cases.named(name, options.rounds, options.lengths)
        report["cases"][name] = time_case(case, options.peer_python)
        # One reading in a busy moment would flatter every share.
        report["product_rate"] = max(report["product_rate"], matrix_product_rate())
        if case.family not in ("mb-melgan", *report["kept_bytes_per_frame"]):  # a GAN's step has two backward passes
            report["kept_bytes_per_frame"][case.family] = kept_per_frame(case.family, options.peer_python)
        machine.write_report(options.json, report)  # a run that is cut short keeps the cases that it finished
        print(f"  {tables.ratio(report['cases'][name]):.2f}x", flush=True)
    print(f"\n{tables.render([report])}\nEvery step's time is in {options.json}.")


if __name__ == "__main__":
    main()
