"""Comparing each tuned module alone with its reference, in the precision that it trains in.

Over a whole model, half precision's rounding grows until it would hide a wrong kernel. One module's stays small.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from stretto.ops.common.mixed_precision import tf32, widened
from stretto.ops.common.tuned import TunedModule, set_tuned
from stretto.training.step import seed_step
from stretto.training.tuning.agreement import Results, distances, objection, scales, size_errors


@dataclass(frozen=True)
class Call:
    """A module's call in a real step. Repeating it runs the very kernels that train."""

    module: TunedModule
    arguments: tuple[tuple[Any, ...], dict[str, Any]]
    device: torch.device
    half: torch.dtype | None  # of the autocast in force
    with_tf32: bool


def _leaf(tensor: Tensor) -> Tensor:
    return tensor.detach().requires_grad_(tensor.requires_grad)


@contextmanager
def recording_calls(device: torch.device) -> Iterator[dict[Any, Call]]:
    """Yields the first call of each tuned module on each shape, if a gradient passes through it."""
    calls: dict[Any, Call] = {}

    def note(module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any) -> None:
        if isinstance(module, TunedModule) and any(each.requires_grad for each in _tensors(output)):
            half = torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else None
            with_tf32 = torch.backends.cuda.matmul.fp32_precision == "tf32"
            call = Call(module, tree_map_only(Tensor, _leaf, (args, kwargs)), device, half, with_tf32)
            calls.setdefault((module, *(each.shape for each in _tensors(call.arguments))), call)

    with nn.modules.module.register_module_forward_hook(note, with_kwargs=True):
        yield calls


def _tensors(values: Any) -> list[Tensor]:
    return [value for value in tree_leaves(values) if isinstance(value, Tensor)]


def _repeat(call: Call, name: str, tuned: bool, exact: bool) -> Results:
    """Outputs and gradients, with the same dropout and the same random gradients of the outputs each time."""
    args, kwargs = tree_map_only(Tensor, lambda x: _leaf(widened(x) if exact else x), call.arguments)
    inputs = {f"{name}'s input {place}": value for place, value in enumerate(_tensors((args, kwargs)))}
    inputs |= dict(call.module.named_parameters(name))
    inputs = {key: value for key, value in inputs.items() if value.requires_grad}
    set_tuned(call.module, tuned)
    seed_step(0, 0, call.device)
    with tf32(call.with_tf32 and not exact):
        with torch.autocast(call.device.type, call.half, bool(call.half) and not exact, cache_enabled=False):
            outputs = [output for output in _tensors(call.module(*args, **kwargs)) if output.requires_grad]
        random = torch.Generator().manual_seed(0)
        d_outputs = [torch.randn(output.shape, generator=random).to(output) for output in outputs]
        gradients = torch.autograd.grad(outputs, list(inputs.values()), d_outputs, materialize_grads=True)
    results = {f"{name}'s output {place}": output for place, output in enumerate(outputs)}
    results |= {f"the gradient of {key}": gradient for key, gradient in zip(inputs, gradients, strict=True)}
    return {key: widened(value.detach()) for key, value in results.items()}


def wrong_call(call: Call, name: str) -> str | None:
    """Each tensor's allowance comes from the reference's own rounding of it."""
    exact, plain, ours = (_repeat(call, name, *how) for how in [(False, True), (False, False), (True, False)])
    scale = scales(exact, forgive_few=call.half is not None)
    against = "the reference's in the training precision"
    causes = (
        objection(each(ours, exact, scale), each(plain, exact, scale), against) for each in (distances, size_errors)
    )
    return next(filter(None, causes), None)
