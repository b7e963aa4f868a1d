"""Time whole optimiser steps beside Coqui TTS: `make bench`, or `python -m benchmarks.compare --help`.

The two sides take turns, step by step, so that a noisy machine slows both alike.
"""

import argparse
import json
import platform
import sys
from pathlib import Path

import torch

from benchmarks import cases
from benchmarks.arithmetic import flops_per_frame, matrix_product_rate
from benchmarks.sides import PEER_PYTHON, Side, take_turns


def time_case(case, peer_python):
    with Side("stretto", case.family) as ours, Side("coqui", case.family, python=peer_python) as theirs:
        result = take_turns({"stretto": ours, "coqui": theirs}, case.shapes, case.rounds)
    for name, shapes in case.shapes.items():
        frames, tokens = (sum(sum(shape[key]) for shape in shapes) for key in ("frame_counts", "token_counts"))
        clips = sum(len(shape["frame_counts"]) for shape in shapes)
        # A GAN's step is not three forward passes' worth, so its share is left out.
        flops = None if case.family == "mb-melgan" else flops_per_frame(case.family, frames // clips, tokens // clips)
        result[name]["flops_per_second"] = flops and flops * result[name]["frames_per_second"]
    ratio = result["stretto"]["frames_per_second"] / result["coqui"]["frames_per_second"]
    return {"family": case.family, "case": case.name, "ratio": ratio, **result}


def kept_per_frame(family, peer_python, batch=8, frames=200, tokens=100):
    shape, kept = cases.shape([frames] * batch, [tokens] * batch), {}
    for name, python in (("stretto", sys.executable), ("coqui", peer_python)):
        with Side(name, family, python=python) as side:
            kept[name] = side.ask("memory", shape)["bytes"] / (batch * frames)
    return kept


def print_row(row, product_rate):
    print(f"{row['family']}, {row['case']}: {row['ratio']:.2f}x")
    for name in ("stretto", "coqui"):
        side = row[name]
        share = side["flops_per_second"] and side["flops_per_second"] / product_rate
        print(
            f"  {name:8}{side['frames_per_second']:7,.0f} frames/s  {f'{share:4.0%} of the rate' if share else ''}"
            f"  peak {side['peak_bytes'] / 1e9:.2f} GB  {side['parameters'] / 1e6:.1f}M parameters",
            flush=True,
        )


def main():
    families = list(dict.fromkeys(case.family for case in cases.standard(1)))  # those that Coqui has
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", default=PEER_PYTHON, help="has coqui-tts installed")
    parser.add_argument("--lengths", type=Path, help="CSV of LJSpeech's clips, with columns samples_22050 and chars")
    parser.add_argument("--models", nargs="+", choices=families, default=families)
    parser.add_argument("--rounds", type=int, default=5, help="timed steps for each side; the median counts")
    parser.add_argument("--json", type=Path, help="also write the results here")
    options = parser.parse_args()
    if not Path(options.peer_python).exists():
        parser.error(f"{options.peer_python} does not exist. 'make peer' builds it.")

    chosen = cases.standard(options.rounds)
    if options.lengths:
        chosen.append(cases.real_lengths("tacotron2", 32, options.lengths))
    else:
        print("No --lengths was given, so real LJSpeech lengths are not timed.")
    chosen = [case for case in chosen if case.family in options.models]
    rate, rows = matrix_product_rate(), []
    for case in chosen:
        print(f"Timing {case.family}, {case.name}", flush=True)
        rows.append(time_case(case, options.peer_python))
        rate = max(rate, matrix_product_rate())  # one reading in a busy moment would flatter every share
    report = {"machine": platform.machine(), "threads": torch.get_num_threads(), "product_rate": rate, "cases": rows}
    print(f"fp32, {report['threads']} threads; a large matrix product runs at {rate / 1e9:.0f} GFLOP/s at best.")
    for row in rows:
        print_row(row, rate)
    report["kept_bytes_per_frame"] = {}
    for family in options.models:
        if family != "mb-melgan":  # a GAN's step has two backward passes
            kept = report["kept_bytes_per_frame"][family] = kept_per_frame(family, options.peer_python)
            sizes = ", ".join(f"{name} {size / 1000:.0f} KB" for name, size in kept.items())
            print(f"{family}, kept for the backward pass, a frame (8 x 200 frames, 100 tokens): {sizes}")
    if options.json:
        options.json.write_text(json.dumps(report, indent=2) + "\n")


if __name__ == "__main__":
    main()
