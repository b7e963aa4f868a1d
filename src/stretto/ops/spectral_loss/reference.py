"""Spectral convergence plus the mean distance of log magnitudes, at one resolution, in plain PyTorch."""

import torch
from torch import Tensor

# FFT size, hop and window length, in samples.
Resolution = tuple[int, int, int]

POWER_FLOOR = 1e-7


def convergence_divisor(fake_power: Tensor, real_power: Tensor) -> Tensor:
    """The real audio's norm, as usual, unless the generated audio is over twice as loud.

    Against silence the real norm is next to nothing. Half the generated norm, as a floor, keeps the ratio under 3.
    The real power may have a further first axis, of several targets.
    """
    return torch.maximum(real_power.flatten(-fake_power.ndim).sum(-1), fake_power.detach().sum() / 4).sqrt()


def _power(samples: Tensor, resolution: Resolution) -> Tensor:
    size, hop, length = resolution
    window = torch.hann_window(length, dtype=samples.dtype, device=samples.device)
    spectrum = torch.stft(samples, size, hop, length, window, return_complex=True)
    return (spectrum.real.square() + spectrum.imag.square()).clamp(min=POWER_FLOOR)


def loss_reference(fake: Tensor, real: Tensor, resolution: Resolution) -> Tensor:
    ours, theirs = _power(fake, resolution), _power(real, resolution)
    convergence = torch.linalg.vector_norm(ours.sqrt() - theirs.sqrt()) / convergence_divisor(ours, theirs)
    return convergence + 0.5 * (ours / theirs).log().abs().mean()
