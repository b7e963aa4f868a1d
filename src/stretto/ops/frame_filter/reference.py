"""In real matrix products, which ONNX runtimes also have."""

import math

import numpy as np
import torch
from torch import Tensor


def fourier_bases(size: int, like: Tensor) -> tuple[Tensor, Tensor]:
    """The transform (size, 2 * bins) and its inverse (2 * bins, size), with real parts before imaginary ones."""
    bins = np.arange(size // 2 + 1)  # NumPy, so that an exported graph holds the result as a constant
    angle = np.outer(np.arange(size), bins) * (2 * math.pi / size)
    forward = np.concatenate([np.cos(angle), -np.sin(angle)], 1)
    counted = np.tile(np.where(bins % (size // 2), 2, 1), 2)  # a bin stands for its mirror image too
    return torch.from_numpy(forward).to(like), torch.from_numpy((forward * counted / size).T.copy()).to(like)


def filter_reference(
    pulses: Tensor,
    noise: Tensor,
    pulse_gain: Tensor,
    noise_gain: Tensor,
    phase: Tensor,
    forward: Tensor,
    inverse: Tensor,
) -> Tensor:
    """Windows (..., length), and log gains and phases (..., bins) -> responses (..., size)."""
    (pulse_real, pulse_imaginary), (noise_real, noise_imaginary) = (
        (source @ forward[: source.shape[-1]]).chunk(2, -1) for source in (pulses, noise)
    )
    pulse_gain, noise_gain, cos, sin = pulse_gain.exp(), noise_gain.exp(), phase.cos(), phase.sin()
    real = pulse_gain * pulse_real + noise_gain * noise_real
    imaginary = pulse_gain * pulse_imaginary + noise_gain * noise_imaginary
    return torch.cat([real * cos - imaginary * sin, real * sin + imaginary * cos], -1) @ inverse
