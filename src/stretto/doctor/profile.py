"""One step under PyTorch's profiler, sorted by module, operation and convolution."""

import math
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.profiler import DeviceType, ProfilerActivity, profile, record_function
from torch.utils.flop_counter import FlopCounterMode

from stretto.data.batches import Batch
from stretto.doctor.measurements import Convolution, Profile
from stretto.doctor.probe import Probe
from stretto.files import replacing
from stretto.ops.common.tuned import TunedModule
from stretto.training.recipe import Recipe
from stretto.training.schedule import Position
from stretto.training.step import Stepper
from stretto.training.stopwatch import Stopwatch
from stretto.training.tuning.device import synchronise

_MODULE, _CONVOLUTION, _STAGE = "module: ", "convolution: ", "stage: "
_BACKWARD = "autograd::engine::evaluate_function: "
_Conv = nn.Conv1d | nn.ConvTranspose1d


class _StageLabels(Stopwatch):
    @contextmanager
    def span(self, name: str) -> Iterator[None]:
        with record_function(_STAGE + name):
            yield


def _main_modules(recipe: Recipe) -> Iterator[tuple[str, nn.Module]]:
    """Each part's children, the members of a list under the list's name, and the losses that are modules."""
    networks = {part.module: name for name, part in recipe.parts.items()}
    for held, attribute in {held: name for name, held in vars(recipe).items() if isinstance(held, nn.Module)}.items():
        if held not in networks:
            yield attribute, held
        else:
            prefix = f"{attribute}." if len(networks) > 1 else ""
            for name, child in held.named_children():
                members = child if isinstance(child, nn.ModuleList | nn.Sequential) else [child]
                yield from ((prefix + name, each) for each in members)


