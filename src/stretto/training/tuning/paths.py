"""The ways to run a step, from the fastest to the plainest, and the choice of the first that proves right."""

import importlib.metadata
import importlib.util
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

from stretto.data.cache.locations import cache_path, read_index, write_index
from stretto.events import Log, quietly
from stretto.training.settings import TrainSettings
from stretto.training.step import FUSED, REFERENCE, StepPath
from stretto.training.tuning.device import hardware
from stretto.version import VERSION

log = Log(__name__)


class CheckFailure(NamedTuple):
    cause: str
    holds_without_graphs: bool


def candidates(settings: TrainSettings, device: torch.device) -> list[StepPath]:
    if settings.reference:
        return [REFERENCE]
    if device.type != "cuda":
        return [FUSED]
    if (can_compile := settings.kernels) and importlib.util.find_spec("triton") is None:
        can_compile = False
        log.warning("Triton is not installed, so the step runs without its kernels, slower. PyTorch has it on Linux.")
    kernels, graphs = ([True, False] if allowed else [False] for allowed in (can_compile, settings.graphs))
    return [
        *(StepPath(True, with_kernels, with_graphs) for with_kernels in kernels for with_graphs in graphs),
        REFERENCE,
    ]


def _versions(device: torch.device) -> str:
    tritons = [
        f"{d.name} {d.version}"
        for name in ("triton", "pytorch-triton")
        for d in importlib.metadata.distributions(name=name)
    ]
    return ", ".join([hardware(device), *tritons, f"stretto {VERSION}"])


def first_safe(
    paths: Sequence[StepPath], check: Callable[[StepPath], CheckFailure | None], identity: str, device: torch.device
) -> StepPath:
    """The last path is taken on trust. Only a pass is remembered, for this `identity`, device and versions."""
    remaining = list(paths)
    while len(remaining) > 1:
        path = remaining.pop(0)
        record = cache_path("checks", f"{path} {identity} {_versions(device)}")
        if read_index(record).get("passed"):
            return path
        log.info("Checking the %s against the reference, once for this model, device and versions.", path)
        if (failure := check(path)) is None:
            write_index(record, {"passed": True})
            return path
        if failure.holds_without_graphs:
            remaining = [other for other in remaining if other != path._replace(graphs=False)]
        with quietly(False):  # this rank may be the only one to meet it
            log.warning(
                "The %s failed its check on %s: %s. Going on to the %s, which is slower.",
                *(path, _versions(device), failure.cause, remaining[0]),
            )
    return remaining[0]
