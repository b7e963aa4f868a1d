"""How good a voice gets from 1, 5, 20 and 60 minutes of speech: `python -m benchmarks.amounts --help`.

About 75 s of the dataset are set aside, and no run sees them, even to validate. Each amount holds the smaller ones.
A row that is already in the results is not made again, and an interrupted run resumes.
"""

import argparse
import json
import sys
from itertools import product
from pathlib import Path

import torch

import stretto
from benchmarks.held_out import Test, divide, fingerprint, first, name_of, write_dataset
from stretto.cli.options import parse_assignments
from stretto.data.cache.locations import digest
from stretto.errors import InputError, StrettoError
from stretto.files import write_text
from stretto.runs.folder import RunFolder
from stretto.starter import NO_VOICE, STARTER

_STARTS = ("starter", "scratch")
_HEADER = ("Speech", "Start", "Training", "Steps", "Distance", "Enjoyment", "Likeness", "Word errors")


def _starter_digest(options):
    if not (path := options.starter or STARTER).is_file():
        raise InputError(f"{path}: is no voice file. Give one with --starter, or use --starts scratch.")
    return digest(path.read_bytes())[:12]


def _train(dataset, run, start, options, given):
    init = options.starter if start == "starter" else NO_VOICE
    result = stretto.train(dataset, run, init=init, language=options.language, **given)
    if start == "starter" and not RunFolder(run).record().init:
        raise InputError(f"{run}: did not start from the starter by default. Give --starter {STARTER}.")
    return {"training_seconds": result.seconds, "steps": result.step, "threads": torch.get_num_threads()}


def _speech(minutes):
    return f"{minutes:.0f} min" if minutes >= 0.95 else f"{60 * minutes:.0f} s"


def table(rows):
    """The recordings come first, then the amounts in order."""

    def cells(row):
        scores = row["scores"]
        run = ["The recordings", "", "", ""]
        if row["start"]:
            run = [
                _speech(row["minutes"]),
                row["start"].title(),
                f"{row['training_seconds']:.0f} s",
                f"{row['steps']:,}",
            ]
        return [
            *run,
            *(f"{abs(scores[name]):.2f}" for name in ("distance", "enjoyment", "likeness")),
            f"{scores['wer']:.1%}",
        ]

    rows = sorted(rows, key=lambda row: (row["minutes"], row["start"] == "scratch"))
    return "\n".join(f"| {' | '.join(line)} |" for line in [_HEADER, ["---"] * len(_HEADER), *map(cells, rows)])


def _read(path):
    return json.loads(path.read_text("utf-8")) if path.exists() else []


def measure(options):
    """The rows of this dataset's test, with those that were asked for made."""
    held_out, others = divide(options.dataset, options.language)
    test = Test(held_out, options.language, options.recogniser, options.work)
    given = {name: getattr(options, name) for name in ("minutes", "steps", "size", "devices", "seed")}
    given = {name: value for name, value in given.items() if value is not None}
    given |= {"settings": parse_assignments(options.set)} if options.set else {}
    about = {"dataset": options.dataset.resolve().name, "test": test.name, "recogniser": test.recogniser}

    def rows():
        return [row for row in _read(options.results) if row["test"] == test.name]

    def add(row):
        write_text(options.results, json.dumps([*_read(options.results), about | row], indent=1) + "\n")

    if not rows():
        add({"run": "", "minutes": 0, "start": "", "scores": test.recorded["scores"]})
    for amount, start in product(options.amounts, options.starts):
        examples, starter = first(60 * amount, others), _starter_digest(options) if start == "starter" else ""
        speech = fingerprint(examples)
        name = f"{amount:g}-{start}-{name_of([speech, options.language, starter, given])}"
        if name not in {row["run"] for row in rows()}:
            dataset, run = write_dataset(options.work / f"speech-{speech}", examples), options.work / name
            row = {"run": name, "minutes": sum(example.seconds for example in examples) / 60, "start": start}
            row |= {"starter": starter, "options": given} | _train(dataset, run, start, options, given)
            add(row | {"scores": test.scores(test.said_by(stretto.Voice.load(run)))})
    return rows()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path, help="of one speaker, whom the starter never heard")
    parser.add_argument("--language", default="en")
    parser.add_argument("--work", type=Path, default=Path("runs/amounts"), help="for the runs")
    parser.add_argument("--results", type=Path, default=Path("amounts.json"), help="each row is added when it is done")
    parser.add_argument(
        "--amounts",
        type=float,
        nargs="*",
        default=[1, 5, 20, 60],
        metavar="MINUTES",
        help="one that the dataset lacks takes all of it, and the table says how much; none only prints the table",
    )
    parser.add_argument("--starts", nargs="+", choices=_STARTS, default=_STARTS)
    parser.add_argument("--starter", type=Path, help="a voice file in place of the one that ships")
    parser.add_argument("--recogniser", help="as for 'stretto evaluate'")
    for name, kind in {"minutes": float, "steps": int, "size": str, "devices": int, "seed": int}.items():
        parser.add_argument(f"--{name}", type=kind, help="as for 'stretto train', with its default")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="as for 'stretto train'")
    try:
        print(table(measure(parser.parse_args(arguments))))
    except StrettoError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