def _note_work(work: list[float], conv: _Conv, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    weights = conv.in_channels * conv.out_channels * conv.kernel_size[0] // conv.groups
    positions = inputs[0].numel() / conv.in_channels if conv.transposed else output.numel() / conv.out_channels
    passes = 1 + output.requires_grad * (inputs[0].requires_grad + next(conv.parameters()).requires_grad)
    work[0] += 1
    work[1] += passes * 2 * weights * positions
    work[2] += passes * (inputs[0].nbytes + output.nbytes + 4 * weights)


@contextmanager
def _labelled(stepper: Stepper) -> Iterator[dict[str, list[float]]]:
    """Put names in the profile. Yields each convolution's calls, FLOPs and bytes, as they are counted."""
    work: dict[str, list[float]] = defaultdict(lambda: [0, 0, 0])
    open_labels: list[record_function] = []

    def enter(label: str, *_: object) -> None:
        open_labels.append(record_function(label).__enter__())

    def leave(*_: object) -> None:
        open_labels.pop().__exit__(None, None, None)

    labels = [(_MODULE + name, module) for name, module in _main_modules(stepper.recipe)]
    with ExitStack() as hooks:
        for part_name, part in stepper.recipe.parts.items():
            for name, module in part.module.named_modules(prefix=part_name):
                if isinstance(module, _Conv):
                    labels.append((_CONVOLUTION + name, module))
                    hooks.enter_context(module.register_forward_hook(partial(_note_work, work[name])))
        for label, module in labels:
            hooks.enter_context(module.register_forward_pre_hook(partial(enter, label)))
            hooks.enter_context(module.register_forward_hook(leave, prepend=True))
        graphs, stopwatch = stepper.graphs, stepper.stopwatch
        stepper.graphs, stepper.stopwatch = None, _StageLabels(stepper.device)  # a graph would hide what it holds
        try:
            yield work
        finally:
            stepper.graphs, stepper.stopwatch = graphs, stopwatch


def _ancestors(event: Any) -> Iterator[Any]:
    while (event := event.cpu_parent) is not None:
        yield event


class _Sums:
    """Seconds under each name. On a GPU they are its kernels', so the host's share of an eager step is left out."""

    def __init__(self, events: list[Any], gpu: bool) -> None:
        self.forward: dict[str, float] = defaultdict(float)
        self.backward: dict[str, float] = defaultdict(float)
        self.operations: dict[str, float] = defaultdict(float)
        self.launches = 0
        hosts = [event for event in events if event.device_type == DeviceType.CPU]
        stages = [event for event in hosts if event.name.startswith(_STAGE)]
        # A backward node has the sequence number of the forward operation that made it: the last to bear that number.
        labels_of: dict[int, list[str]] = {}
        for event in sorted(hosts, key=lambda event: event.time_range.start):
            seconds = (event.device_time_total if gpu else event.cpu_time_total) / 1e6
            names = [ancestor.name for ancestor in _ancestors(event)]
            if event.name.startswith((_MODULE, _CONVOLUTION, _STAGE)):
                self.forward[event.name] += seconds
            elif event.name.startswith(_BACKWARD) and not any(name.startswith(_BACKWARD) for name in names):
                for label in labels_of.get(event.sequence_nr, ()):
                    self.backward[label] += seconds
                if event.cpu_parent is None:  # a GPU's backward pass has a thread of its own
                    begun = [stage.name for stage in stages if stage.time_range.start <= event.time_range.start]
                    self.forward[begun[-1]] += seconds
            elif event.sequence_nr >= 0 and _STAGE + "forward" in names:
                labels_of[event.sequence_nr] = [name for name in names if name.startswith((_MODULE, _CONVOLUTION))]
            if not gpu and "::" in event.name and not event.name.startswith(("autograd", "torch::")):
                outermost = not any(name.startswith(("aten::", "mkldnn::")) for name in names)
                self.operations[event.name] += seconds * outermost
                self.launches += outermost
            for kernel in event.kernels if gpu else ():
                self.operations[kernel.name[:60]] += kernel.duration / 1e6
                self.launches += 1

    def under(self, prefix: str) -> dict[str, tuple[float, float]]:
        names = [name for name in self.forward if name.startswith(prefix)]
        return {name.removeprefix(prefix): (self.forward[name], self.backward[name]) for name in names}


@torch.no_grad()
def _reference_flops(stepper: Stepper, batch: Batch, position: Position) -> float:
    """The plain path's products in a forward pass, counted on one clip, times three for the backward pass."""
    recipe = stepper.recipe
    tuned = [
        (m, m.tuned) for part in recipe.parts.values() for m in part.module.modules() if isinstance(m, TunedModule)
    ]
    precisions = [(part, part.precision) for part in recipe.parts.values()]
    try:
        for module, _ in tuned:
            module.tuned = False
        for part, _ in precisions:
            part.precision = torch.float32
        with FlopCounterMode(display=False) as counter:
            list(recipe.losses(batch.map(lambda tensor: tensor[:1]), recipe.phase(position)))
    finally:
        for module, was in tuned:
            module.tuned = was
        for part, precision in precisions:
            part.precision = precision
    return 3 * counter.get_total_flops() * len(batch.mels)


def profile_step(stepper: Stepper, probe: Probe, position: Position, seconds: float, trace: Path | None) -> Profile:
    """The stepper must be warm in this phase."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # else it prints its own progress
    batch, gpu = probe.batch.to(stepper.device), stepper.device.type == "cuda"
    activities = [ProfilerActivity.CPU, ProfilerActivity.CUDA] if gpu else [ProfilerActivity.CPU]
    with _labelled(stepper) as work, profile(activities=activities) as seen:
        stepper.step([batch], position)
        synchronise(stepper.device)
    if trace is not None:
        with replacing(trace) as partial_file:
            seen.export_chrome_trace(str(partial_file))
    sums = _Sums(list(seen.events()), gpu)
    convolutions = [
        Convolution(
            name=name, seconds=math.fsum(spent), calls=int(work[name][0]), flops=work[name][1], traffic=work[name][2]
        )
        for name, spent in sums.under(_CONVOLUTION).items()
    ]
    # A GAN's step is not three forward passes' worth, but it is all convolutions.
    is_gan = len(stepper.recipe.parts) > 1
    return Profile(
        first_step=position.steps_done,
        seconds=seconds,
        frames=batch.mels.shape[0] * batch.mels.shape[1],
        stages={name: spent for name, (spent, _) in sums.under(_STAGE).items()},
        modules=sums.under(_MODULE),
        operations=dict(sorted(sums.operations.items(), key=lambda item: -item[1])[:25]),
        convolutions=convolutions,
        launches=sums.launches,
        flops=sum(each.flops for each in convolutions) if is_gan else _reference_flops(stepper, batch, position),
    )
