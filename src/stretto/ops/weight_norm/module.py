"""The parametrisation, and the preparing of many weights at once. The reference is PyTorch's own weight norm."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import is_parametrized, register_parametrization

from stretto.ops.common.mixed_precision import lowered, product_dtype
from stretto.ops.common.tuned import TunedModule

Layer = TypeVar("Layer", bound=nn.Module)


def _on_kernels(weights: Sequence[Tensor], lengths: Sequence[Tensor]) -> list[Tensor]:
    from stretto.ops.weight_norm.kernels import MOST_WEIGHTS, KernelWeights

    results: list[Tensor] = []
    for start in range(0, len(weights), MOST_WEIGHTS):
        some, their_lengths = (each[start : start + MOST_WEIGHTS] for each in (weights, lengths))
        results += KernelWeights.apply(product_dtype(some[0]), len(some), *some, *their_lengths)
    return results


class WeightNorm(TunedModule):
    ready: Tensor | None = None  # inside `WeightsAtOnce.of`

    def forward(self, length: Tensor, direction: Tensor) -> Tensor:
        if self.on_kernels:
            return _on_kernels([direction], [length])[0] if self.ready is None else self.ready
        return torch._weight_norm(direction, length, 0)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return torch.norm_except_dim(weight, 2, 0), weight


def weight_norm(layer: Layer) -> Layer:
    register_parametrization(layer, "weight", WeightNorm(), unsafe=True)
    return layer


class WeightsAtOnce(TunedModule):
    """With kernels, one launch normalises a network's weights, and another casts those that have no norm."""

    def forward(self, weights: Sequence[Tensor], lengths: Sequence[Tensor]) -> list[Tensor]:
        """In the products' type. There is a length for each weight, or for none."""
        if self.on_kernels:
            return _on_kernels(weights, lengths)
        normed = [torch._weight_norm(weight, length, 0) for weight, length in zip(weights, lengths, strict=False)]
        return list(map(lowered, normed or weights))

    @contextmanager
    def of(self, modules: Iterable[nn.Module], biases_of: type | tuple[()] = ()) -> Iterator[None]:
        """Their layers use the prepared weights meanwhile, and those of one type prepared biases too.

        Other layers leave their biases to a kernel, which adds them in fp32.
        """
        inner = (layer for module in modules if self.on_kernels for layer in module.modules())
        layers: list[Any] = [layer for layer in inner if isinstance(layer, nn.Linear | nn.Conv1d | nn.ConvTranspose1d)]
        normed = [layer.parametrizations.weight for layer in layers if is_parametrized(layer)]
        plain = {
            (layer, name): parameter
            for layer in layers
            for name, parameter in layer.named_parameters(recurse=False)
            if parameter.dtype != product_dtype(parameter) and (name == "weight" or isinstance(layer, biases_of))
        }
        places = [*((each[0], "ready") for each in normed), *plain]
        weights = self([each.original1 for each in normed], [each.original0 for each in normed]) if normed else []
        for (owner, name), weight in zip(places, weights + (self([*plain.values()], []) if plain else []), strict=True):
            vars(owner)[name] = weight  # an attribute hides a parameter of the same name
        try:
            yield
        finally:
            for owner, name in places:
                del vars(owner)[name]
