"""Record what a release offers and computes, for tests/test_release.py: `python -m tools.record_release FOLDER`.

Run it with the released source on PYTHONPATH. A release's files under tests/released/ are never rewritten.
"""

import dataclasses
import inspect
import json
import sys
import tempfile
from pathlib import Path

import typer

import stretto
from stretto.cli.main import app
from tools.store_runs import write_corpus

CURVE_STEPS = 12
# Each run passes through every phase that its family has.
CURVES = {
    "glow-tts": {"train.flat_start_steps": 6},
    "tacotron2": {"model.r_schedule": [[6, 3]]},
    "tacotron": {"model.r_schedule": [[6, 3]]},
    "mb-melgan": {"train.discriminator_start": 6},
}


def _parameters(function):
    found = {}
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        default = "required" if parameter.default is parameter.empty else repr(parameter.default)
        found[parameter.name] = ["keyword" if parameter.kind is parameter.KEYWORD_ONLY else place, default]
    return found


def interface():
    """For each call, class and command: its arguments, each with its place and its default."""
    found = {}
    for name in stretto.__all__:
        value = getattr(stretto, name)
        if inspect.isfunction(value) or dataclasses.is_dataclass(value):
            found[name] = _parameters(value)
        else:
            found[name] = {}
        for member in vars(value) if inspect.isclass(value) else ():
            if not member.startswith("_"):
                held = getattr(value, member)
                found[f"{name}.{member}"] = _parameters(held) if callable(held) else {}
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        found[f"stretto {name}"] = {
            spelling: [
                arguments.index(each) if each in arguments else "keyword",
                "required" if each.required else str(each.default),
            ]
            for each in command.params
            for spelling in each.opts
        }
    return found


def loss_curve(family, folder):
    run, settings = folder / "run", CURVES[family] | {"data.validation_fraction": 0}
    options = {"steps": CURVE_STEPS, "seed": 7, "log_every": 1, "batch_size": 2, "progress": False}
    stretto.train(write_corpus(folder / "corpus"), run, model=family, size="tiny", settings=settings, **options)
    return [json.loads(line)["loss"] for line in (run / "metrics.jsonl").read_text().splitlines()]


def main():
    target = Path(sys.argv[1])
    target.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        curves = {family: loss_curve(family, Path(scratch) / family) for family in CURVES}
    for name, tables in {"interface": interface(), "losses": curves}.items():
        lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in tables.items())
        (target / f"{name}.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
