"""Which number format each part computes in, and why."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch

from stretto.errors import InputError
from stretto.events import Log
from stretto.ops.common.tuned import Tunable
from stretto.training.recipe import Part, Recipe
from stretto.training.tuning.autotune import timings

log = Log(__name__)

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_CPU_FLAGS = {"bf16": {"avx512_bf16", "amx_bf16", "bf16"}, "fp16": {"avx512_fp16", "amx_fp16", "asimdhp"}}


class Abilities(NamedTuple):
    gpu: bool
    native: frozenset[str]  # the half formats that it has fast products for


class Choice(NamedTuple):
    precision: str
    reason: str


def abilities_of(device: torch.device) -> Abilities:
    if device.type == "cuda":
        major = torch.cuda.get_device_capability(device)[0]
        return Abilities(True, frozenset(name for name, least in (("fp16", 7), ("bf16", 8)) if major >= least))
    cpuinfo = Path("/proc/cpuinfo")
    flags = set(cpuinfo.read_text().split()) if cpuinfo.exists() else set()
    return Abilities(False, frozenset(name for name, needed in _CPU_FLAGS.items() if flags & needed))


def choose(wanted: str, abilities: Abilities, makes_audio: bool) -> Choice:
    if wanted == "bf16" and abilities.gpu and "bf16" not in abilities.native:
        raise InputError("--precision bf16: this GPU has no bf16. Use fp16, or auto.")
    if wanted != "auto":
        return Choice(wanted, "as asked")
    if not abilities.gpu:
        return Choice("fp32", "the CPU path is tuned for it" if abilities.native else "this CPU has no bf16 or fp16")
    if not abilities.native:
        return Choice("fp32", "this GPU has no tensor cores")
    if makes_audio:
        return Choice("fp16", "bf16 has too few bits for audio")
    if "bf16" in abilities.native:
        return Choice("bf16", "as fast as fp16, and it cannot overflow")
    return Choice("fp16", "this GPU has no bf16")


def _best_seconds(part: Part, precision: str, tunables: Sequence[Tunable], device: torch.device) -> float:
    with replace(part, precision=DTYPES[precision]).autocast():
        return sum(min(timings(tunable, device)[0].values()) for tunable in tunables)


def choose_precisions(recipe: Recipe, wanted: str, device: torch.device, clips: int) -> dict[str, Choice]:
    """For each part, which must be on `device`."""
    abilities, tunables = abilities_of(device), recipe.tunables(clips)
    if wanted in _CPU_FLAGS and wanted not in abilities.native:
        log.warning("This device has no fast %s, which may make training far slower. Use --precision auto.", wanted)
    choices = {name: choose(wanted, abilities, part.makes_audio) for name, part in recipe.parts.items()}
    for name in tunables:
        if wanted == "auto" and (half := choices[name].precision) != "fp32":
            # Some cuDNN versions are many times slower on these in half precision.
            seconds = [_best_seconds(recipe.parts[name], each, tunables[name], device) for each in (half, "fp32")]
            if (slowdown := seconds[0] / seconds[1]) > 1.5:
                choices[name] = Choice("fp32", f"its convolutions took {slowdown:.1f} times as long in {half}")
    return choices
