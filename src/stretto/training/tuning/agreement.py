"""How far one set of named tensors is from another, and whether that is more than rounding."""

from collections.abc import Mapping

import torch
from torch import Tensor

# Rounding can flip a ReLU or a tie in the alignment search, so right paths differ by more than rounding itself.
_TOLERANCE = 0.02
# A path may be this many times as far from the exact result as rounding takes the reference.
NOISE_MARGIN = 3.0
# A gradient that is smaller than this share of the typical one is mostly rounding.
_NEGLIGIBLE = 0.01
_FEW_VALUES = 32

Results = dict[str, Tensor]
Errors = dict[str, float]


def scales(expected: Results, forgive_few: bool = False) -> Errors:
    """What each error is relative to. In half precision, a few sums can cancel to less than their rounding."""
    norms = {name: float(value.norm()) for name, value in expected.items()}
    typical = float(torch.tensor([norm for norm in norms.values() if norm] or [1.0]).median())
    few = {name for name, value in expected.items() if forgive_few and value.numel() < _FEW_VALUES}
    return {name: max(norm, typical * (1 if name in few else _NEGLIGIBLE)) for name, norm in norms.items()}


def _or_infinite(error: Tensor) -> float:
    return float(error.nan_to_num(torch.inf, torch.inf))


def distances(actual: Results, expected: Results, scale: Errors) -> Errors:
    return {name: _or_infinite((actual[name] - value).norm() / scale[name]) for name, value in expected.items()}


def size_errors(actual: Results, expected: Results, scale: Errors) -> Errors:
    """The part of each distance that lies along the expected tensor. Rounding adds little to it; a lost factor does."""
    return {
        name: _or_infinite(((actual[name] - value) / scale[name] * (value / scale[name])).sum().abs())
        for name, value in expected.items()
    }


def objection(found: Errors, noise: Mapping[str, float], against: str) -> str | None:
    """`noise` is the error that rounding alone was seen to cause."""
    excess = {name: error - NOISE_MARGIN * noise.get(name, 0) for name, error in found.items()}
    name = max((name for name in found if excess[name] > _TOLERANCE), key=excess.__getitem__, default=None)
    return None if name is None else f"{name} differs from {against} by {found[name]:.0%}"
