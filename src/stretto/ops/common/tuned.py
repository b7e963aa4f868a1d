"""The switch between an operation's forms, and the record by which the autotuner chooses among several."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from stretto.ops.common.mixed_precision import autocasting


class TunedModule(nn.Module):
    """A module with up to three implementations of one computation: a reference, fused PyTorch operations, and Triton.

    With `kernels`, a tuned module does on any device what it would do on a GPU, with static shapes. CPU tensors then
    need Triton's interpreter (TRITON_INTERPRET=1).
    """

    tuned: bool = True
    kernels: bool = False

    @property
    def on_kernels(self) -> bool:
        return self.tuned and self.kernels

    def kernel_tunables(self, clips: int) -> "list[Tunable]":
        """Its choices among kernels, as they would run on this many clips."""
        return []

    def on_cpu_forms(self, x: Tensor) -> bool:
        """Whether to use the forms that pay only on a CPU at full precision."""
        return self.tuned and not self.kernels and x.device.type == "cpu" and not autocasting(x)


def set_tuned(root: nn.Module, tuned: bool) -> None:
    for module in root.modules():
        if isinstance(module, TunedModule):
            module.tuned = tuned


def set_kernels(root: nn.Module, enabled: bool) -> None:
    for module in root.modules():
        if isinstance(module, TunedModule):
            module.kernels = enabled


@contextmanager
def cudnn_autotuning(enabled: bool) -> Iterator[None]:
    """Lets cuDNN time its algorithms on each new shape, where it would otherwise guess."""
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, enabled
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before


@dataclass(frozen=True)
class Tunable:
    """An operation that is autotuned: its implementations are timed on this machine, and the fastest is adopted."""

    name: str  # includes the shapes, since timings are cached by name
    trials: Mapping[str, Callable[[], object]]  # a forward and backward pass of each, the default first
    adopt: Callable[[str], None]  # makes the layers use the implementation with this name
