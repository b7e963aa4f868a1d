"""The Fréchet distance between two sets of frames, in the space where the recordings' own vary equally."""

import torch
from torch import Tensor

_COMPONENTS = 64


def whitening(recorded: Tensor) -> Tensor:
    """From [frames, size], the [size, 64] matrix that gives their strongest components, each with a variance of 1."""
    variances, directions = torch.linalg.eigh(recorded.double().T.cov())
    return (directions[:, -_COMPONENTS:] * variances[-_COMPONENTS:].clamp(min=1e-12).rsqrt()).float()


def frechet_distance(first: Tensor, second: Tensor) -> float:
    """Between the Gaussians that fit two sets of [frames, components]."""
    first, second = first.double(), second.double()
    one, other = first.T.cov(), second.T.cov()
    shared = torch.linalg.eigvals(one @ other).real.clamp(min=0).sqrt().sum()
    return max(float((first.mean(0) - second.mean(0)).square().sum() + (one + other).trace() - 2 * shared), 0.0)
